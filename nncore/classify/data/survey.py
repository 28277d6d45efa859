"""Looks over the start of a source, which is read only once, to see what its columns hold."""

from collections import deque
from collections.abc import Iterator, Sequence
from functools import partial
from itertools import chain, islice
from typing import Any

import numpy as np

from nncore.classify.data.columns import Header
from nncore.classify.data.values import LabelledBatch
from nncore.io.batches import Batch, ObjectBatch
from nncore.io.delimited import TableBatch
from nncore.io.names import folded

MOST_CELLS, MOST_ROWS, MOST_BATCHES = 1 << 20, 20_000, 64
"""The survey stops at about the first of these limits. The last one holds for long texts."""


def read_ahead(first: Batch, rest: Iterator[Batch], ahead: deque[Batch]) -> bool:
    """Move some of the `rest` to `ahead`, and return whether that was all. Later, `finish` their origin."""
    first.origin.is_read_ahead = True
    rows = min(MOST_ROWS, MOST_CELLS // max(1, len(first.names)))
    count = min(MOST_BATCHES, 1 + rows // len(first))
    ahead.extend(islice(rest, count))
    return len(ahead) < count


def in_order(batches: Iterator[Batch], ahead: deque[Batch]) -> Iterator[Batch]:
    """All the batches, though the caller may move the next ones to `ahead`."""
    for batch in batches:
        yield batch
        while ahead:
            yield ahead.popleft()


def header_of(batches: Sequence[Batch], is_whole: bool) -> Header:
    """The columns that any of a source's first batches has, with the cells of their good records."""
    first, seen = batches[0], [batch.take(good) for batch in batches if (good := batch.good())]
    place, may_be_data = first.place(0), False
    if isinstance(first, TableBatch):
        place, may_be_data = f"{first.source.name}, line {first.header.line}", first.header.text is not None
    later = {folded(name): name for batch in seen[1:] for name in batch.names if not first.find(name)}
    return Header(
        [*first.names, *filter(None, later.values())],
        place,
        partial(_cells_of, seen),
        may_be_data,
        omits_missing=isinstance(first.records if isinstance(first, LabelledBatch) else first, ObjectBatch),
        is_whole=is_whole,
        is_from_python=first.source.path is None,
    )


def _cells_of(batches: Sequence[Batch], name: str) -> Any:
    parts = [batch.column(batch.find(name) or name) for batch in batches]
    if all(isinstance(part, np.ndarray) for part in parts):
        return np.concatenate(parts)
    return list(chain.from_iterable(parts))
