"""Products of 8-bit integers. An int32 holds four of them."""

from collections.abc import Callable

from llvmlite import ir
from numba.core import types

from nncore_jit import target
from nncore_jit.compiler.rules import I8, I32, Code, Lowered, Type, Value

I16 = ir.IntType(16)


def store_low_bytes(kind: Type, _: Type, vector: Type) -> Lowered:
    def emit(code: Code, row: Value, start: Value, x: Value) -> None:
        low = code.trunc(_as(code, x, I32), ir.VectorType(I8, vector.lanes))
        address = code.gep(code.bitcast(code.array(kind, row).data, I8.as_pointer()), [start])
        code.store(low, code.bitcast(address, low.type.as_pointer()), align=1)

    return types.none, emit


def _as(code: Code, x: Value, element: ir.IntType) -> Value:
    """The same bits as a vector of other integers."""
    bits = x.type.count * getattr(x.type.element, "width", 32)
    return code.bitcast(x, ir.VectorType(element, bits // element.width))


def _vnni(code: Code, total: Value, left: Value, right: Value) -> Value:
    return code.intrinsic(f"x86.avx512.vpdpbusd.{32 * total.type.count}", total.type, total, left, right)


def _avx2(code: Code, total: Value, left: Value, right: Value) -> Value:
    """One factor must have no sign, so the other takes it. Two products of up to 127² cannot saturate."""
    left, right, pairs = _as(code, left, I8), _as(code, right, I8), ir.VectorType(I16, 16)
    sizes = code.intrinsic("abs.v32i8", right.type, right, ir.IntType(1)(0))
    signed = code.intrinsic("x86.avx2.psign.b", left.type, left, right)
    products = code.intrinsic("x86.avx2.pmadd.ub.sw", pairs, sizes, signed)
    return code.add(total, code.intrinsic("x86.avx2.pmadd.wd", total.type, products, pairs([1] * 16)))


def _sdot(code: Code, total: Value, left: Value, right: Value) -> Value:
    factors = _as(code, left, I8), _as(code, right, I8)
    return code.intrinsic("aarch64.neon.sdot.v4i32.v16i8", total.type, total, *factors)


def _signed_halves(code: Code, x: Value) -> tuple[Value, Value]:
    half = x.type([x.type.element.width // 2] * x.type.count)
    return code.ashr(code.shl(x, half), half), code.ashr(x, half)


def _portable(code: Code, total: Value, left: Value, right: Value) -> Value:
    factors = (_signed_halves(code, _as(code, x, I16)) for x in (left, right))
    pairs = code.add(*map(code.mul, *factors))
    return code.add(total, code.add(*_signed_halves(code, _as(code, pairs, I32))))


INSTRUCTIONS: dict[str, tuple[Callable[..., Value], int]] = {
    "avx512vnni": (_vnni, 16),
    "avxvnni": (_vnni, 8),
    "avx2": (_avx2, 8),
    "dotprod": (_sdot, 4),
    "": (_portable, 4),
}
"""For each value of `target.BYTE_FEATURE`, the code for one register, and how many sums that holds."""


def byte_dot_add(kind: Type, operand: Type, result: Type) -> Lowered:
    instruction, count = INSTRUCTIONS[target.BYTE_FEATURE]

    def emit(code: Code, item: Value, right: Value, total: Value) -> Value:
        vectors = total, code.spread(item, kind, operand), right
        registers = (range(start, start + count) for start in range(0, result.lanes, count))
        return code.join(
            [instruction(code, *(code.shuffle(x, x, part) for x in vectors)) for part in registers]
        )

    return result, emit
