"""Turns Python functions into LLVM code that runs without numba, for CPU kernels of every kind.

Numba infers the types and emits LLVM code for each function. Left to itself it would also optimise and
assemble each one, and again in every caller. Here that is done once, for the whole kernel.
"""

import functools
from collections.abc import Callable
from typing import Any

from llvmlite import binding, ir
from numba.core import codegen, compiler, types
from numba.core.cpu_options import FastMathOptions
from numba.core.registry import cpu_target
from numba.core.typing.templates import AbstractTemplate, infer_global, signature
from numba.extending import lower_builtin
from numba.np.arrayobj import populate_array

from nncore_jit.machine_code import target_machine

I64 = ir.IntType(64)
REORDERING = {"reassoc", "contract", "nsz"}
"""Enough freedom to vectorise a sum. NaN and infinity keep their meaning."""


class Unoptimised(codegen.CPUCodeLibrary):  # type: ignore[misc]
    """A numba library that links its functions' LLVM code together, and does no more."""

    def _optimize_functions(self, module: Any) -> None:
        pass

    def _optimize_final_module(self) -> None:
        pass

    def _finalize_final_module(self) -> None:
        self._finalized = True


@functools.cache
def translate(function: Callable[..., Any], kinds: tuple[Any, ...], inline: bool, reorder: bool) -> Any:
    """Numba's result for `function` with arguments of these types. It cannot allocate memory."""
    flags = compiler.Flags()
    flags.no_compile = flags.no_cpython_wrapper = flags.no_cfunc_wrapper = True
    flags.error_model, flags.forceinline = "numpy", inline
    flags.fastmath = FastMathOptions(REORDERING if reorder else False)
    typing, context = cpu_target.typing_context, cpu_target.target_context
    library = Unoptimised(context.codegen(), function.__name__)
    return compiler.compile_extra(typing, context, function, kinds, None, flags, {}, library=library)


@functools.cache
def make_callable(name: Any, function: Callable[..., Any], inline: bool, reorder: bool) -> None:
    """Let translated code call the object `name`, which then runs the translation of `function`."""

    class Template(AbstractTemplate):  # type: ignore[misc]
        key = name

        def generic(self, arguments: Any, options: Any) -> Any:
            kinds = tuple(map(types.unliteral, arguments))
            return signature(translate(function, kinds, inline, reorder).signature.return_type, *kinds)

    def lower(context: Any, builder: Any, call: Any, values: Any) -> Any:
        callee = translate(function, call.args, inline, reorder)
        context.add_linking_libs([callee.library])
        return context.call_internal(builder, callee.fndesc, callee.signature, values)

    infer_global(name, types.Function(Template))
    lower_builtin(name, types.VarArg(types.Any))(lower)


def array_at(context: Any, builder: Any, kind: Any, address: Any) -> Any:
    """Emit code that makes a numba array of the NumPy object at an `address`, which is an integer."""

    def read(start: Any, count: int) -> list[Any]:
        first = builder.inttoptr(start, I64.as_pointer())
        return [builder.load(builder.gep(first, [I64(i)])) for i in range(count)]

    # These fields follow the object's header, and are part of NumPy's stable binary interface.
    data, _, shape, strides = read(builder.add(address, I64(object.__basicsize__)), 4)
    array = context.make_array(kind)(context, builder)
    item_bytes = I64(context.get_abi_sizeof(context.get_data_type(kind.dtype)))
    data = builder.inttoptr(data, array.data.type)
    populate_array(array, data, read(shape, kind.ndim), read(strides, kind.ndim), item_bytes, meminfo=None)
    return array._getvalue()


def optimised(entry: ir.Module, translated: Any, vectorise: bool) -> binding.ModuleRef:
    """One module with `entry` and all that it calls. Only the function of `entry`'s name can be linked to."""
    module = binding.parse_assembly(str(entry))
    module.link_in(translated.library._get_module_for_linking(), preserve=True)
    for symbol in (*module.functions, *module.global_variables):
        if not symbol.is_declaration and symbol.name != entry.name:
            symbol.linkage = "internal"
    tuning = binding.create_pipeline_tuning_options(speed_level=2)
    tuning.loop_vectorization = tuning.loop_interleaving = vectorise
    tuning.slp_vectorization = False
    passes = binding.create_pass_builder(target_machine(), tuning)
    # Left to itself, LLVM sizes a loop's vectors by its widest type, and half fills those of narrower ones.
    binding.set_option("", f"-vectorizer-maximize-bandwidth={int(vectorise)}")
    passes.getModulePassManager().run(module, passes)
    binding.set_option("", "-vectorizer-maximize-bandwidth=0")
    return module
