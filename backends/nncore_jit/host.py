"""Host kernels: serial loops that Python calls as it would a C extension's functions."""

import ctypes
import functools
import os
from collections.abc import Callable
from typing import Any, Generic, ParamSpec, TypeVar, overload

import numpy as np

from nncore_jit.cache import load
from nncore_jit.declarations import Declaration, Signature, prefetch

__all__ = ["Kernel", "kernel", "prefetch"]

Arguments = ParamSpec("Arguments")
Result = TypeVar("Result")

METH_FASTCALL = 0x80


class Kernel(Generic[Arguments, Result]):
    """A function that is compiled for each set of argument types that it meets. It releases the GIL.

    It takes arrays, bytes, numbers and tuples of those, by position, and returns nothing, a number or a tuple
    of numbers. It may call other kernels, and raise an exception whose arguments are constants. It cannot
    allocate, and checks bounds only under NUMBA_BOUNDSCHECK=1.
    """

    __name__: str

    def __init__(self, function: Callable[Arguments, Result], inline: bool, reorder: bool) -> None:
        functools.update_wrapper(self, function)
        self.function = function
        self.declaration = Declaration(function, inline, reorder, os.environ.get("NUMBA_BOUNDSCHECK") == "1")
        self._loaded: dict[Signature, Callable[..., Result]] = {}

    def __call__(self, *arguments: Arguments.args, **_: Arguments.kwargs) -> Result:
        signature = _signature(arguments)
        if (function := self._loaded.get(signature)) is None:
            function = self._loaded[signature] = self._builtin(signature, ctypes.py_object())
        return function(*arguments)

    def bind(self, *examples: Arguments.args, **_: Arguments.kwargs) -> Callable[..., Result]:
        """A function of all but the first argument, which is fixed. It is as quick to call as a builtin.

        Its arguments must have the types of the examples; arrays and tuples are not checked. Threads may
        share scratch arrays in the first argument, since their calls take turns: each holds the GIL, or on
        free-threaded Python that argument's own lock.
        """
        return self._builtin(_signature(examples), ctypes.py_object(examples[0]))

    def _builtin(self, signature: Signature, first: object) -> Callable[..., Result]:
        """The entry point as a builtin function. `first` is its `self` in C, which is NULL unless bound."""
        definition = _definition(self.__name__, load(self, signature, is_task=False))
        new = ctypes.PYFUNCTYPE(ctypes.py_object, ctypes.c_void_p, ctypes.py_object, ctypes.c_void_p)
        function: Callable[..., Result] = new(("PyCFunction_NewEx", ctypes.pythonapi))(
            definition, first, None
        )
        return function


@overload
def kernel(function: Callable[Arguments, Result], /) -> Kernel[Arguments, Result]: ...
@overload
def kernel(
    *, reorder: bool = False, inline: bool = False
) -> Callable[[Callable[Arguments, Result]], Kernel[Arguments, Result]]: ...
def kernel(function: Any = None, /, *, reorder: bool = False, inline: bool = False) -> Any:
    """Make a `Kernel`. `reorder` lets float sums be regrouped; `inline` copies the body into each caller.

    >>> kernel(lambda x, scale: x[0] * scale)(np.ones(3), 2)
    2.0
    """
    make = functools.partial(Kernel, inline=inline, reorder=reorder)
    return make if function is None else make(function)


def _signature(values: tuple[Any, ...]) -> Signature:
    return tuple(
        [
            (value.dtype, value.ndim, value.flags.c_contiguous)
            if isinstance(value, np.ndarray)
            else (type(value), _signature(value))
            if isinstance(value, tuple)
            else type(value)
            for value in values
        ]
    )


class _PyMethodDef(ctypes.Structure):
    _fields_ = (
        ("name", ctypes.c_char_p),
        ("address", ctypes.c_void_p),
        ("flags", ctypes.c_int),
        ("doc", ctypes.c_char_p),
    )


@functools.cache
def _definition(name: str, address: int) -> int:
    """The address of CPython's record of a C function. Like the machine code, it is never freed."""
    definition = _PyMethodDef(name.encode(), address, METH_FASTCALL, None)
    ctypes.pythonapi.Py_IncRef(ctypes.py_object(definition))
    return ctypes.addressof(definition)
