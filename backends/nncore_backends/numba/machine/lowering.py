"""The LLVM code of everything that `language` declares.

Each rule takes the numba types of a call's arguments, and returns the result's type and a function that
emits the code. Only `compiler` imports this module.
"""

import operator
from collections.abc import Callable
from typing import Any, TypeAlias

from llvmlite import ir
from numba.core import cgutils, types
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from nncore_backends.numba.machine import language, target

Type: TypeAlias = Any
Value: TypeAlias = Any
Lowered: TypeAlias = tuple[Type, Callable[..., Value]]
Rule: TypeAlias = Callable[..., Lowered | None]

I8, I32, I64 = ir.IntType(8), ir.IntType(32), ir.IntType(64)


class VectorType(types.Type):  # type: ignore[misc]
    def __init__(self, dtype: Type, lanes: int) -> None:
        self.dtype, self.lanes = dtype, lanes
        super().__init__(f"{dtype}x{lanes}")


@register_model(VectorType)
class VectorModel(models.PrimitiveModel):  # type: ignore[misc]
    def __init__(self, manager: Any, vector: VectorType) -> None:
        element = manager.lookup(vector.dtype).get_value_type()
        super().__init__(manager, vector, ir.VectorType(element, vector.lanes))


class BFloat(ir.Type):  # type: ignore[misc]
    """LLVM's bfloat, which llvmlite has no class for."""

    def _to_string(self) -> str:
        return "bfloat"


def vector_of(like: Type) -> VectorType:
    if isinstance(like, VectorType):
        return like
    return VectorType(like.dtype, target.VECTOR_BYTES * 8 // like.dtype.bitwidth)


class Code:
    """An LLVM instruction builder that also knows about vectors and numba's arrays."""

    def __init__(self, context: Any, builder: Any) -> None:
        self.context, self.builder = context, builder

    def __getattr__(self, instruction: str) -> Any:
        return getattr(self.builder, instruction)

    def intrinsic(self, name: str, result: Any, *arguments: Value) -> Value:
        kind = ir.FunctionType(result, [argument.type for argument in arguments])
        return self.call(cgutils.get_or_insert_function(self.module, kind, f"llvm.{name}"), arguments)

    def lanewise(self, name: str, *vectors: Value) -> Value:
        return self.intrinsic(f"{name}.{suffix(vectors[0].type)}", vectors[0].type, *vectors)

    def shuffle(self, a: Value, b: Value, picks: Any) -> Value:
        return self.shuffle_vector(a, b, ir.Constant(ir.VectorType(I32, len(picks)), list(picks)))

    def join(self, parts: list[Value]) -> Value:
        while len(parts) > 1:
            both = range(2 * parts[0].type.count)
            parts = [self.shuffle(a, b, both) for a, b in zip(parts[::2], parts[1::2], strict=True)]
        return parts[0]

    def halves(self, vector: Value) -> list[Value]:
        half = vector.type.count // 2
        return [self.shuffle(vector, vector, range(start, start + half)) for start in (0, half)]

    def spread(self, value: Value, kind: Type, vector: VectorType) -> Value:
        """A vector as it is, or a scalar converted and copied to every lane."""
        if isinstance(kind, VectorType):
            return value
        empty = self.context.get_value_type(vector)(ir.Undefined)
        first = self.insert_element(empty, self.context.cast(self.builder, value, kind, vector.dtype), I32(0))
        return self.shuffle(first, empty, [0] * vector.lanes)

    def array(self, kind: Type, value: Value = None) -> Any:
        return self.context.make_array(kind)(self.context, self.builder, value)

    def address(self, kind: Type, array: Value, index: Value) -> Value:
        return self.gep(self.array(kind, array).data, [index])

    def vector_address(self, kind: Type, row: Value, start: Value) -> Value:
        vector = self.context.get_value_type(vector_of(kind))
        return self.bitcast(self.address(kind, row, start), vector.as_pointer())

    def items_left(self, kind: Type, row: Value, start: Value) -> Value:
        return self.sub(self.extract_value(self.array(kind, row).shape, 0), start)

    def first_lanes(self, like: Type, count: Value) -> Value:
        """A mask of the first `count` lanes."""
        words = VectorType(types.int32, vector_of(like).lanes)
        numbers = self.context.get_value_type(words)(list(range(words.lanes)))
        return self.icmp_signed("<", numbers, self.spread(count, types.int64, words))


def suffix(vector: Any) -> str:
    return f"v{vector.count}{vector.element.intrinsic_name}"


def define(function: Callable[..., Any], rule: Rule, *patterns: tuple[Type, ...]) -> None:
    """Make numba compile calls of `function` by `rule`, for arguments that fit one of the patterns."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = function

        def generic(self, arguments: Any, options: Any) -> Any:
            kinds = [types.unliteral(kind) for kind in arguments]
            lowered = rule(*kinds)
            return None if lowered is None else signature(lowered[0], *kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Value:
        lowered = rule(*call.args)
        assert lowered is not None
        result = lowered[1](Code(context, builder), *values)
        return context.get_dummy_value() if call.return_type == types.none else result

    infer_global(function, types.Function(Template))
    for pattern in patterns or [(types.VarArg(types.Any),)]:
        lower_builtin(function, *pattern)(lower)


def lowers(rule: Rule) -> Rule:
    """Define the declaration that has the rule's name."""
    define(getattr(language, rule.__name__), rule)
    return rule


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
    (operator.gt,): _operator("fcmp_ordered", "icmp_signed", ">"),
}
for _functions, _rule in OPERATORS.items():
    for _function in _functions:
        define(
            _function, _rule, (VectorType, VectorType), (VectorType, types.Number), (types.Number, VectorType)
        )


# Vectors


def _constant(number: int) -> Lowered:
    return types.int64, lambda code, _: I64(number)


@lowers
def lanes(like: Type) -> Lowered:
    return _constant(vector_of(like).lanes)


@lowers
def item_bytes(like: Type) -> Lowered:
    return _constant(like.dtype.bitwidth // 8)


@lowers
def splat(like: Type, kind: Type) -> Lowered:
    return vector_of(like), lambda code, _, value: code.spread(value, kind, vector_of(like))


@lowers
def lane_numbers(like: Type) -> Lowered:
    count = vector_of(like).lanes
    return VectorType(types.uint32, count), lambda code, _: ir.VectorType(I32, count)(list(range(count)))


@lowers
def load(kind: Type, _: Type, fill_kind: Type = types.int64) -> Lowered:
    def emit(code: Code, row: Value, start: Value, fill: Value = None) -> Value:
        address, left = code.vector_address(kind, row, start), code.items_left(kind, row, start)
        vector = code.context.get_value_type(vector_of(kind))
        result = cgutils.alloca_once(code.builder, vector)
        with code.if_else(code.icmp_signed(">=", left, I64(vector.count)), likely=True) as (whole, part):
            with whole:
                code.store(code.load(address, align=1), result)
            with part:
                rest = code.spread(fill or I64(0), fill_kind, vector_of(kind))
                name, mask = f"masked.load.{suffix(vector)}.p0", code.first_lanes(kind, left)
                code.store(code.intrinsic(name, vector, address, I32(1), mask, rest), result)
        return code.load(result)

    return vector_of(kind), emit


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


@lowers
def store(kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, row: Value, start: Value, vector: Value) -> None:
        address, left = code.vector_address(kind, row, start), code.items_left(kind, row, start)
        with code.if_else(code.icmp_signed(">=", left, I64(vector.type.count)), likely=True) as (whole, part):
            with whole:
                code.store(vector, address, align=1)
            with part:
                if target.has("avx512f"):
                    name, mask = f"masked.store.{suffix(vector.type)}.p0", code.first_lanes(kind, left)
                    code.intrinsic(name, ir.VoidType(), vector, address, I32(1), mask)
                else:
                    _store_in_pieces(code, address, vector, left)

    return types.none, emit


@lowers
def load_whole(kind: Type, _: Type) -> Lowered:
    return vector_of(kind), lambda code, row, start: code.load(code.vector_address(kind, row, start), align=1)


@lowers
def store_whole(kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, row: Value, start: Value, vector: Value) -> None:
        code.store(vector, code.vector_address(kind, row, start), align=1)

    return types.none, emit


@lowers
def item(kind: Type, _: Type) -> Lowered:
    return kind.dtype, lambda code, row, index: code.load(code.address(kind, row, index))


@lowers
def load_columns(kind: Type, _: Type) -> Lowered:
    count, result = vector_of(kind).lanes, types.UniTuple(vector_of(kind), 4)

    def emit(code: Code, value: Value, start: Value) -> Value:
        matrix, first = code.array(kind, value), code.address(kind, value, start)
        last = code.sub(code.extract_value(matrix.shape, 0), I64(1))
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


@lowers
def join(vector: Type, _: Type) -> Lowered:
    return VectorType(vector.dtype, 2 * vector.lanes), lambda code, *parts: code.join(list(parts))


@lowers
def halves(vector: Type) -> Lowered:
    result = types.UniTuple(VectorType(vector.dtype, vector.lanes // 2), 2)
    return result, lambda code, x: code.context.make_tuple(code.builder, result, code.halves(x))


@lowers
def fma(*kinds: Type) -> Lowered:
    vector = next(kind for kind in kinds if isinstance(kind, VectorType))
    return vector, lambda code, *values: code.lanewise(
        "fmuladd", *map(code.spread, values, kinds, [vector] * 3)
    )


@lowers
def select(_: Type, *kinds: Type) -> Lowered:
    vector = next(kind for kind in kinds if isinstance(kind, VectorType))
    return vector, lambda code, mask, *values: code.select(
        mask, *map(code.spread, values, kinds, [vector] * 2)
    )


@lowers
def sqrt(vector: Type) -> Lowered:
    return vector, lambda code, x: code.lanewise("sqrt", x)


@lowers
def shift_to_exponent(vector: Type) -> Lowered:
    words = ir.VectorType(ir.IntType(vector.dtype.bitwidth), vector.lanes)
    fraction_bits = words([23 if vector.dtype == types.float32 else 52] * vector.lanes)
    return vector, lambda code, x: code.bitcast(code.shl(code.bitcast(x, words), fraction_bits), x.type)


def _fold(vector: Type, combine: Callable[[Code, Value, Value], Value]) -> Lowered:
    def emit(code: Code, x: Value) -> Value:
        while x.type.count > 1:
            x = combine(code, *code.halves(x))
        return code.extract_element(x, I32(0))

    return vector.dtype, emit


@lowers
def lane_sum(vector: Type) -> Lowered:
    return _fold(vector, lambda code, a, b: code.fadd(a, b))


@lowers
def any_lane(vector: Type) -> Lowered:
    bits = ir.IntType(vector.lanes)
    return types.boolean, lambda code, mask: code.icmp_unsigned("!=", code.bitcast(mask, bits), bits(0))


@lowers
def lane_max(vector: Type) -> Lowered:
    return _fold(vector, lambda code, a, b: code.select(code.fcmp_ordered(">", a, b), a, b))


# Operands of matrix products


def _words(vector: Value, number: int) -> Value:
    return ir.VectorType(I32, vector.type.count)([number] * vector.type.count)


def _rounded(code: Code, floats: Value) -> Value:
    """Words whose upper halves are the nearest bfloat16 numbers, with ties to even."""
    bits = code.bitcast(floats, _words(floats, 0).type)
    odd = code.and_(code.lshr(bits, _words(bits, 16)), _words(bits, 1))
    nearest = code.add(bits, code.add(odd, _words(bits, 0x7FFF)))
    return code.select(code.fcmp_unordered("uno", floats, floats), _words(bits, 0x7FC00000), nearest)


@lowers
def numbers_per_item(like: Type) -> Lowered:
    return _constant(2 if like.dtype == types.uint32 else 1)


@lowers
def to_operand(like: Type, *_: Type) -> Lowered:
    def emit(code: Code, _: Value, first: Value, second: Value) -> Value:
        if like.dtype != types.uint32:
            return first
        low = code.lshr(_rounded(code, first), _words(first, 16))
        return code.or_(low, code.and_(_rounded(code, second), _words(first, 0xFFFF0000)))

    return vector_of(like), emit


@lowers
def unzip(vector: Type, _: Type) -> Lowered:
    def emit(code: Code, low: Value, high: Value) -> Value:
        parts = [code.shuffle(low, high, range(parity, 2 * vector.lanes, 2)) for parity in (0, 1)]
        return code.context.make_tuple(code.builder, types.UniTuple(vector, 2), parts)

    return types.UniTuple(vector, 2), emit


@lowers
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


# Memory


@lowers
def registers(like: Type) -> Lowered:
    def emit(code: Code, _: Value) -> Value:
        return cgutils.alloca_once(
            code.builder, code.context.get_value_type(vector_of(like)), target.TILE_ROWS
        )

    return types.CPointer(vector_of(like)), emit


@lowers
def scratch(like: Type, shape_kind: Type) -> Lowered:
    kind = types.Array(like.dtype, len(shape_kind), "A")

    def emit(code: Code, _: Value, sizes: Value) -> Value:
        shape, strides = cgutils.unpack_tuple(code.builder, sizes), [I64(like.dtype.bitwidth // 8)]
        for size in reversed(shape):
            strides.insert(0, code.mul(strides[0], size))
        memory = code.alloca(I8, strides[0])
        memory.align = 64
        array = code.array(kind)
        data = code.bitcast(memory, array.data.type)
        populate_array(array, data, shape, strides[1:], strides[-1], meminfo=None)
        return array._getvalue()

    return kind, emit


@lowers
def retyped(kind: Type, like: Type) -> Lowered:
    result = kind.copy(dtype=like.dtype)

    def emit(code: Code, value: Value, _: Value) -> Value:
        old, new = code.array(kind, value), code.array(result)
        data = code.bitcast(old.data, new.data.type)
        populate_array(new, data, old.shape, old.strides, old.itemsize, meminfo=None)
        return new._getvalue()

    return result, emit


@lowers
def address(kind: Type) -> Lowered:
    return types.int64, lambda code, array: code.ptrtoint(code.array(kind, array).data, I64)


@lowers
def prefetch(_: Type) -> Lowered:
    def emit(code: Code, place: Value) -> None:
        pointer, for_reading, into_l2, of_data = code.inttoptr(place, I8.as_pointer()), I32(0), I32(2), I32(1)
        code.intrinsic("prefetch.p0", ir.VoidType(), pointer, for_reading, into_l2, of_data)

    return types.none, emit


# Threads


@lowers
def atomic_load(kind: Type, _: Type) -> Lowered:
    return types.int64, lambda code, *place: code.load_atomic(code.address(kind, *place), "seq_cst", 8)


def _atomic(operation: str, kind: Type) -> Lowered:
    def emit(code: Code, words: Value, index: Value, value: Value) -> Value:
        return code.atomic_rmw(operation, code.address(kind, words, index), value, "seq_cst")

    return types.int64, emit


@lowers
def atomic_swap(kind: Type, *_: Type) -> Lowered:
    return _atomic("xchg", kind)


@lowers
def atomic_add(kind: Type, *_: Type) -> Lowered:
    return _atomic("add", kind)


@lowers
def atomic_replace(kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, words: Value, index: Value, expected: Value, value: Value) -> Value:
        return code.extract_value(
            code.cmpxchg(code.address(kind, words, index), expected, value, "seq_cst"), 1
        )

    return types.boolean, emit


@lowers
def pause() -> Lowered:
    def emit(code: Code) -> None:
        if target.IS_X86:
            code.intrinsic("x86.sse2.pause", ir.VoidType())
        elif target.IS_ARM:
            code.intrinsic("aarch64.isb", ir.VoidType(), I32(15))

    return types.none, emit


@lowers
def swap_float_mode(_: Type) -> Lowered:
    def emit(code: Code, mode: Value) -> Value:
        if not target.IS_X86:
            return mode
        old, new = (cgutils.alloca_once_value(code.builder, code.trunc(mode, I32)) for _ in range(2))
        code.intrinsic("x86.sse.stmxcsr", ir.VoidType(), code.bitcast(old, I8.as_pointer()))
        code.intrinsic("x86.sse.ldmxcsr", ir.VoidType(), code.bitcast(new, I8.as_pointer()))
        return code.zext(code.load(old), I64)

    return types.int64, emit


@lowers
def call(*_: Type) -> Lowered:
    function = ir.FunctionType(I32, [I64, I64]).as_pointer()
    return types.int32, lambda code, address, *words: code.call(code.inttoptr(address, function), words)
