"""How a record states its samples, its error cases and its benchmark."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from nncore_spec.draw import Rows, Variant
from nncore_spec.errors import DTypeError, IndexRangeError, ShapeError
from nncore_spec.types import Activation

Arguments = dict[str, Any]
"""The arguments of one call by name, with NumPy arrays in place of a backend's."""

FLOATS: tuple[Variant, ...] = ("float32", "float64")
ALL_DTYPES: tuple[Variant, ...] = (*FLOATS, "int64")
INTEGERS: tuple[Variant, ...] = ("int64",)
PRODUCTS: tuple[Variant, ...] = ("float32", "reduced", "float64")

TINY = [1, 2, 3, 4, 5, 6, 7, 8, 9, 11, 12, 13, 15, 16, 17]
EDGES = [edge + by for edge in (4, 8, 12, 16, 24, 32, 48, 64, 96, 128, 192, 256) for by in (-1, 0, 1)] + [
    1,
    2,
    6,
]
"""Sizes on, below and above the edges of vectors, register tiles and thread blocks."""
LONG = [511, 512, 513, 1023, 1024, 1025, 2049, 4097, 10_007]
SHAPES = [(), (0,), (1,), (7,), (17,), (0, 3), (3, 0), (5, 9), (2, 3, 4), (2, 1, 3, 2)]
LARGE_SHAPES = [(31,), (32,), (33,), (255,), (257,), (1025,), (65, 63), (3, 129, 17), (517, 301)]
ACTIVATIONS = list(get_args(Activation))
ROW_KINDS = list(get_args(Rows))
RATES = [None, None, 0.0, 0.1, 0.3, 0.5, 0.9]
BOTH = [False, True]

# Benchmarks use the sizes of the lecture's language model.
BATCH, CONTEXT, WIDTH, WORDS = 512, 5, 300, 10_000


@dataclass(frozen=True)
class Sweep:
    """Settings for an op's sample function. A list offers choices, and anything else is fixed."""

    settings: Mapping[str, Any]
    large: bool = False
    """Too large for the reference backend, so that NumPy in float64 gives the expected result."""
    crossed: bool = False
    """Every combination of choices is a case. Otherwise each choice appears at least once."""
    variants: tuple[Variant, ...] | None = None
    """Where only some of the op's variants apply."""


def small(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, variants=only)


def crossed(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, crossed=True, variants=only)


def large(only: tuple[Variant, ...] | None = None, /, **settings: Any) -> Sweep:
    return Sweep(settings, large=True, variants=only)


@dataclass(frozen=True)
class Samples:
    """`make(draw, **settings)` returns the arguments of one call. Its defaults give a typical small one."""

    make: Callable[..., Arguments]
    variants: tuple[Variant, ...]
    sweeps: list[Sweep] = field(default_factory=list)


@dataclass(frozen=True)
class Refusal:
    """An error case: a sample in which `spoil` has replaced one argument."""

    error: type[Exception]
    argument: str
    fault: str
    """What is wrong with the argument, as it ends the sentence "The argument is …"."""
    spoil: Callable[[Any], Any]
    settings: Mapping[str, Any] = field(default_factory=dict)


def given(error: type[Exception], argument: str, value: Any) -> Refusal:
    return Refusal(error, argument, str(value), lambda _: value)


def too_short(argument: str) -> Refusal:
    return Refusal(ShapeError, argument, "too short", lambda array: array[:-1])


def retyped(argument: str, dtype: str) -> Refusal:
    return Refusal(DTypeError, argument, dtype, lambda array: array.astype(dtype))


def with_last(indices: NDArray[np.int64], index: int) -> NDArray[np.int64]:
    """A copy whose last element is `index`."""
    return np.append(indices.ravel()[:-1], index).reshape(indices.shape)


def out_of_range(
    argument: str, limit: int, place: Callable[[Any, int], Any] = with_last, **settings: Any
) -> list[Refusal]:
    """Indices just outside [0, limit), and one that would be 0 if it were cut to 32 bits."""

    def holding(fault: str, index: int) -> Refusal:
        return Refusal(IndexRangeError, argument, fault, lambda old: place(old, index), settings)

    return [holding("negative", -1), holding("past the end", limit), holding("beyond 32 bits", 2**32)]


@dataclass(frozen=True)
class Workload:
    """The sample that the benchmark times, and what it costs."""

    settings: Mapping[str, Any]
    flops: int | None = None
    """For ops that are bound by arithmetic. The others are rated by the bytes of their arrays."""
    untouched: str | None = None
    """An argument, such as a table, of which so little is read that its bytes do not count."""


def timed(flops: int | None = None, untouched: str | None = None, **settings: Any) -> Workload:
    return Workload(settings, flops, untouched)
