"""Compiles one kernel to object code.

Numba infers the types and emits LLVM code for each function. Left to itself it would also optimise and
assemble each one, and again in every caller. Here that is done once, for the whole kernel.
"""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numba
import numpy as np
from llvmlite import binding, ir
from numba.core import codegen, compiler, types
from numba.core.compiler_lock import global_compiler_lock
from numba.core.registry import cpu_target

from nncore_backends.numba.machine import language, lowering
from nncore_backends.numba.machine.lowering import I8, I32, I64, Code, Lowered, Type, Value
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

    lowering.define(function, rule)


def _type_of(argument: Any) -> Type:
    if isinstance(argument, np.ndarray):
        return types.Array(numba.from_dtype(argument.dtype), argument.ndim, "A")
    if isinstance(argument, tuple):
        return types.BaseTuple.from_types([_type_of(part) for part in argument], type(argument))
    return types.float64 if isinstance(argument, float) else types.int64


def _entry(name: str, translated: Any) -> ir.Module:
    """The C function `int name(int64 *words, int64 first)`, which returns 0 unless the kernel raises.

    Numba passes a function the fields of its arrays and tuples one by one. The first comes from `first`,
    and each of the others from one word.
    """
    context = translated.target_context
    module = context.create_module(name)
    callee = context.declare_function(module, translated.fndesc)
    entry = ir.Function(module, ir.FunctionType(I32, [I64.as_pointer(), I64]), name)
    builder = ir.IRBuilder(entry.append_basic_block())
    words, first = entry.args
    result, exception, _, *fields = callee.function_type.args
    places = [builder.bitcast(builder.alloca(I8, 16), kind) for kind in (result, exception)]
    values = [
        builder.load(builder.bitcast(builder.gep(words, [I64(i)]), kind.as_pointer()))
        for i, kind in enumerate(fields)
    ]
    status = builder.call(callee, [*places, first, *values])
    builder.ret(builder.zext(builder.icmp_signed(">", status, I32(0)), I32))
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
