"""Has numba translate declared functions, and their calls of each other, into unoptimised LLVM code."""

import functools
from typing import Any

from numba.core import codegen, compiler
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target

from nncore_jit.compiler import byte_products, operands, system, vectors
from nncore_jit.compiler.rules import Code, Lowered, Type, Value, define
from nncore_jit.declarations import Declaration, Dependencies, declaration_of

PRIMITIVES = vars(byte_products) | vars(operands) | vars(system) | vars(vectors)
"""The rule of each primitive, by its name."""
REORDERING = {"reassoc", "contract", "nsz"}
"""Enough freedom to vectorise a sum. NaN and infinity keep their meaning."""

_digests: dict[Any, str] = {}
"""The digest that each function had when it was last prepared."""


class Unoptimised(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """A numba library that links its functions' LLVM code together, and does no more."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def translate(declaration: Declaration, kinds: tuple[Type, ...]) -> Any:
    """Numba's result for the function with arguments of these types. It cannot allocate memory."""
    flags, function = compiler.Flags(), declaration.function
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", declaration.inline
    flags.fastmath = FastMathOptions(REORDERING if declaration.reorder else False)
    flags.boundscheck = declaration.checks_bounds
    typing, context = cpu_target.typing_context, cpu_target.target_context
    library = Unoptimised(context.codegen(), function.__name__)
    return compiler.compile_extra(typing, context, function, kinds, None, flags, {}, library=library)


def prepare(function: Any) -> None:
    """Let numba compile calls of a function, with the values that its constants have now."""
    digest = Dependencies(function).digest()
    if function not in _digests and (declaration := declaration_of(function)):
        _define_calls(function, declaration)
    if _digests.get(function, digest) != digest:  # Or old code would be stored under the new key.
        translate.cache_clear()
    _digests[function] = digest


def _define_calls(function: Any, declaration: Declaration) -> None:
    def rule(*kinds: Type) -> Lowered:
        callee = translate(declaration, kinds)

        def emit(code: Code, *values: Value) -> Value:
            code.context.add_linking_libs([callee.library])
            return code.context.call_internal(code.builder, callee.fndesc, callee.signature, values)

        return callee.signature.return_type, emit

    if declaration.is_primitive:
        vectors.define_operators()
    define(function, PRIMITIVES[function.__name__] if declaration.is_primitive else rule)
