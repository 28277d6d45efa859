"""Brings numeric columns to one scale, in a way that outliers and long tails do not upset."""

from dataclasses import dataclass
from typing import Self

import numpy as np
from numpy.typing import NDArray

NORMAL_QUARTILE_RANGE = 1.349
MAX_DEVIATIONS = 1e9
BLOCK_NUMBERS = 1 << 16
"""How many numbers are worked on together, so that a large table is not copied over and over."""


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
    def of(cls, numbers: NDArray[np.float64]) -> Self:
        groups = np.array_split(numbers.T, min(numbers.shape[1], 1 + numbers.size // BLOCK_NUMBERS))
        medians, spreads = np.hstack([_centre_and_spread(columns) for columns in groups])
        return cls(medians, np.where(spreads > 0, spreads, 1))

    def apply(self, numbers: NDArray[np.float64]) -> NDArray[np.float32]:
        """Scale (examples, columns) numbers. A missing value, which is NaN, becomes the column's median."""
        scaled, rows = np.empty(numbers.shape, np.float32), 1 + BLOCK_NUMBERS // len(self.medians)
        for start in range(0, len(numbers), rows):
            with np.errstate(over="ignore"):
                z = np.clip(
                    (numbers[start : start + rows] - self.medians) / self.spreads,
                    -MAX_DEVIATIONS,
                    MAX_DEVIATIONS,
                )
            z[np.isnan(z)] = 0
            scaled[start : start + rows] = 2 * np.arcsinh(z / 2)
        return scaled


def _centre_and_spread(columns: NDArray[np.float64]) -> NDArray[np.float64]:
    """From (columns, examples) numbers to (2, columns): the medians and the spreads."""
    columns = np.where(np.isnan(columns).all(1, keepdims=True), 0, columns)
    quantile = np.nanquantile if np.isnan(columns).any() else np.quantile  # The first loops in Python.
    low, medians, high = quantile(columns, [0.25, 0.5, 0.75], 1)
    deviations = np.nanstd(columns - medians[:, None], 1)
    return np.stack([medians, np.where(high > low, (high - low) / NORMAL_QUARTILE_RANGE, deviations)])
