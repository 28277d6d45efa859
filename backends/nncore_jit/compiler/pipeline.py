"""Compiles a kernel to object code.

Numba infers the types and emits LLVM code for each function. Left to itself it would also optimise and
assemble each one, and again in every caller. Here that is done once, for the whole kernel.
"""

import contextlib
from collections.abc import Callable, Iterator
from typing import Any

from llvmlite import binding, ir
from numba.core import config
from numba.core.compiler_lock import global_compiler_lock

from nncore_jit.compiler.entries import host_entry, numba_type, task_entry
from nncore_jit.compiler.translation import prepare, translate
from nncore_jit.declarations import Dependencies, Signature
from nncore_jit.machine_code import target_machine

NUMBA_SETTINGS = {
    "DISABLE_JIT": 0,
    "BOUNDSCHECK": None,
    "DEBUG_JIT": 0,
    "DEBUGINFO_DEFAULT": 0,
    "FULL_TRACEBACKS": 0,
}
"""The environment's settings are meant for the user's own numba code, and must not reach the cache."""
NUMBA_SYMBOLS = "numba_", "numba.dynamic", "NRT_", "PyExc_"
"""Symbols that are missing, or mean something else, in a process that has not imported numba."""


def compile_object(kernel: Callable[..., Any], signature: Signature, is_task: bool, name: str) -> bytes:
    return bytes(target_machine().emit_object(compile_module(kernel, signature, is_task, name)))


def compile_module(kernel: Any, signature: Signature, is_task: bool, name: str) -> binding.ModuleRef:
    """The optimised LLVM code of the kernel and its callees, behind an entry point called `name`."""
    with global_compiler_lock, _own_settings():
        for function in Dependencies(kernel).functions:
            prepare(function)
        translated = translate(kernel.declaration, tuple(map(numba_type, signature)))
        entry = (task_entry if is_task else host_entry)(name, translated)
        module = _optimise(entry, translated, vectorise=not is_task)  # Tasks are written with vectors.
    for symbol in (*module.functions, *module.global_variables):
        if symbol.name.startswith(NUMBA_SYMBOLS):
            raise TypeError(f"{kernel.__name__} needs {symbol.name}, from numba's runtime")
    return module


@contextlib.contextmanager
def _own_settings() -> Iterator[None]:
    config.reload_config()  # Or numba would read a changed environment while it compiles.
    before = {name: getattr(config, name) for name in NUMBA_SETTINGS}
    vars(config).update(NUMBA_SETTINGS)
    try:
        yield
    finally:
        vars(config).update(before)


def _optimise(entry: ir.Module, translated: Any, vectorise: bool) -> binding.ModuleRef:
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
