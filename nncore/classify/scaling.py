"""Brings numeric columns to one scale, in a way that outliers and long tails do not upset."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError

NORMAL_QUARTILE_RANGE = 1.349
FURTHEST = 1e9


@dataclass(frozen=True)
class Scaling:
    """x → 2·asinh(z/2), with z = (x − median) / spread. That is about z near 0, and logarithmic far out."""

    medians: NDArray[np.float64]
    spreads: NDArray[np.float64]
    """The standard deviation as the quartiles estimate it, or as it is where they coincide."""

    def __post_init__(self) -> None:
        layouts = {(array.dtype.name, array.shape) for array in (self.medians, self.spreads)}
        if layouts != {("float64", (self.medians.size,))} or not (self.spreads > 0).all():
            raise ValueError("each numeric column must have a float64 median and a spread above 0")

    @classmethod
    def of(cls, numbers: NDArray[np.float64], names: Sequence[str]) -> Self:
        if (empty := np.isnan(numbers).all(0)).any():
            raise InputError(f"the column {names[int(empty.argmax())]!r} has no values")
        low, medians, high = np.nanquantile(numbers, [0.25, 0.5, 0.75], 0)
        deviations = np.nanstd(numbers - medians, 0)
        spreads = np.where(high > low, (high - low) / NORMAL_QUARTILE_RANGE, deviations)
        return cls(medians, np.where(spreads > 0, spreads, 1))

    def apply(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """A missing value, which is NaN, becomes the column's median."""
        with np.errstate(over="ignore"):
            z = np.clip((numbers - self.medians) / self.spreads, -FURTHEST, FURTHEST)
        return np.nan_to_num((2 * np.arcsinh(z / 2)).astype(np.float32), copy=False)
