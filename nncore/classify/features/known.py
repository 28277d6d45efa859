"""The features that a trained classifier knows, and the bags that they make of new texts."""

from collections.abc import Mapping, Sequence
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.features.key_table import ABSENT, KeyTable
from nncore.classify.features.keys import Integers, Keys, distinct_terms
from nncore.classify.settings import FeatureSettings
from nncore.compiled import kernel
from nncore_spec import Bags

SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-9, 1e9


class KnownFeatures:
    """A key and a weight for each row of the embedding table.

    The row of a known word has its character n-grams summed into it already. Only an unknown word is
    taken apart, which makes prediction many times faster than training.
    """

    def __init__(self, keys: Keys, weights: NDArray[np.float32], settings: FeatureSettings) -> None:
        layout = keys.dtype.name, weights.dtype.name, keys.ndim, weights.shape
        if layout != ("uint64", "float32", 1, keys.shape):
            raise ValueError("each feature must have one uint64 key and one float32 weight")
        if not ((weights >= SMALLEST_WEIGHT) & (weights <= LARGEST_WEIGHT)).all():
            raise ValueError("a feature's weight is out of range")
        self._table, self.weights, self._settings = KeyTable(), weights, settings
        self._table.add(keys)
        if not 0 < len(self._table) == len(keys):
            raise ValueError("there are no features, or one is listed twice")

    def __len__(self) -> int:
        return len(self._table)

    @property
    def keys(self) -> Keys:
        return self._table.keys

    def bags(self, texts: Sequence[str]) -> Bags:
        """The rows of each text's features, as NumPy arrays, with weights whose squares sum to 1."""
        settings = self._settings
        terms = distinct_terms(texts, settings.lowercase, settings.word_ngrams)
        rows = self._table.find(terms.keys)
        unknown = np.flatnonzero(rows == ABSENT)
        parts, part_offsets = terms.character_keys(unknown, settings.min_characters, settings.max_characters)
        room = len(rows) + len(parts)
        bags = Bags(np.empty(room, np.int64), np.empty(room, np.float32), np.zeros_like(terms.offsets))
        _fill_bags(rows, terms.offsets, self._table.find(parts), part_offsets, self.weights, *bags)
        return Bags(bags.ids[: bags.offsets[-1]], bags.weights[: bags.offsets[-1]], bags.offsets)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"keys": self.keys, "weights": self.weights}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], settings: FeatureSettings) -> Self:
        return cls(arrays["keys"], arrays["weights"], settings)


@kernel
def _fill_bags(
    rows: Integers,
    row_offsets: Integers,
    parts: Integers,
    part_offsets: Integers,
    row_weights: NDArray[np.float32],
    ids: Integers,
    weights: NDArray[np.float32],
    offsets: Integers,
) -> None:
    """Fill the last three arrays. Each absent row gives way to those of its parts that are present."""
    count = unknown = 0
    for text in range(len(offsets) - 1):
        for i in range(row_offsets[text], row_offsets[text + 1]):
            if rows[i] != ABSENT:
                ids[count] = rows[i]
                count += 1
                continue
            for j in range(part_offsets[unknown], part_offsets[unknown + 1]):
                ids[count] = parts[j]
                count += parts[j] != ABSENT
            unknown += 1
        offsets[text + 1], squares = count, 0.0
        for i in range(offsets[text], count):
            weights[i] = row_weights[ids[i]]
            squares += weights[i] * weights[i]
        scale = np.float32(1 / np.sqrt(squares))
        for i in range(offsets[text], count):
            weights[i] *= scale
