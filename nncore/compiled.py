"""Compiles host-side kernels with numba, and keeps their machine code between runs.

Loading numba takes about half a second. So kernels live in modules of their own, which are imported only
when there is work for them. Kernels are serial and release the GIL; `nncore.threads` runs them side by side.

Numba's own cache misses a change to a callee or a constant in another file, and fails at import where it
cannot write. This one is keyed on all that a kernel reaches, and is simply unused where it cannot write.
"""

import contextlib
import functools
import importlib
import pickle
import sys
import tempfile
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, ModuleType
from typing import Any, TypeVar, cast, overload

import numba
import numpy as np
import xxhash
from numba.core import caching, compiler, serialize
from numba.core.runtime import rtsys

from nncore_spec.compiling import LOCK, cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

CHECKSUM_BYTES = 16
REORDERING = {"reassoc", "contract", "nsz"}
"""Enough freedom to vectorise a sum. NaN and infinity keep their meaning."""


@overload
def kernel(function: Function, /) -> Function: ...
@overload
def kernel(*, reorder: bool = False, inline: bool = False) -> Callable[[Function], Function]: ...
def kernel(function: Any = None, /, *, reorder: bool = False, inline: bool = False) -> Any:
    """Compile a function at its first call. It checks no bounds, and division by zero does not raise.

    `reorder` lets float arithmetic be regrouped. `inline` copies the body into each kernel that calls it,
    which saves counting references to its array arguments.
    """
    if function is None:
        return functools.partial(kernel, reorder=reorder, inline=inline)
    dispatcher = numba.njit(
        function,
        nogil=True,
        error_model="numpy",
        fastmath=REORDERING if reorder else False,
        inline="always" if inline else "never",
        no_cfunc_wrapper=True,
    )
    dispatcher._cache = _DiskCache(function)
    dispatcher.compile = functools.partial(_under_lock, dispatcher.compile)
    return dispatcher


def _under_lock(compile_for: Callable[[Any], Any], signature: Any) -> Any:
    with LOCK:
        return compile_for(signature)


class _DiskCache(caching.NullCache):  # type: ignore[misc]
    """One file for each kernel and signature, named by a digest of all that decides its code."""

    def __init__(self, function: Any) -> None:
        self._function = function
        # Read at import, so that a later edit cannot file old code under a new name.
        self._source = xxhash.xxh3_128_hexdigest(
            Path(function.__code__.co_filename).read_bytes() + Path(__file__).read_bytes()
        )

    def load_overload(self, signature: Any, context: Any) -> Any:
        if (path := self._path(signature, context)) is None:
            return None
        try:
            stored = path.read_bytes()
        except OSError:
            return None
        checksum, payload = stored[:CHECKSUM_BYTES], stored[CHECKSUM_BYTES:]
        if checksum != xxhash.xxh3_128_digest(payload):
            return None
        # Numba would load all that it can compile, SciPy included. Running code needs only these symbols.
        rtsys.initialize(context)
        importlib.import_module("numba.cpython.hashing")
        return compiler.CompileResult._rebuild(context, *pickle.loads(payload))

    def save_overload(self, signature: Any, result: Any) -> None:
        path = self._path(signature, result.target_context)
        if path is None or result.library.has_dynamic_globals:  # Those are addresses in this process.
            return
        payload = serialize.dumps(result._reduce())
        with contextlib.suppress(OSError):
            path.parent.mkdir(parents=True, exist_ok=True)
            with tempfile.NamedTemporaryFile(dir=path.parent, delete=False) as draft:
                draft.write(xxhash.xxh3_128_digest(payload) + payload)
            Path(draft.name).replace(path)

    def _path(self, signature: Any, context: Any) -> Path | None:
        tools = sys.version, numba.__version__, np.__version__, numba.config.BOUNDSCHECK
        facts = self._function.__qualname__, signature, tools, context.codegen().magic_tuple()
        digest = xxhash.xxh3_128_hexdigest(repr((facts, *self._ingredients(set()))).encode())
        return cache_folder("host", f"{self._function.__name__}-{digest}")

    def _ingredients(self, visited: set["_DiskCache"]) -> Iterator[object]:
        """The source of this kernel and of those that it calls, and the constants that they read."""
        visited.add(self)
        yield self._source
        names, scope = sorted(_names(self._function.__code__)), self._function.__globals__
        modules = [vars(scope[name]) for name in names if isinstance(scope.get(name), ModuleType)]
        values = [space[name] for space in (scope, *modules) for name in names if name in space]
        for value in (*values, *(cell.cell_contents for cell in self._function.__closure__ or ())):
            if isinstance(value, numba.core.dispatcher.Dispatcher):
                if value._cache not in visited:
                    yield from cast(_DiskCache, value._cache)._ingredients(visited)
            elif isinstance(value, np.ndarray):
                yield value.dtype, value.shape, value.tobytes()
            elif isinstance(value, int | float | str | bytes | tuple | np.generic):
                yield value


def _names(code: CodeType) -> set[str]:
    """The global and attribute names in a function, and in the functions inside it."""
    return set(code.co_names).union(
        *(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )
