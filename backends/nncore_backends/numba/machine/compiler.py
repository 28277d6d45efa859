"""Compiles one kernel to object code, behind an entry point that the pool's threads can call."""

import contextlib
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import config, types
from numba.core.compiler_lock import global_compiler_lock

from nncore_backends.numba.machine import language
from nncore_backends.numba.machine.lowering.rules import I32, I64, Code, Type, Value
from nncore_jit.machine_code import target_machine
from nncore_jit.translation import array_at, make_callable, optimised, translate


def _type_of(argument: Any) -> Type:
    if isinstance(argument, np.ndarray):
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, "A")
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types([_type_of(part) for part in argument], type(argument))
    return types.float64 if isinstance(argument, float) else types.int64


def _unpack(code: Code, kind: Type, words: Iterator[Value]) -> Value:
    """One argument, from the next words. An array's word is the address of its NumPy object."""
    if isinstance(kind, types.BaseTuple):
        return code.context.make_tuple(code.builder, kind, [_unpack(code, part, words) for part in kind])
    if not isinstance(kind, types.Array):
        return code.bitcast(next(words), code.context.get_value_type(kind))
    return array_at(code.context, code.builder, kind, next(words))


def _entry(name: str, callee: Any) -> ir.Module:
    """The C function `int name(int64 *words, int64 first)`, which returns −1 if the callee raises."""
    context, (_, *kinds) = callee.target_context, callee.signature.args
    module = context.create_module(name)
    entry = ir.Function(module, ir.FunctionType(I32, [I64.as_pointer(), I64]), name)
    code, (start, first) = Code(context, ir.IRBuilder(entry.append_basic_block())), entry.args
    words = (code.load(code.gep(start, [I64(i)]), align=1) for i in itertools.count())
    values = [first, *(_unpack(code, kind, words) for kind in kinds)]
    status, result = context.call_internal_no_propagate(code.builder, callee.fndesc, callee.signature, values)
    result = I32(0) if callee.signature.return_type == types.none else code.trunc(result, I32)
    code.ret(code.select(status.is_error, I32(-1), result))
    return module


@contextlib.contextmanager
def _without_bounds_checks() -> Iterator[None]:
    """Overrule NUMBA_BOUNDSCHECK. Kernels prefetch rows past the end, and shared tasks cannot raise."""
    config.reload_config()
    setting, config.BOUNDSCHECK = config.BOUNDSCHECK, False
    try:
        yield
    finally:
        config.BOUNDSCHECK = setting


def optimised_module(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> binding.ModuleRef:
    """The LLVM code of `function(first, *arguments)`, behind an entry point called `name`."""
    with global_compiler_lock, _without_bounds_checks():
        for known, inline in list(language.INLINED.items()):
            make_callable(known, known, inline, False)
        kinds = types.int64, *map(_type_of, arguments)
        translated = translate(function, kinds, language.INLINED[function], False)
        return optimised(_entry(name, translated), translated, vectorise=False)


def compile_object(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> bytes:
    return bytes(target_machine().emit_object(optimised_module(function, arguments, name)))
