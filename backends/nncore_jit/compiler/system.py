"""Scratch memory, atomic operations and the state of the processor."""

from functools import partial

from llvmlite import ir
from numba.core import cgutils, types

from nncore_jit import target
from nncore_jit.compiler.rules import I8, I32, I64, Code, Lowered, Type, Value, vector_of

FOR_READING, OF_DATA, INTO_L2, INTO_L1 = map(I32, range(4))
"""Arguments of `llvm.prefetch`."""

# Memory


def registers(like: Type) -> Lowered:
    def emit(code: Code, _: Value) -> Value:
        return cgutils.alloca_once(
            code.builder, code.context.get_value_type(vector_of(like)), target.TILE_ROWS
        )

    return types.CPointer(vector_of(like)), emit


def scratch(like: Type, shape_kind: Type) -> Lowered:
    kind = types.Array(like.dtype, len(shape_kind), "A")

    def emit(code: Code, _: Value, sizes: Value) -> Value:
        shape, strides = cgutils.unpack_tuple(code.builder, sizes), [I64(like.dtype.bitwidth // 8)]
        for size in reversed(shape):
            strides.insert(0, code.mul(strides[0], size))
        memory = code.alloca(I8, strides[0])
        memory.align = 64
        return code.new_array(kind, memory, shape, strides[1:])

    return kind, emit


def retyped(kind: Type, like: Type) -> Lowered:
    result = kind.copy(dtype=like.dtype)

    def emit(code: Code, value: Value, _: Value) -> Value:
        old = code.array(kind, value)
        return code.new_array(result, old.data, old.shape, old.strides)

    return result, emit


def address(kind: Type) -> Lowered:
    return types.int64, lambda code, array: code.ptrtoint(code.array(kind, array).data, I64)


def prefetch(kind: Type, index_kind: Type = types.int64) -> Lowered:
    def emit(code: Code, memory: Value, index: Value = None) -> None:
        index = code.context.cast(code.builder, index or I64(0), index_kind, types.int64)
        if isinstance(kind, types.Array):
            place, locality = code.bitcast(code.address(kind, memory, index), I8.as_pointer()), INTO_L1
        else:
            place, locality = code.gep(code.inttoptr(memory, I8.as_pointer()), [index]), INTO_L2
        code.intrinsic("prefetch.p0", ir.VoidType(), place, FOR_READING, locality, OF_DATA)

    return types.none, emit


# Threads


def atomic_load(kind: Type, _: Type) -> Lowered:
    return types.int64, lambda code, *place: code.load_atomic(code.address(kind, *place), "seq_cst", 8)


def _atomic(operation: str, kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, words: Value, index: Value, value: Value) -> Value:
        return code.atomic_rmw(operation, code.address(kind, words, index), value, "seq_cst")

    return types.int64, emit


atomic_swap = partial(_atomic, "xchg")
atomic_add = partial(_atomic, "add")


def atomic_replace(kind: Type, *_: Type) -> Lowered:
    def emit(code: Code, words: Value, index: Value, expected: Value, value: Value) -> Value:
        return code.extract_value(
            code.cmpxchg(code.address(kind, words, index), expected, value, "seq_cst"), 1
        )

    return types.boolean, emit


def pause() -> Lowered:
    def emit(code: Code) -> None:
        if target.IS_X86:
            code.intrinsic("x86.sse2.pause", ir.VoidType())
        elif target.IS_ARM:
            code.intrinsic("aarch64.isb", ir.VoidType(), I32(15))

    return types.none, emit


def swap_float_mode(_: Type) -> Lowered:
    def emit(code: Code, mode: Value) -> Value:
        if not target.IS_X86:
            return mode
        old, new = (cgutils.alloca_once_value(code.builder, code.trunc(mode, I32)) for _ in range(2))
        code.intrinsic("x86.sse.stmxcsr", ir.VoidType(), code.bitcast(old, I8.as_pointer()))
        code.intrinsic("x86.sse.ldmxcsr", ir.VoidType(), code.bitcast(new, I8.as_pointer()))
        return code.zext(code.load(old), I64)

    return types.int64, emit


def call(*_: Type) -> Lowered:
    function = ir.FunctionType(I64, [I64, I64]).as_pointer()
    return types.int64, lambda code, address, *words: code.call(code.inttoptr(address, function), words)
