"""A kernel's entry point: a C function that reads the arguments, calls the kernel and reports its exception.

Numba's own entry points need numba loaded, which takes longer than most commands' work.
"""

import contextlib
import itertools
import sysconfig
from collections.abc import Iterator
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types

from nncore_jit.compiler.rules import I8, I64, Code, Type, Value
from nncore_jit.machine_code import RAISE_ERROR, UNKNOWN_ERROR, WRONG_COUNT

BYTES = types.Array(types.uint8, 1, "C", readonly=True)
IS_FREE_THREADED = bool(sysconfig.get_config_var("Py_GIL_DISABLED"))
CRITICAL_SECTION_WORDS = 4
"""At least the size of a `PyCriticalSection`."""


def numba_type(argument: Any) -> Type:
    """The type for one item of a `Signature`."""
    match argument:
        case dtype, axes, is_contiguous:
            return types.Array(numba.from_dtype(dtype), axes, "C" if is_contiguous else "A")
        case cls, items:
            return types.BaseTuple.from_types([*map(numba_type, items)], cls)
    if issubclass(argument, bytes):
        return BYTES
    if issubclass(argument, np.bool_ | np.integer | np.floating):
        return numba.from_dtype(np.dtype(argument))
    for cls, kind in (bool, types.boolean), (int, types.int64), (float, types.float64):
        if issubclass(argument, cls):
            return kind
    raise TypeError(f"a kernel cannot take a {argument.__name__}")


def task_entry(name: str, callee: Any) -> ir.Module:
    """`int64 name(int64 *words, int64 first)`, with one word for each further array or number.

    It returns 0, or if the kernel raises, the number that `raise_error` takes.
    """
    code, (start, first) = _begin(name, callee, I64, I64.as_pointer(), I64)
    words = (code.load(code.gep(start, [I64(i)]), align=1) for i in itertools.count())

    def read(kind: Type) -> Value:
        if isinstance(kind, types.BaseTuple):
            return code.context.make_tuple(code.builder, kind, [*map(read, kind)])
        if isinstance(kind, types.Array):
            return _array_at(code, kind, next(words))
        return code.bitcast(next(words), code.context.get_value_type(kind))

    _, failed, error = _call(code, callee, [first, *map(read, callee.signature.args[1:])])
    code.ret(code.select(failed, error, I64(0)))
    return code.module


def host_entry(name: str, callee: Any) -> ir.Module:
    """`PyObject *name(PyObject *self, PyObject **arguments, Py_ssize_t count)`.

    A `self` other than NULL is the kernel's first argument, and the call then excludes all others with it.
    """
    pointer, kinds = callee.target_context.get_argument_type(types.pyobject), callee.signature.args
    code, (bound, arguments, count) = _begin(name, callee, pointer, pointer, pointer.as_pointer(), I64)
    python, is_bound = code.context.get_python_api(code.builder), cgutils.is_not_null(code.builder, bound)

    def fail_if(condition: Value, error: Value = None) -> None:
        with cgutils.if_unlikely(code.builder, condition):
            if error is not None:
                raiser = code.context.get_c_value(code.builder, pointer.pointee, RAISE_ERROR)
                layout = code.context.insert_const_string(code.module, "L")
                kind = ir.FunctionType(pointer, [pointer, layout.type], var_arg=True)
                call = cgutils.get_or_insert_function(code.module, kind, "PyObject_CallFunction")
                code.call(call, [raiser, layout, error])
            code.ret(python.get_null_object())

    skipped = code.zext(is_bound, I64)
    fail_if(code.icmp_signed("!=", code.add(count, skipped), I64(len(kinds))), I64(WRONG_COUNT))
    places = [code.gep(arguments, [code.sub(I64(i), skipped)]) for i in range(len(kinds))]
    if places:
        places[0] = code.select(is_bound, cgutils.alloca_once_value(code.builder, bound), places[0])
    values = [_unbox(code, python, kind, code.load(place)) for kind, place in zip(kinds, places, strict=True)]
    fail_if(python.c_api_error())
    with _locking(code, python, bound, is_bound):
        result, failed, error = _call(code, callee, values)
    fail_if(failed, error)
    code.ret(python.from_native_value(callee.signature.return_type, result))
    return code.module


def _begin(name: str, callee: Any, result: Any, *parameters: Any) -> tuple[Code, tuple[Value, ...]]:
    """A builder at the start of a new module's function, and that function's parameters."""
    entry = ir.Function(callee.target_context.create_module(name), ir.FunctionType(result, parameters), name)
    return Code(callee.target_context, ir.IRBuilder(entry.append_basic_block())), entry.args


def _call(code: Code, callee: Any, values: list[Value]) -> tuple[Value, Value, Value]:
    """Emit the call. Return its result, whether it failed, and the number that `raise_error` then takes."""
    call = code.context.call_internal_no_propagate
    status, result = call(code.builder, callee.fndesc, callee.signature, values)
    error = code.select(status.is_user_exc, code.ptrtoint(status.excinfoptr, I64), I64(UNKNOWN_ERROR))
    return result, status.is_error, error


@contextlib.contextmanager
def _locking(code: Code, python: Any, bound: Value, is_bound: Value) -> Iterator[None]:
    """The code emitted inside runs without the GIL, or in a bound call keeps other threads out."""
    thread = cgutils.alloca_once(code.builder, I8.as_pointer())
    section = cgutils.alloca_once(code.builder, I64, CRITICAL_SECTION_WORDS)
    with code.if_then(code.not_(is_bound)):
        code.store(python.save_thread(), thread)
    if IS_FREE_THREADED:
        with code.if_then(is_bound):
            code.external("PyCriticalSection_Begin", ir.VoidType(), section, bound)
    yield
    if IS_FREE_THREADED:
        with code.if_then(is_bound):
            code.external("PyCriticalSection_End", ir.VoidType(), section)
    with code.if_then(code.not_(is_bound)):
        python.restore_thread(code.load(thread))


def _unbox(code: Code, python: Any, kind: Type, value: Value) -> Value:
    """Emit code that reads a Python object as a value of numba's type `kind`."""
    if isinstance(kind, types.BaseTuple):
        parts = [_unbox(code, python, part, python.tuple_getitem(value, i)) for i, part in enumerate(kind)]
        return code.context.make_tuple(code.builder, kind, parts)
    if kind == BYTES:
        data = cgutils.alloca_once(code.builder, python.cstring)
        size = cgutils.alloca_once_value(code.builder, I64(0))
        python.bytes_as_string_and_size(value, data, size)
        return code.new_array(kind, code.load(data), [code.load(size)], [I64(1)])
    if isinstance(kind, types.Array):
        return _array_at(code, kind, code.ptrtoint(value, I64))
    if kind == types.int64:  # The usual case needs no new object.
        return python.long_as_longlong(value)
    return python.to_native_value(kind, value).value


def _array_at(code: Code, kind: Type, address: Value) -> Value:
    """Emit code that makes a numba array of the NumPy object at an `address`, which is an integer."""

    def read(start: Value, count: int) -> list[Value]:
        first = code.inttoptr(start, I64.as_pointer())
        return [code.load(code.gep(first, [I64(i)])) for i in range(count)]

    # These fields follow the object's header, and are part of NumPy's stable binary interface.
    data, _, shape, strides = read(code.add(address, I64(object.__basicsize__)), 4)
    data = code.inttoptr(data, I8.as_pointer())
    return code.new_array(kind, data, read(shape, kind.ndim), read(strides, kind.ndim))
