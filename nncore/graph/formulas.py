"""Writes the ops of a graph as formulas."""

from collections.abc import Sequence
from typing import NamedTuple

from nncore.autograd.rules import Call

SUM, PRODUCT, POWER, ATOM = range(4)
INFIX = {
    "add": ("+", SUM),
    "subtract": ("−", SUM),
    "multiply": ("·", PRODUCT),
    "matmul": ("·", PRODUCT),
    "divide": ("/", PRODUCT),
}
LONGEST = 80
"""Characters. A tensor that is used twice doubles a formula, so without a limit it could grow without end."""


class Formula(NamedTuple):
    """Some text, and how tightly its outermost operator binds."""

    text: str
    binding: int = ATOM

    def at_least(self, binding: int) -> str:
        return self.text if self.binding >= binding else f"({self.text})"


def formula_of(call: Call, operands: Sequence[Formula]) -> Formula:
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
    return formula if len(formula.text) <= LONGEST else Formula(f"{call.op}(…)")


def _infix(op: str, left: Formula, right: Formula) -> Formula:
    sign, binding = INFIX[op]
    return Formula(f"{left.at_least(binding)} {sign} {right.at_least(binding + 1)}", binding)


def _activated(call: Call, inside: Formula) -> Formula:
    activation = call.options["activation"]
    return inside if activation == "linear" else Formula(f"{activation}({inside.text})")
