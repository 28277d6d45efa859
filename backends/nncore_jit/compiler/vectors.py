"""Vector arithmetic, loads and stores."""

import functools
import operator
from collections.abc import Callable

from llvmlite import ir
from numba.core import cgutils, types

from nncore_jit import target
from nncore_jit.compiler.rules import (
    I8,
    I32,
    I64,
    Code,
    Lowered,
    Rule,
    Type,
    Value,
    VectorType,
    constant,
    define,
    suffix,
    vector_of,
)

# Operators


def _operator(on_floats: str, on_integers: str, *relation: str) -> Rule:
    def rule(*kinds: Type) -> Lowered | None:
        vector = next((kind for kind in kinds if isinstance(kind, VectorType)), None)
        if vector is None:
            return None

        def emit(code: Code, *values: Value) -> Value:
            instruction = getattr(code, on_floats if vector.dtype in types.real_domain else on_integers)
            return instruction(*relation, *map(code.spread, values, kinds, [vector] * 2))

        return VectorType(types.boolean, vector.lanes) if relation else vector, emit

    return rule


OPERATORS = {
    (operator.add, operator.iadd): _operator("fadd", "add"),
    (operator.sub, operator.isub): _operator("fsub", "sub"),
    (operator.mul, operator.imul): _operator("fmul", "mul"),
    (operator.truediv,): _operator("fdiv", "sdiv"),
    (operator.and_,): _operator("", "and_"),
    (operator.xor,): _operator("", "xor"),
    (operator.rshift,): _operator("", "lshr"),
    (operator.lt,): _operator("fcmp_ordered", "icmp_signed", "<"),
    (operator.eq,): _operator("fcmp_ordered", "icmp_signed", "=="),
    (operator.ne,): _operator("fcmp_unordered", "icmp_signed", "!="),
    (operator.gt,): _operator("fcmp_ordered", "icmp_signed", ">"),
}


@functools.cache
def define_operators() -> None:
    """This waits for the first kernel with a primitive, since it slows numba's typing of all arithmetic."""
    patterns = (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
    for functions, rule in OPERATORS.items():
        for function in functions:
            define(function, rule, *patterns)


# Vectors


def lanes(like: Type) -> Lowered:
    return constant(vector_of(like).lanes)


def item_bytes(like: Type) -> Lowered:
    return constant(like.dtype.bitwidth // 8)


def splat(like: Type, kind: Type) -> Lowered:
    return vector_of(like), lambda code, _, value: code.spread(value, kind, vector_of(like))


def lane_numbers(like: Type) -> Lowered:
    count = vector_of(like).lanes
    return VectorType(types.uint32, count), lambda code, _: ir.VectorType(I32, count)(list(range(count)))


def convert(like: Type, vector: Type) -> Lowered:
    old, new, result = vector.dtype, like.dtype, VectorType(like.dtype, vector.lanes)
    if old == new:
        instruction = "bitcast"
    elif old not in types.real_domain:
        sign = "s" if old in types.signed_domain else "u"
        instruction = f"{sign}itofp" if new in types.real_domain else "zext"
    elif new in types.real_domain:
        instruction = "fpext" if new.bitwidth > old.bitwidth else "fptrunc"
    else:
        instruction = "fptosi"
    return result, lambda code, _, x: getattr(code, instruction)(x, code.context.get_value_type(result))


def load(kind: Type, _: Type, fill_kind: Type = types.int64) -> Lowered:
    result_kind = vector_of(fill_kind if isinstance(fill_kind, VectorType) else kind)

    def emit(code: Code, row: Value, start: Value, fill: Value = None) -> Value:
        vector = code.context.get_value_type(result_kind)
        address = code.bitcast(code.address(kind, row, start), vector.as_pointer())
        left, result = code.items_left(kind, row, start), cgutils.alloca_once(code.builder, vector)
        with code.if_else(code.icmp_signed(">=", left, I64(vector.count)), likely=True) as (whole, part):
            with whole:
                code.store(code.load(address, align=1), result)
            with part:
                rest = code.spread(fill or I64(0), fill_kind, result_kind)
                name, mask = f"masked.load.{suffix(vector)}.p0", code.first_lanes(result_kind, left)
                code.store(code.intrinsic(name, vector, address, I32(1), mask, rest), result)
        return code.load(result)

    return result_kind, emit


def _store_in_pieces(code: Code, address: Value, vector: Value, count: Value) -> None:
    """Store a half, a quarter and so on, as the bits of `count` say. AVX2's masked stores are slower."""
    place = code.bitcast(address, vector.type.element.as_pointer())
    while vector.type.count > 1:
        low, high = code.halves(vector)
        size = code.and_(count, I64(low.type.count))
        is_stored = code.icmp_signed("!=", size, I64(0))
        with code.if_then(is_stored):
            code.store(low, code.bitcast(place, low.type.as_pointer()), align=1)
        vector, place = code.select(is_stored, high, low), code.gep(place, [size])


def store(kind: Type, _: Type, vector_kind: Type) -> Lowered:
    def emit(code: Code, row: Value, start: Value, vector: Value) -> None:
        address = code.bitcast(code.address(kind, row, start), vector.type.as_pointer())
        left = code.items_left(kind, row, start)
        with code.if_else(code.icmp_signed(">=", left, I64(vector.type.count)), likely=True) as (whole, part):
            with whole:
                code.store(vector, address, align=1)
            with part:
                if target.has("avx512f"):
                    name, mask = f"masked.store.{suffix(vector.type)}.p0", code.first_lanes(vector_kind, left)
                    code.intrinsic(name, ir.VoidType(), vector, address, I32(1), mask)
                else:
                    _store_in_pieces(code, address, vector, left)

    return types.none, emit


def load_whole(kind: Type, _: Type) -> Lowered:
    return vector_of(kind), lambda code, row, start: code.load(code.vector_address(kind, row, start), align=1)


def store_whole(kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, row: Value, start: Value, vector: Value) -> None:
        code.store(vector, code.vector_address(kind, row, start), align=1)

    return types.none, emit


def item(kind: Type, _: Type) -> Lowered:
    return kind.dtype, lambda code, row, index: code.load(code.address(kind, row, index))


def load_columns(kind: Type, *_: Type) -> Lowered:
    count, result = vector_of(kind).lanes, types.UniTuple(vector_of(kind), 4)

    def emit(code: Code, value: Value, start: Value, rows: Value) -> Value:
        matrix, first = code.array(kind, value), code.address(kind, value, start)
        last = code.sub(rows, I64(1))
        four = ir.VectorType(code.context.get_value_type(kind.dtype), 4).as_pointer()

        def piece(row: int) -> Value:
            index = code.select(code.icmp_signed("<", last, I64(row)), last, I64(row))
            offset = code.mul(index, code.extract_value(matrix.strides, 0))
            address = code.gep(code.bitcast(first, I8.as_pointer()), [offset])
            return code.load(code.bitcast(address, four), align=1)

        # Two rounds of interleaving transpose each 4×4 block, and no shuffle crosses from block to block.
        vectors = [code.join([piece(row) for row in range(i, count, 4)]) for i in range(4)]
        for _ in range(2):
            vectors = [
                code.shuffle(a, b, [i // 4 * 4 + half + i % 4 // 2 + i % 2 * count for i in range(count)])
                for a, b in zip(vectors[:2], vectors[2:], strict=True)
                for half in (0, 2)
            ]
        return code.context.make_tuple(code.builder, result, vectors)

    return result, emit


def join(vector: Type, _: Type) -> Lowered:
    return VectorType(vector.dtype, 2 * vector.lanes), lambda code, *parts: code.join(list(parts))


def halves(vector: Type) -> Lowered:
    result = types.UniTuple(VectorType(vector.dtype, vector.lanes // 2), 2)
    return result, lambda code, x: code.context.make_tuple(code.builder, result, code.halves(x))


def fma(*kinds: Type) -> Lowered:
    vector = next(kind for kind in kinds if isinstance(kind, VectorType))
    return vector, lambda code, *values: code.lanewise(
        "fmuladd", *map(code.spread, values, kinds, [vector] * 3)
    )


def select(_: Type, *kinds: Type) -> Lowered:
    vector = next(kind for kind in kinds if isinstance(kind, VectorType))
    return vector, lambda code, mask, *values: code.select(
        mask, *map(code.spread, values, kinds, [vector] * 2)
    )


def sqrt(vector: Type) -> Lowered:
    return vector, lambda code, x: code.lanewise("sqrt", x)


def _bit_fields(vector: Type) -> tuple[Callable[[int], Value], int, int]:
    """A maker of integers as wide as these floats, their fraction's length, and their exponent's bias."""
    words = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
    fraction_bits, bias = (23, 127) if vector.dtype == types.float32 else (52, 1023)
    return lambda number: words([number] * vector.lanes), fraction_bits, bias


def shift_to_exponent(vector: Type) -> Lowered:
    words, fraction_bits, _ = _bit_fields(vector)

    def emit(code: Code, x: Value) -> Value:
        return code.bitcast(code.shl(code.bitcast(x, words(0).type), words(fraction_bits)), x.type)

    return vector, emit


def split_float(vector: Type) -> Lowered:
    (words, fraction_bits, bias), result = _bit_fields(vector), types.UniTuple(vector, 2)

    def emit(code: Code, x: Value) -> Value:
        bits = code.bitcast(x, words(0).type)
        fraction = code.or_(code.and_(bits, words((1 << fraction_bits) - 1)), words(bias << fraction_bits))
        exponent = code.sub(code.lshr(bits, words(fraction_bits)), words(bias))
        parts = code.bitcast(fraction, x.type), code.sitofp(exponent, x.type)
        return code.context.make_tuple(code.builder, result, parts)

    return result, emit


def _fold(vector: Type, combine: Callable[[Code, Value, Value], Value]) -> Lowered:
    def emit(code: Code, x: Value) -> Value:
        while x.type.count > 1:
            x = combine(code, *code.halves(x))
        return code.extract_element(x, I32(0))

    return vector.dtype, emit


def lane_sum(vector: Type) -> Lowered:
    return _fold(vector, lambda code, a, b: code.fadd(a, b))


def lane_bits(vector: Type) -> Lowered:
    return types.int64, lambda code, mask: code.zext(code.bitcast(mask, ir.IntType(vector.lanes)), I64)


def lowest_bit(_: Type) -> Lowered:
    return types.int64, lambda code, bits: code.cttz(bits, cgutils.false_bit)


def bit_length(_: Type) -> Lowered:
    return types.int64, lambda code, bits: code.sub(I64(64), code.ctlz(bits, cgutils.false_bit))


def clear_lowest_bit(_: Type) -> Lowered:
    return types.int64, lambda code, bits: code.and_(bits, code.sub(bits, I64(1)))


def lane_max(vector: Type) -> Lowered:
    return _fold(vector, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))
