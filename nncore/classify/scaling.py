"""Brings numeric columns to mean 0 and variance 1."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError

FURTHEST = 1e4
"""Values are cut off this many standard deviations out, so that no input can overflow the net."""


@dataclass(frozen=True)
class Scaling:
    """The mean and the standard deviation of each column in training."""

    means: NDArray[np.float64]
    deviations: NDArray[np.float64]

    def __post_init__(self) -> None:
        layouts = {(array.dtype.name, array.shape) for array in (self.means, self.deviations)}
        if layouts != {("float64", (self.means.size,))} or not (self.deviations > 0).all():
            raise ValueError("each numeric column must have a float64 mean and a deviation above 0")

    @classmethod
    def of(cls, numbers: NDArray[np.float64], names: Sequence[str]) -> Self:
        if (empty := np.isnan(numbers).all(0)).any():
            raise InputError(f"the column {names[int(empty.argmax())]!r} has no values to take a mean of")
        deviations = np.nanstd(numbers, 0)
        varies = (np.nanmax(numbers, 0) > np.nanmin(numbers, 0)) & (deviations > 0)
        return cls(np.nanmean(numbers, 0), np.where(varies, deviations, 1))

    def apply(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """A missing value, which is NaN, becomes the column's mean."""
        with np.errstate(over="ignore"):
            scaled = np.clip((numbers - self.means) / self.deviations, -FURTHEST, FURTHEST)
        return np.nan_to_num(scaled.astype(np.float32), copy=False)
