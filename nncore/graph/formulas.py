"""Writes the ops of a graph as formulas."""

from collections.abc import Sequence
from typing import NamedTuple

from nncore.autograd.rules import OpCall

SUM, PRODUCT, POWER, ATOM = range(4)
INFIX = {
    "add": ("+", SUM),
    "subtract": ("−", SUM),
    "multiply": ("·", PRODUCT),
    "matmul": ("·", PRODUCT),
    "divide": ("/", PRODUCT),
}
MAX_FORMULA_LENGTH = 80
"""In characters. A tensor that is used twice doubles a formula's length, so growth can be exponential."""


class Formula(NamedTuple):
    """A formula's text, and the precedence of its outermost operator."""

    text: str
    precedence: int = ATOM

    def at_least(self, precedence: int) -> str:
        return self.text if self.precedence >= precedence else f"({self.text})"


def formula_of(call: OpCall, operands: Sequence[Formula]) -> Formula:
    """The call, written in terms of the formulas of its arguments."""
    if call.op == "multiply" and operands[0] is operands[1]:
        formula = Formula(f"{operands[0].at_least(ATOM)}²", POWER)
    elif call.op in INFIX:
        formula = _infix(call.op, *operands)
    elif call.op == "dense":
        x, weight, bias = operands
        formula = _activated(call, _infix("add", _infix("matmul", x, weight), bias))
    elif call.op == "activate":
        formula = _activated(call, operands[0])
    else:
        formula = Formula(f"{call.op}({', '.join(operand.text for operand in operands)})")
    if call.op == "dense" and call.options["mask"] is not None:
        formula = Formula(f"dropout({formula.text})")
    return formula if len(formula.text) <= MAX_FORMULA_LENGTH else Formula(f"{call.op}(…)")


def _infix(op: str, left: Formula, right: Formula) -> Formula:
    sign, precedence = INFIX[op]
    return Formula(f"{left.at_least(precedence)} {sign} {right.at_least(precedence + 1)}", precedence)


def _activated(call: OpCall, inside: Formula) -> Formula:
    activation = call.options["activation"]
    return inside if activation == "linear" else Formula(f"{activation}({inside.text})")
