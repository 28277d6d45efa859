"""What a model knows of its table's columns, and how it turns their values into a net's inputs."""

from collections.abc import Mapping
from dataclasses import dataclass
from itertools import starmap
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.dates import CALENDAR_PARTS, calendar_parts
from nncore.classify.data.settings import Columns
from nncore.classify.tables.layers import Layout
from nncore.classify.tables.scaling import Scaling
from nncore.text.ragged import Ragged

MIN_CATEGORY_COUNT, ALL_KEPT_BELOW = 3, 100
"""Rarer categories share their column's row for unknown ones, unless the table has so few rows."""
MOST_CATEGORIES = 10_000
MISSING_KEY = -1
KNOTS_PER_BIN = 4
ROWS_PER_VALUE, JUMPINESS, LABEL_GROUPS = 50, 2, 32
"""A number's values are categories too if each has so many rows on average, and the labels jump so much."""


@dataclass(frozen=True)
class TableEncoding:
    """A number or a date is scaled, and may have bins and a flag for "missing". A category is an index."""

    columns: Columns
    scaling: Scaling | None
    flagged: NDArray[np.int64]
    """The numbers and dates that training found missing. Others are taken to be their median if they are."""
    binned: NDArray[np.int64]
    knots: NDArray[np.float64]
    """(binned, knots): for each of those columns, the values that stand at even steps from 0 to 1."""
    jumpy: NDArray[np.int64]
    """The numbers whose values are categories too, since neighbours differ in their labels, as codes do."""
    keys: NDArray[np.int64]
    key_offsets: NDArray[np.int64]
    """The sorted keys of each column's categories, the dates' `calendar_parts`, and `jumpy` numbers."""

    def __post_init__(self) -> None:
        numeric, keys = _numeric_count(self.columns), self.key_offsets
        if numeric != (0 if self.scaling is None else len(self.scaling.medians)):
            raise ValueError("the scaling does not fit the numeric columns")
        indices = self.flagged, self.binned, self.jumpy, self.keys, keys
        categories = len(self.columns.category_columns) + CALENDAR_PARTS * len(self.columns.date_columns)
        if not (
            {(array.dtype.name, array.ndim) for array in indices} == {("int64", 1)}
            and np.isin(np.concatenate([self.flagged, self.binned, self.jumpy]), range(numeric)).all()
            and (self.knots.dtype.name, self.knots.shape[:-1]) == ("float64", self.binned.shape)
            and self.knots.shape[1] > KNOTS_PER_BIN * bool(len(self.binned))
            and (np.diff(self.knots) >= 0).all()
            and len(keys) == categories + len(self.jumpy) + 1
            and (keys[0], keys[-1]) == (0, len(self.keys))
            and (np.diff(keys) >= 0).all()
        ):
            raise ValueError("the bins or the categories do not fit the columns")

    @classmethod
    def of(
        cls, table: NDArray[np.float64], labels: Ragged, columns: Columns, bins: int, blanks: bool
    ) -> Self:
        """Learn from the examples' `Examples.numbers` and labels. With `blanks`, all may be missing."""
        numbers = table[:, : _numeric_count(columns)]
        seen = [np.unique(own[~np.isnan(own)], return_counts=True) for own in (numbers.T if bins else ())]
        sizes = np.array([len(values) for values, _ in seen])
        binned = np.flatnonzero(sizes > 2)
        recurring = binned[sizes[binned] * ROWS_PER_VALUE <= len(table)]
        groups = labels.sums(labels.ids + 1) % LABEL_GROUPS
        jumpy = recurring[[_jumpiness(numbers[:, index], groups) > JUMPINESS for index in recurring]]
        kept = [_common_keys(column) for column in _category_keys(table, columns, jumpy).T]
        kept = [np.union1d(keys, [MISSING_KEY]) for keys in kept] if blanks else kept
        return cls(
            columns,
            Scaling.of(numbers) if numbers.size else None,
            np.flatnonzero(np.isnan(numbers).any(0) | blanks),
            binned,
            np.reshape([_knots(*seen[index], bins) for index in binned], (-1, KNOTS_PER_BIN * bins + 1)),
            jumpy,
            np.concatenate([np.zeros(0, np.int64), *kept]),
            np.cumsum([0, *map(len, kept)]),
        )

    @property
    def layout(self) -> Layout:
        count = len(self.key_offsets) - 1
        return Layout(count, count + len(self.keys), len(self.binned), self.knots.shape[1] // KNOTS_PER_BIN)

    @property
    def plain_inputs(self) -> int:
        return _numeric_count(self.columns) + len(self.flagged)

    def apply(self, table: NDArray[np.float64]) -> NDArray[np.float32]:
        """From `Examples.numbers` to rows as `Layout` describes them."""
        keys = _category_keys(table, self.columns, self.jumpy)
        parts: list[NDArray[Any]] = list(starmap(self._rows, enumerate(keys.T)))
        if self.scaling is None:
            return np.stack(parts, 1, dtype=np.float32)
        numbers, steps = table[:, : len(self.scaling.medians)], np.linspace(0, 1, self.knots.shape[1])
        for index, knots in zip(self.binned, self.knots, strict=True):
            values = np.where(np.isnan(numbers[:, index]), self.scaling.medians[index], numbers[:, index])
            parts.append(np.interp(values, knots, steps).astype(np.float32))
        flags = np.isnan(numbers[:, self.flagged])
        return np.hstack(
            [*(part[:, None] for part in parts), self.scaling.apply(numbers), flags], dtype=np.float32
        )

    def _rows(self, column: int, keys: NDArray[np.int64]) -> NDArray[np.int64]:
        """Each key's row of weights. Column c has row c for the keys that it does not know."""
        start, stop = self.key_offsets[column : column + 2]
        known = np.append(self.keys[start:stop], np.iinfo(np.int64).max)
        places = np.searchsorted(known, keys)
        return np.where(known[places] == keys, self.layout.categories + start + places, column)

    def to_arrays(self) -> dict[str, NDArray[Any]]:
        own = {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}
        return own | ({} if self.scaling is None else vars(self.scaling))

    @classmethod
    def from_arrays(cls, arrays: Mapping[str, NDArray[Any]], columns: Columns) -> Self:
        own, nothing = dict(arrays), np.zeros(0, np.int64)
        scaling = Scaling(own.pop("medians"), own.pop("spreads")) if "medians" in own else None
        if not own:  # Files of version 1 have only scaled numbers.
            return cls(
                columns, scaling, nothing, nothing, np.zeros((0, 1)), nothing, nothing, np.zeros(1, np.int64)
            )
        return cls(columns, scaling, **own)


def _numeric_count(columns: Columns) -> int:
    return len(columns.number_columns) + len(columns.date_columns)


def _category_keys(
    table: NDArray[np.float64], columns: Columns, jumpy: NDArray[np.int64]
) -> NDArray[np.int64]:
    """(examples, all that is a category). A number's key is its bits in float32."""
    with np.errstate(over="ignore"):
        values = np.add(table[:, jumpy], 0, dtype=np.float32)  # Adding 0 turns −0 into 0.
    bits = np.where(np.isnan(values), np.nan, values.view(np.uint32))
    _, dates, categories = np.split(table, [len(columns.number_columns), _numeric_count(columns)], 1)
    keys: NDArray[np.float64] = np.hstack([categories, calendar_parts(dates), bits])
    return np.where(np.isnan(keys), MISSING_KEY, keys).astype(np.int64)


def _common_keys(keys: NDArray[np.int64]) -> NDArray[np.int64]:
    distinct, counts = np.unique(keys, return_counts=True)
    commonest = np.argsort(-counts, kind="stable")[:MOST_CATEGORIES]
    least = MIN_CATEGORY_COUNT if len(keys) >= ALL_KEPT_BELOW else 1
    return np.sort(distinct[commonest[counts[commonest] >= least]])


def _jumpiness(column: NDArray[np.float64], labels: NDArray[np.int64]) -> float:
    """χ² per degree of freedom, between each value's labels and the next one's. It is about 1 by chance."""
    values, places = np.unique(column, return_inverse=True)
    counts = np.bincount(places * LABEL_GROUPS + labels, minlength=len(values) * LABEL_GROUPS)
    pairs = np.stack([(by_value := counts.reshape(-1, LABEL_GROUPS))[:-1], by_value[1:]])
    expected = pairs.sum(0) * pairs.sum(2, keepdims=True) / pairs.sum((0, 2))[:, None]
    squares = np.square(pairs - expected)[expected > 0] / expected[expected > 0]
    return float(squares.sum() / max(1, np.count_nonzero(pairs.sum(0)) - len(values) + 1))


def _knots(values: NDArray[np.float64], counts: NDArray[np.int64], bins: int) -> NDArray[np.float64]:
    """A value's position is the mean of its rank among the rows and among the distinct values.

    By the rows alone, a column that is mostly 0 would leave few bins for the rest.
    """
    shares = counts / counts.sum() + 1 / len(values)
    ranks = np.cumsum(shares) - shares / 2
    return np.interp(np.linspace(ranks[0], ranks[-1], KNOTS_PER_BIN * bins + 1), ranks, values)
