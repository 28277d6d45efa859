"""Compiles one kernel to object code.

Numba infers the types and emits LLVM code for each function. Left to itself it would also optimise and
assemble each one, and again in every caller. Here that is done once, for the whole kernel.
"""

import functools
import itertools
from collections.abc import Callable, Iterator, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target
from numba.np.arrayobj import populate_array

from nncore_backends.numba.machine import language
from nncore_backends.numba.machine.lowering.rules import I32, I64, Code, Lowered, Type, Value, define
from nncore_backends.numba.machine.target import target_machine


class Unoptimised(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """A numba library that links its functions' LLVM code together, and does no more."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def _translate(function: Callable[..., Any], kinds: tuple[Type, ...]) -> Any:
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model = "numpy"
    flags.forceinline = language.INLINED[function]
    typing, context = cpu_target.typing_context, cpu_target.target_context
    library = Unoptimised(context.codegen(), function.__name__)
    return compiler.compile_extra(typing, context, function, kinds, None, flags, {}, library=library)


@functools.cache
def _make_callable(function: Callable[..., Any]) -> None:
    def rule(*kinds: Type) -> Lowered:
        callee = _translate(function, kinds)

        def emit(code: Code, *values: Value) -> Value:
            code.context.add_linking_libs([callee.library])
            return code.context.call_internal(code.builder, callee.fndesc, callee.signature, values)

        return callee.signature.return_type, emit

    define(function, rule)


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

    def read(address: Value, count: int) -> list[Value]:
        first = code.inttoptr(address, I64.as_pointer())
        return [code.load(code.gep(first, [I64(i)])) for i in range(count)]

    # These fields follow the object's header, and are part of NumPy's stable binary interface.
    data, _, shape, strides = read(code.add(next(words), I64(object.__basicsize__)), 4)
    array, item_bytes = code.array(kind), I64(kind.dtype.bitwidth // 8)
    data = code.inttoptr(data, array.data.type)
    populate_array(array, data, read(shape, kind.ndim), read(strides, kind.ndim), item_bytes, meminfo=None)
    return array._getvalue()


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


def optimised_module(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> binding.ModuleRef:
    """The LLVM code of `function(first, *arguments)`, behind an entry point called `name`."""
    with global_compiler_lock:
        for known in list(language.INLINED):
            _make_callable(known)
        translated = _translate(function, (types.int64, *map(_type_of, arguments)))
        module = binding.parse_assembly(str(_entry(name, translated)))
        module.link_in(translated.library._get_module_for_linking(), preserve=True)
        for symbol in (*module.functions, *module.global_variables):
            if not symbol.is_declaration and symbol.name != name:
                symbol.linkage = "internal"
        tuning = binding.create_pipeline_tuning_options(speed_level=2)
        tuning.loop_vectorization = tuning.slp_vectorization = tuning.loop_interleaving = False
        passes = binding.create_pass_builder(target_machine(), tuning)
        passes.getModulePassManager().run(module, passes)
        return module


def compile_object(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> bytes:
    return bytes(target_machine().emit_object(optimised_module(function, arguments, name)))
