"""The rows that an estimator is fitted to: their labels, their weights, and the order of a pass."""

from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import sparse
from sklearn.utils import check_array

from nncore.errors import InputError
from nncore.labels.duplicates import row_fingerprints
from nncore.text.hashing import hash_factors
from nncore.text.ragged import Ragged
from nncore_jit.threads import shared_property
from nncore_spec import Bags

MOST_COPIES = 10
"""Whole weights stand for copies of their rows, unless that would make a pass this many times as long."""


@dataclass(frozen=True)
class Samples:
    """`rows` is a C-contiguous array or a CSR matrix. An epoch has `copies[r]` copies of row r."""

    rows: Any
    labels: Ragged
    copies: NDArray[np.int64]
    weights: NDArray[np.float64] | None
    """(rows,) sample weights, or None if `copies` already expresses them."""

    @classmethod
    def of(cls, X: Any, labels: Ragged, sample_weight: Any, dtype: str) -> "Samples":
        rows = X.astype(dtype, copy=False) if sparse.issparse(X) else np.ascontiguousarray(X, dtype)
        if sample_weight is None:
            return cls(rows, labels, np.ones(len(labels), np.int64), None)
        weights = _checked_weights(sample_weight, len(labels))
        if (weights == weights.round()).all() and weights.mean() <= MOST_COPIES:
            return cls(rows, labels, weights.astype(np.int64), None)
        return cls(rows, labels, (weights > 0).astype(np.int64), weights)

    @shared_property
    def fingerprints(self) -> NDArray[np.uint64]:
        """(rows,) hashes, which are the same for equal rows, whether dense or sparse."""
        if not sparse.issparse(self.rows):
            return row_fingerprints(self.rows)
        bags = as_bags(self.rows)
        words = np.add(bags.weights, 0, dtype=np.float32).view(np.uint32)
        return Ragged(bags.ids, bags.offsets).sums(words * hash_factors(self.rows.shape[1])[bags.ids])

    def indices(self, in_order: bool) -> NDArray[np.int64]:
        """Each row's index, once for each copy. Unless `in_order`, sorted by a hash of the contents."""
        if in_order:
            return np.repeat(np.arange(len(self.copies)), self.copies)
        factors = hash_factors(self.labels.ids.max(initial=0) + 1)
        order = np.argsort(self.fingerprints + self.labels.sums_of(factors))
        return np.repeat(order, self.copies[order])

    def class_counts(self, classes: int) -> NDArray[Any]:
        """The total weight of each class."""
        weights = self.copies if self.weights is None else self.weights
        return self.labels.counts(weights.astype(np.float64), classes)


def as_bags(matrix: Any) -> Bags:
    """The rows of a CSR matrix."""
    end = matrix.indptr[-1]
    return Bags(matrix.indices[:end].astype(np.int64), matrix.data[:end], matrix.indptr.astype(np.int64))


def _checked_weights(given: Any, count: int) -> NDArray[np.float64]:
    weights: NDArray[np.float64] = check_array(
        np.full(count, given) if np.isscalar(given) else given,
        ensure_2d=False,
        dtype=np.float64,
        ensure_non_negative=True,
        input_name="sample_weight",
    )
    if weights.shape != (count,):
        raise InputError(f"sample_weight has shape {weights.shape}, but there are {count:,} samples")
    if not weights.any():
        raise InputError("every sample_weight is zero")
    return weights
