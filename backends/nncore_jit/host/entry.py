"""Compiles a kernel to object code, behind an entry point that Python can call directly.

Numba's own entry points need numba loaded, which takes longer than most commands' work.
"""

from collections.abc import Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import ir
from numba.core import cgutils, types
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import lower_builtin, type_callable
from numba.np.arrayobj import populate_array

from nncore_jit.host.kernels import DECLARED, Kernel, prefetch
from nncore_jit.machine_code import target_machine
from nncore_jit.translation import I64, array_at, make_callable, optimised, translate

BYTES = types.Array(types.uint8, 1, "C", readonly=True)


def compile_object(kernel: Kernel[..., Any], arguments: Sequence[Any], holds_gil: bool, name: str) -> bytes:
    """Object code whose function `name` runs the kernel on arguments like these."""
    with global_compiler_lock:
        for known in list(DECLARED):
            make_callable(known, known.function, known.inline, known.reorder)
        translated = translate(kernel.function, tuple(map(_type_of, arguments)), False, kernel.reorder)
        module = optimised(_entry(name, translated, holds_gil), translated, vectorise=True)
        for symbol in (*module.functions, *module.global_variables):
            if symbol.name.startswith(("numba_", "numba.dynamic", "NRT_")):
                raise TypeError(f"{kernel.function.__name__} needs {symbol.name}, from numba's runtime")
        return bytes(target_machine().emit_object(module))


type_callable(prefetch)(lambda _: lambda array, index: types.none)


@lower_builtin(prefetch, types.Array, types.Integer)  # type: ignore[untyped-decorator]
def _emit_prefetch(context: Any, builder: Any, call: Any, values: Any) -> Any:
    data = context.make_array(call.args[0])(context, builder, values[0]).data
    place = builder.gep(data, [context.cast(builder, values[1], call.args[1], types.int64)])
    for_reading, into_every_cache, of_data = map(cgutils.int32_t, (0, 3, 1))
    arguments = builder.bitcast(place, cgutils.voidptr_t), for_reading, into_every_cache, of_data
    kind = ir.FunctionType(ir.VoidType(), [argument.type for argument in arguments])
    builder.call(cgutils.get_or_insert_function(builder.module, kind, "llvm.prefetch.p0"), arguments)
    return context.get_dummy_value()


def _type_of(argument: Any) -> Any:
    if isinstance(argument, np.ndarray):
        layout = "C" if argument.flags.c_contiguous else "A"
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, layout)
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types([_type_of(part) for part in argument], type(argument))
    if isinstance(argument, bytes):
        return BYTES
    if isinstance(argument, bool | float | np.bool_ | np.integer | np.floating):
        return numba.typeof(argument)
    if isinstance(argument, int):
        return types.int64
    raise TypeError(f"a kernel cannot take a {type(argument).__name__}")


def _entry(name: str, callee: Any, holds_gil: bool) -> ir.Module:
    """The C function `PyObject *name(PyObject *self, PyObject **arguments, Py_ssize_t count)`."""
    context, kinds, result_kind = callee.target_context, callee.signature.args, callee.signature.return_type
    module, pointer = context.create_module(name), context.get_argument_type(types.pyobject)
    entry = ir.Function(module, ir.FunctionType(pointer, [pointer, pointer.as_pointer(), I64]), name)
    builder, (_, objects, count) = ir.IRBuilder(entry.append_basic_block()), entry.args
    python = context.get_python_api(builder)

    def fail_if(condition: Any, *error: str) -> None:
        with cgutils.if_unlikely(builder, condition):
            if error:
                python.err_set_string(*error)
            builder.ret(python.get_null_object())

    fail_if(builder.icmp_signed("!=", count, I64(len(kinds))), "PyExc_TypeError", "wrong number of arguments")
    values = [
        _unbox(python, kind, builder.load(builder.gep(objects, [I64(i)]))) for i, kind in enumerate(kinds)
    ]
    fail_if(python.c_api_error())
    thread = None if holds_gil else python.save_thread()
    status, result = context.call_internal_no_propagate(builder, callee.fndesc, callee.signature, values)
    if not holds_gil:
        python.restore_thread(thread)
    fail_if(status.is_error, "PyExc_RuntimeError", f"the kernel {callee.fndesc.qualname} failed")
    builder.ret(python.from_native_value(result_kind, result))
    return module


def _unbox(python: Any, kind: Any, value: Any) -> Any:
    """Emit code that reads a Python object as a value of numba's type `kind`."""
    context, builder = python.context, python.builder
    if isinstance(kind, types.BaseTuple):
        parts = [_unbox(python, part, python.tuple_getitem(value, i)) for i, part in enumerate(kind)]
        return context.make_tuple(builder, kind, parts)
    if kind == BYTES:
        array, size = context.make_array(kind)(context, builder), cgutils.alloca_once_value(builder, I64(0))
        data = cgutils.alloca_once(builder, python.cstring)
        python.bytes_as_string_and_size(value, data, size)
        populate_array(array, builder.load(data), [builder.load(size)], [I64(1)], I64(1), meminfo=None)
        return array._getvalue()
    if isinstance(kind, types.Array):
        return array_at(context, builder, kind, builder.ptrtoint(value, I64))
    if kind == types.int64:  # The usual case needs no new object.
        return python.long_as_longlong(value)
    return python.to_native_value(kind, value).value
