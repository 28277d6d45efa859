"""Scratch memory, atomic operations and the state of the processor."""

from llvmlite import ir
from numba.core import cgutils, types
from numba.np.arrayobj import populate_array

from nncore_backends.numba.machine import target
from nncore_backends.numba.machine.lowering.rules import (
    I8,
    I32,
    I64,
    Code,
    Lowered,
    Type,
    Value,
    lowers,
    vector_of,
)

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
