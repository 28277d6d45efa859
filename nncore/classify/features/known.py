"""The features that a trained classifier knows, and the bags that they make of new texts."""

from collections.abc import Callable, Mapping, Sequence
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.settings import FeatureSettings
from nncore.text.array_types import Bytes, Integers, Keys
from nncore.text.features import as_lines, copy_lines, drop_repeats, hash_characters, hash_words
from nncore.text.key_table import ABSENT, KeyArrays, KeyTable, number_keys
from nncore_jit.host import kernel
from nncore_spec import Bags

SMALLEST_WEIGHT, LARGEST_WEIGHT = 1e-9, 1e9
FLOAT16_RANGE = 2.0**-14, 2.0**15
LAYOUTS = {("uint64", "float32"), ("uint32", "float16")}
SHORT_KEY_BYTES = 4 + 2
"""What a feature's key and weight take in the second layout, which holds the low bits of each key."""
WIDEST_CHARACTER = 12
"""The most bytes that one character becomes: Unicode's composed form may spell it as three."""


class KnownFeatures:
    """A key and a weight for each row of the embedding table.

    The row of a known word has its character n-grams summed into it already. Only an unknown word is
    taken apart, which makes prediction many times faster than training.
    """

    def __init__(self, keys: NDArray[Any], weights: NDArray[Any], settings: FeatureSettings) -> None:
        self._layout = keys.dtype.name, weights.dtype.name
        if self._layout not in LAYOUTS or (keys.ndim, weights.shape) != (1, keys.shape):
            raise ValueError("each feature must have one unsigned key and one weight")
        self.key_mask = np.uint64(np.iinfo(keys.dtype).max)
        keys, weights = keys.astype(np.uint64, copy=False), weights.astype(np.float32, copy=False)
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

    @property
    def is_short(self) -> bool:
        """Whether these came from `shortened`."""
        return self._layout[0] == "uint32"

    def distinct_when_short(self, rows: Integers) -> Integers:
        """The rows, but for the rare one whose short key an earlier one has."""
        numbers = KeyTable().add(self.keys[rows].astype(np.uint32).astype(np.uint64))
        return rows[np.diff(np.maximum.accumulate(numbers), prepend=-1) > 0]

    def shortened(self, rows: Integers) -> Self:
        """Only these features, with short keys and weights."""
        weights = self.weights[rows].clip(*FLOAT16_RANGE).astype(np.float16)
        return type(self)(self.keys[rows].astype(np.uint32), weights, self._settings)

    def bags(self, texts: Sequence[str]) -> Bags:
        """The rows of each text's features, as NumPy arrays, with weights whose squares sum to 1."""
        lines = as_lines(texts, self._settings.lowercase)
        work = self._workspace(min(len(lines), WIDEST_CHARACTER * max(map(len, texts), default=0) + 1))
        capacity = len(lines)
        while True:
            bags = empty_bags(capacity, len(texts))
            if (needed := _fill_bags(work, lines, bags)) <= capacity:
                return Bags(bags.ids[:needed], bags.weights[:needed], bags.offsets)
            capacity = needed

    def filler(self, longest: int) -> Callable[[bytes, Bags], int]:
        """A quick function that puts one line of `as_lines`, of at most `longest` bytes, in `empty_bags`.

        It returns how many entries the line has; if that is over their capacity, the bags are incomplete.
        The function owns scratch arrays, so it serves one thread at a time.
        """
        return _fill_bags.bind(self._workspace(longest), b"", empty_bags(0, 0))

    def _workspace(self, longest: int) -> "_Workspace":
        settings = self._settings
        terms, parts = longest * settings.word_ngrams, (longest + 2) * max(1, settings.max_characters)
        return _Workspace(
            table=self._table.arrays,
            key_mask=self.key_mask,
            row_weights=self.weights,
            characters=(settings.min_characters, settings.max_characters),
            text=np.empty(longest, np.uint8),
            marked=np.empty(longest + 3, np.uint8),
            recent=np.empty(settings.word_ngrams, np.uint64),
            terms=np.empty(terms, np.uint64),
            spans=np.empty((terms, 2), np.int64),
            term_rows=np.empty(terms, np.int64),
            slots=np.empty(8 * terms + 1, np.int64),
            times=np.empty(terms * settings.repeats, np.int64),
            parts=np.empty(parts, np.uint64),
            part_rows=np.empty(parts, np.int64),
            offsets=np.zeros(2, np.int64),
        )

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        return {"keys": self.keys.astype(self._layout[0]), "weights": self.weights.astype(self._layout[1])}

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], settings: FeatureSettings) -> Self:
        return cls(arrays["keys"], arrays["weights"], settings)


def empty_bags(capacity: int, count: int) -> Bags:
    return Bags(np.zeros(capacity, np.int64), np.zeros(capacity, np.float32), np.zeros(count + 1, np.int64))


class _Workspace(NamedTuple):
    """What `_fill_bags` reads, and then its scratch arrays for one line."""

    table: KeyArrays
    key_mask: np.uint64
    row_weights: NDArray[np.float32]
    characters: tuple[int, int]
    """The shortest and the longest character n-gram."""
    text: Bytes
    marked: Bytes
    recent: Keys
    terms: Keys
    spans: Integers
    term_rows: Integers
    slots: Integers
    times: Integers
    parts: Keys
    """The character n-grams of one word."""
    part_rows: Integers
    offsets: Integers
    """(2,) 0, and the number of keys in `terms` or `parts`, whichever was filled last."""


@kernel
def _fill_bags(work: _Workspace, lines: bytes, bags: Bags) -> int:
    """Fill a bag for each line, and return how many entries that takes. Any that do not fit are left out."""
    read = count = 0
    for line in range(len(bags.offsets) - 1):
        read, size = copy_lines(lines, read, 1, work.text)
        hash_words(work.text[:size], work.recent, work.terms, work.spans, work.offsets)
        slot_count = 1
        while slot_count <= 4 * work.offsets[1]:
            slot_count *= 2
        work.slots[:slot_count] = ABSENT
        drop_repeats(work.terms, work.spans, work.offsets, work.slots[:slot_count], work.times)
        terms = work.terms[: work.offsets[1]]
        _find_rows(work, terms, work.term_rows)
        first = count
        for term in range(len(terms)):
            if work.term_rows[term] != ABSENT:
                count = _append(bags.ids, count, work.term_rows[term])
            elif work.spans[term, 1]:
                count = _append_characters(work, term, bags.ids, count)
        bags.offsets[line + 1] = count
        _weigh(bags.ids[first:count], work.row_weights, bags.weights[first:count])
    return count


@kernel
def _append_characters(work: _Workspace, term: int, ids: Integers, count: int) -> int:
    """Append the rows of an unknown word's character n-grams to `ids`, and return the new count."""
    shortest, longest = work.characters
    hash_characters(
        work.text, work.spans[term : term + 1], shortest, longest, work.marked, work.parts, work.offsets
    )
    _find_rows(work, work.parts[: work.offsets[1]], work.part_rows)
    for part in range(work.offsets[1]):
        if work.part_rows[part] != ABSENT:
            count = _append(ids, count, work.part_rows[part])
    return count


@kernel(inline=True)
def _find_rows(work: _Workspace, keys: Keys, rows: Integers) -> None:
    for i in range(len(keys)):
        keys[i] &= work.key_mask
    number_keys(work.table, keys, False, rows)


@kernel(inline=True)
def _append(ids: Integers, count: int, row: int) -> int:
    if count < len(ids):
        ids[count] = row
    return count + 1


@kernel
def _weigh(ids: Integers, row_weights: NDArray[np.float32], weights: NDArray[np.float32]) -> None:
    squares = 0.0
    for i in range(len(ids)):
        weights[i] = row_weights[ids[i]]
        squares += weights[i] * weights[i]
    scale = np.float32(1 / np.sqrt(squares))
    for i in range(len(ids)):
        weights[i] *= scale
