"""The `kernel` decorator, which finds machine code in memory, else on disk, else by compiling it."""

import ctypes
import functools
import os
import sys
from collections.abc import Callable, Iterator
from pathlib import Path
from types import CodeType, MethodType, ModuleType
from typing import Any, Generic, ParamSpec, TypeVar, overload
from weakref import WeakSet

import numpy as np
import xxhash
from numpy.typing import NDArray

from nncore_jit import compiling

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

METH_FASTCALL = 0x80
DECLARED: "WeakSet[Kernel[..., Any]]" = WeakSet()


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled for each set of argument types that it meets. It releases the GIL.

    It takes arrays, bytes, numbers and tuples of those, by position, and returns nothing, a number or a tuple
    of numbers. It may call other kernels. It cannot allocate or raise, and it checks no bounds.
    """

    def __init__(self, function: Callable[Arguments, Result], inline: bool, reorder: bool) -> None:
        functools.update_wrapper(self, function)
        self.function, self.inline, self.reorder = function, inline, reorder
        # Read at import, so that a later edit cannot file old code under a new name.
        self._source = xxhash.xxh3_128_hexdigest(Path(function.__code__.co_filename).read_bytes())
        self._loaded: dict[tuple[Any, ...], Callable[..., Result]] = {}
        with compiling.LOCK:
            DECLARED.add(self)

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        return self._for(arguments, holds_gil=False)(*arguments)

    def bind(self, *examples: Arguments.args, **_: Arguments.kwargs) -> Callable[..., Result]:
        """A function of all but the first argument, which is fixed. It is as quick to call as a builtin.

        Its arguments must have the types of the examples; arrays and tuples are not checked. It holds the
        GIL, so threads may share scratch arrays in the first argument.
        """
        return MethodType(self._for(examples, holds_gil=True), examples[0])

    def _for(self, arguments: tuple[Any, ...], holds_gil: bool) -> Callable[..., Result]:
        key = holds_gil, _kinds(arguments)
        if key not in self._loaded:
            with compiling.LOCK:
                if key not in self._loaded:
                    self._loaded[key] = self._load(key, arguments, holds_gil)
        return self._loaded[key]

    def _load(self, key: object, arguments: tuple[Any, ...], holds_gil: bool) -> Callable[..., Result]:
        from nncore_jit.machine_code import link

        facts = self.function.__qualname__, key, _tools(), *self._ingredients(set())
        name = f"{self.function.__name__}_{xxhash.xxh3_128_hexdigest(repr(facts).encode())}"

        def make() -> bytes:
            from nncore_jit.host.entry import compile_object

            return compile_object(self, arguments, holds_gil, name)

        return _builtin(name, link(compiling.kept(compiling.cache_folder("host", name), make), name))

    def _ingredients(self, visited: set["Kernel[..., Any]"]) -> Iterator[object]:
        """The source of this kernel and of those that it calls, and the constants that they read."""
        visited.add(self)
        yield self._source
        names, scope = sorted(_names(self.function.__code__)), self.function.__globals__
        modules = [vars(scope[name]) for name in names if isinstance(scope.get(name), ModuleType)]
        values = [space[name] for space in (scope, *modules) for name in names if name in space]
        for value in (*values, *(cell.cell_contents for cell in self.function.__closure__ or ())):
            if isinstance(value, Kernel):
                if value not in visited:
                    yield from value._ingredients(visited)
            elif isinstance(value, np.ndarray):
                yield value.dtype, value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
            elif isinstance(value, int | float | str | bytes | tuple | np.generic):
                yield value


@overload
def kernel(function: Callable[Arguments, Result], /) -> Kernel[Arguments, Result]: ...
@overload
def kernel(
    *, reorder: bool = False, inline: bool = False
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]: ...
def kernel(function: Any = None, /, *, reorder: bool = False, inline: bool = False) -> Any:
    """Make a `Kernel`. `reorder` lets float sums be regrouped; `inline` copies the body into each caller."""
    make = functools.partial(Kernel, inline=inline, reorder=reorder)
    return make if function is None else make(function)


def prefetch(array: NDArray[Any], index: Any) -> None:
    """In a kernel, start to fetch an item of the flattened array into the cache. Any index is harmless."""


def _kinds(values: tuple[Any, ...]) -> tuple[Any, ...]:
    """All that the machine code assumes of these arguments."""
    return tuple(
        [
            (value.dtype, value.ndim, value.flags.c_contiguous)
            if isinstance(value, np.ndarray)
            else (type(value), getattr(value, "_fields", ()), _kinds(value))
            if isinstance(value, tuple)
            else type(value)
            for value in values
        ]
    )


@functools.cache
def _tools() -> tuple[object, ...]:
    """All that decides machine code, apart from the kernels. Each llvmlite serves one numba release."""
    import llvmlite

    from nncore_jit import machine_code

    sources = [*Path(__file__).parent.glob("*.py"), Path(machine_code.__file__)]
    sources.append(sources[-1].with_name("translation.py"))
    return (
        (sys.version, object.__basicsize__, llvmlite.__version__, np.__version__),
        (machine_code.TRIPLE, machine_code.FEATURES, os.environ.get("NUMBA_BOUNDSCHECK")),
        sorted(xxhash.xxh3_128_hexdigest(source.read_bytes()) for source in sources),
    )


def _names(code: CodeType) -> set[str]:
    """The global and attribute names in a function, and in the functions inside it."""
    return set(code.co_names).union(
        *(_names(inner) for inner in code.co_consts if isinstance(inner, CodeType))
    )


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


def _builtin(name: str, address: int) -> Callable[..., Any]:
    """The C function at `address`, as an extension module would offer it. It keeps its definition alive."""
    definition = _PyMethodDef(name.encode(), address, METH_FASTCALL, None)
    new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
    function: Callable[..., Any] = new(("PyCFunction_NewEx", ctypes.pythonapi))(
        ctypes.addressof(definition), definition, None
    )
    return function
