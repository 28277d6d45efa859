"""Checks the arguments of one call of an op against the patterns in its record."""

import functools
from collections.abc import Mapping
from numbers import Real
from typing import Any, get_args

from nncore_spec.errors import ArgumentError, DTypeError, ShapeError
from nncore_spec.primitives import Primitives
from nncore_spec.types import Activation, Array, DType, Precision

CHOICES = {"activation": get_args(Activation), "precision": get_args(Precision), "dtype": get_args(DType)}
DTYPES_OF_KIND = {"float": ("float32", "float64"), "any": get_args(DType)}
NOT_AN_ARRAY = (AttributeError, KeyError, TypeError)
"""What a backend's `dtype` may raise for anything but one of its own arrays."""


@functools.cache
def parse(pattern: str) -> tuple[str, tuple[str, ...], str | None]:
    """Split a pattern into its dtype, its single sizes, and its final `*name` if it has one."""
    kind, _, inside = pattern.removesuffix("]").partition("[")
    sizes = tuple(size.strip() for size in inside.split(",") if size)
    if sizes and sizes[-1].startswith("*"):
        return kind, sizes[:-1], sizes[-1]
    return kind, sizes, None


class CallChecker:
    """One call of the op named `op`. `bound` maps each name in the patterns to the size or dtype seen."""

    def __init__(self, backend: Primitives, op: str, arguments: dict[str, Any]) -> None:
        self.backend, self.op, self.arguments = backend, op, arguments
        self.bound: dict[str, Any] = {}

    def __getitem__(self, name: str) -> Any:
        return self.arguments[name]

    def require(self, holds: bool, message: str, error: type[Exception] = ArgumentError) -> None:
        if not holds:
            raise error(f"{self.op}: {message}")

    def match(self, name: str, array: Array, pattern: str) -> None:
        """Raise unless the array fits the pattern, given the arrays matched before it."""
        kind, sizes, rest = parse(pattern)
        bound = self.bound
        try:
            shape, dtype = tuple(array.shape), self.backend.dtype(array)
        except NOT_AN_ARRAY:
            found = f"{type(array).__name__} {getattr(array, 'dtype', '')}".strip()
            raise DTypeError(f"{self.op}: {name} must be a {pattern} array, not {found}") from None
        if dtype not in DTYPES_OF_KIND.get(kind, (kind,)) or bound.setdefault(kind, dtype) != dtype:
            raise DTypeError(f"{self.op}: {name} must be {bound.get(kind, kind)}, not {dtype}")

        fits = len(shape) == len(sizes) if rest is None else len(shape) >= len(sizes)
        if fits:
            for size, length in zip(sizes, shape, strict=False):
                expected = int(size) if size.isdigit() else bound.setdefault(size.rstrip("+"), length)
                fits = fits and length == expected and (length > 0 or size[-1] != "+")
            if rest is not None:
                fits = fits and bound.setdefault(rest, shape[len(sizes) :]) == shape[len(sizes) :]
        if not fits:
            raise ShapeError(f"{self.op}: {name} has shape {shape}, but must be {self._format(pattern)}")

    def check(self, takes: Mapping[str, str]) -> None:
        """Check the arrays against their patterns, and the options that all ops name alike."""
        arguments = self.arguments
        for name, pattern in takes.items():
            if not pattern.endswith("?"):
                self.match(name, arguments[name], pattern)
            elif arguments[name] is not None:
                self.match(name, arguments[name], pattern[:-1])
        for name, choices in CHOICES.items():
            if name in arguments and arguments[name] not in choices:
                self.require(False, f"{name} must be one of {', '.join(choices)}, not {arguments[name]!r}")
        if (mask := arguments.get("mask")) is not None:
            self.match("the mask's clock", mask.clock, "int64[2]")
            is_rate = isinstance(mask.rate, Real) and 0 <= float(mask.rate) < 1
            self.require(is_rate, f"the dropout rate must be in [0, 1), not {mask.rate}")

    def _format(self, pattern: str) -> str:
        _, sizes, rest = parse(pattern)
        words = []
        for size in (*sizes, rest) if rest else sizes:
            name = size.rstrip("+")
            if size != name and not self.bound.get(name):
                words.append(f"{name} ≥ 1")
            else:
                words.append(f"{name}={self.bound[name]}" if name in self.bound else name)
        return f"[{', '.join(words)}]"
