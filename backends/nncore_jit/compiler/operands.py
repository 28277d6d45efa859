"""The operands of matrix products, which are floats or pairs of bfloat16 numbers."""

from llvmlite import ir
from numba.core import types

from nncore_jit import target
from nncore_jit.compiler.rules import I32, Code, Lowered, Type, Value, constant, vector_of


class BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's bfloat, which llvmlite has no class for."""

    def _to_string(self) -> str:
        return "bfloat"


def _words(vector: Value, number: int) -> Value:
    return ir.VectorType(I32, vector.type.count)([number] * vector.type.count)


def _rounded(code: Code, floats: Value) -> Value:
    """Words whose upper halves are the nearest bfloat16 numbers, with ties to even."""
    bits = code.bitcast(floats, _words(floats, 0).type)
    odd = code.and_(code.lshr(bits, _words(bits, 16)), _words(bits, 1))
    nearest = code.add(bits, code.add(odd, _words(bits, 0x7FFF)))
    return code.select(code.fcmp_unordered("uno", floats, floats), _words(bits, 0x7FC00000), nearest)


def numbers_per_item(like: Type) -> Lowered:
    return constant(2 if like.dtype == types.uint32 else 1)


def _narrowed(code: Code, low: Value, high: Value) -> Value:
    """Two vectors laid end to end, as bfloat16 numbers. Only a processor with `HAS_PAIR_DOT` can do this."""
    return code.fptrunc(code.join([low, high]), ir.VectorType(BFloat(), 2 * low.type.count))


def _paired(code: Code, first: Value, second: Value) -> Value:
    if target.HAS_PAIR_DOT:
        count = first.type.count
        both = code.bitcast(_narrowed(code, first, second), ir.VectorType(ir.IntType(16), 2 * count))
        pairs = code.shuffle(both, both, [i // 2 + i % 2 * count for i in range(2 * count)])
        return code.bitcast(pairs, _words(first, 0).type)
    low = code.lshr(_rounded(code, first), _words(first, 16))
    return code.or_(low, code.and_(_rounded(code, second), _words(first, 0xFFFF0000)))


def to_operand(like: Type, *_: Type) -> Lowered:
    def emit(code: Code, _: Value, first: Value, second: Value) -> Value:
        return _paired(code, first, second) if like.dtype == types.uint32 else first

    return vector_of(like), emit


def pair_neighbours(like: Type, vector: Type, _: Type) -> Lowered:
    def emit(code: Code, _: Value, low: Value, high: Value) -> Value:
        if like.dtype != types.uint32:
            return low
        if target.HAS_PAIR_DOT:
            return code.bitcast(_narrowed(code, low, high), _words(low, 0).type)
        return _paired(code, *(code.shuffle(low, high, range(i, 2 * vector.lanes, 2)) for i in (0, 1)))

    return vector_of(like), emit


def dot_add(kind: Type, operand: Type, result: Type) -> Lowered:
    def emit(code: Code, item: Value, right: Value, total: Value) -> Value:
        left = code.spread(item, kind, operand)
        if kind != types.uint32:
            return code.lanewise("fmuladd", left, right, total)
        if target.HAS_PAIR_DOT:
            pairs, sums = ir.VectorType(BFloat(), 32), []
            for part, *factors in zip(*map(code.halves, (total, left, right)), strict=True):
                factors = [code.bitcast(factor, pairs) for factor in factors]
                sums.append(code.intrinsic("x86.avx512bf16.dpbf16ps.512", part.type, part, *factors))
            return code.join(sums)
        for widen, number in ((code.and_, 0xFFFF0000), (code.shl, 16)):
            factors = [
                code.bitcast(widen(words, _words(words, number)), total.type) for words in (left, right)
            ]
            total = code.lanewise("fmuladd", *factors, total)
        return total

    return result, emit
