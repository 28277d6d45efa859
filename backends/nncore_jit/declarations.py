"""Marks the functions that compiled code may call, and finds everything that a kernel depends on."""

import functools
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from enum import Enum
from types import CodeType, FunctionType, ModuleType
from typing import Any, TypeAlias, TypeVar

import numpy as np
import xxhash

Function = TypeVar("Function", bound=Callable[..., Any])

Signature: TypeAlias = tuple[Any, ...]
"""The types of a call's arguments. Each is one of:

- `(dtype, number of axes, whether it is known to be C-contiguous)` for an array
- `(class, signature of the items)` for a tuple
- the class of a number, or `bytes`
"""


@dataclass(frozen=True, eq=False)
class Declaration:
    """How a function is compiled."""

    function: Callable[..., Any] = field(repr=False)
    inline: bool = False
    """Copy the body into each caller."""
    reorder: bool = False
    """Let float sums be regrouped, so that they can be vectorised."""
    checks_bounds: bool = False
    is_primitive: bool = False
    """The body is empty. The code comes from the rule of the same name in `compiler`."""


def declare(function: Function, **options: bool) -> Function:
    """Let compiled code call `function`, with the options of `Declaration`. Python can still call it."""
    vars(function)["declaration"] = Declaration(function, **options)
    return function


def declaration_of(value: Any) -> Declaration | None:
    found = getattr(value, "declaration", None)
    return found if isinstance(found, Declaration) else None


def primitive(function: Function) -> Function:
    return declare(function, is_primitive=True)


@primitive
def prefetch(memory: Any, index: Any = 0) -> None:
    """In a kernel, start to fetch a cache line. The place need not be valid.

    `prefetch(array, index)` brings an item of the flattened array into the L1 cache, for a random access.
    `prefetch(address)` brings a line only as far as the L2 cache, for a stream.
    """


class Dependencies:
    """`functions` is a kernel and all that it can call. `facts` has their bytecode, options and constants."""

    def __init__(self, kernel: Callable[..., Any]) -> None:
        self.functions: list[Any] = [kernel]
        self.facts: list[object] = []
        for callee in self.functions:  # `_describe` appends to the list.
            function = _python_of(callee)
            digest, names = _bytecode(function.__code__)
            options = declaration_of(callee) or getattr(callee, "targetoptions", None)
            self.facts.append((digest, options, *map(self._describe, _values_read(function, names))))

    def _describe(self, value: Any) -> object:
        """Something whose `repr` is the same in every process, and changes if the compiled code would."""
        if isinstance(value, tuple):
            return self._describe(type(value)), *map(self._describe, value)
        if isinstance(value, int | float | complex | str | bytes | slice | Enum | np.generic | np.dtype):
            return value
        if isinstance(value, np.ndarray):
            return value.dtype, value.shape, xxhash.xxh3_128_hexdigest(value.tobytes())
        if isinstance(value, type):
            return value, getattr(value, "_fields", None), getattr(value, "__members__", None)
        if _python_of(value):
            if value not in self.functions:
                self.functions.append(value)
            return "function", self.functions.index(value)
        return getattr(value, "__name__", None)

    def digest(self, *others: object) -> str:
        """A hash of the facts, and of some other constants."""
        return xxhash.xxh3_128_hexdigest(repr((self.facts, self._describe(others))).encode())


def _python_of(value: Any) -> Any:
    """The Python function that a call of `value` compiles, also under numba's own decorators, or None."""
    if declaration := declaration_of(value):
        return declaration.function
    function = value if isinstance(value, FunctionType) else getattr(value, "__wrapped__", None)
    is_numpys = str(getattr(function, "__module__", "")).split(".")[0] == "numpy"  # Numba has its own code.
    return function if isinstance(function, FunctionType) and not is_numpys else None


@functools.cache
def _bytecode(code: CodeType) -> tuple[str, list[str]]:
    """A hash of a function's code, and its global and attribute names. Both cover its inner functions."""
    inner = [_bytecode(constant) for constant in code.co_consts if isinstance(constant, CodeType)]
    constants = [constant for constant in code.co_consts if not isinstance(constant, CodeType)]
    facts = code.co_code, code.co_exceptiontable, code.co_argcount, code.co_varnames, code.co_names
    names = set(code.co_names).union(*(names for _, names in inner))
    return xxhash.xxh3_128_hexdigest(repr((facts, constants, inner)).encode()), sorted(names)


def _values_read(function: Callable[..., Any], names: list[str]) -> Iterator[Any]:
    """The function's defaults and closure, and these globals of its module and of those that it names."""
    values = [function.__defaults__, *(cell.cell_contents for cell in function.__closure__ or ())]
    values += [function.__globals__[name] for name in names if name in function.__globals__]
    modules = set()
    for value in values:
        if not isinstance(value, ModuleType):
            yield value
        elif value not in modules:
            modules.add(value)
            values += [vars(value)[name] for name in names if name in vars(value)]
