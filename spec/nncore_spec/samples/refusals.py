"""Error cases: samples with one argument made invalid."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_spec.errors import DTypeError, IndexRangeError, ShapeError


@dataclass(frozen=True)
class Refusal:
    """An error case: a sample in which `spoil` has replaced one argument."""

    error: type[Exception]
    argument: str
    fault: str
    """What is wrong with the argument, as it ends the sentence "The argument is …"."""
    spoil: Callable[[Any], Any]
    settings: Mapping[str, Any] = field(default_factory=dict)
    in_replay: bool = False
    """Whether it is also tried by spoiling the array between two runs of a recording."""


def given(error: type[Exception], argument: str, value: Any) -> Refusal:
    return Refusal(error, argument, str(value), lambda _: value)


def too_short(argument: str) -> Refusal:
    return Refusal(ShapeError, argument, "too short", lambda array: array[:-1])


def retyped(argument: str, dtype: str) -> Refusal:
    return Refusal(DTypeError, argument, dtype, lambda array: array.astype(dtype))


def with_index(indices: NDArray[np.int64], index: int) -> NDArray[np.int64]:
    """A copy that holds `index`: first if it is negative and otherwise last, so that offsets never fall."""
    copy = indices.copy()
    copy.flat[0 if index < 0 else -1] = index
    return copy


def out_of_range(
    argument: str, limit: int, place: Callable[[Any, int], Any] = with_index, **settings: Any
) -> list[Refusal]:
    """Indices just outside [0, limit), and one that would be 0 if it were cut to 32 bits."""

    def holding(fault: str, index: int) -> Refusal:
        return Refusal(
            IndexRangeError, argument, fault, lambda old: place(old, index), settings, index == limit
        )

    return [holding("negative", -1), holding("past the end", limit), holding("beyond 32 bits", 2**32)]
