"""Takes validation text out of a corpus, so that no copy of it is left to train on."""

from collections.abc import Iterable
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Integers, Keys
from nncore.text.passages import MAX_SPAN, Passages, is_common, passages
from nncore.text.token_file import chunks
from nncore.text.vocabulary import DOCUMENT_END, END

MIN_DISTINCT_TOKENS = 300
MAX_HELD_OUT_TOKENS = 50_000
ENOUGH_RECORDS = 200
"""For long records, the limit on tokens is raised to hold this many. A corpus of fewer goes in spans."""
MIN_SAMPLES = 5
"""The held-out text comes from at least about this many places, which limits a span and a run."""
MIN_SPAN = 32
MAX_RUN = 64
"""From documents, runs of up to this many consecutive passages are held out, which keeps their context."""


class Sample(NamedTuple):
    """Where every copy of the chosen passages stands in a text."""

    starts: Integers
    stops: Integers
    firsts: NDArray[np.intp]
    """Which of them is the first copy of each passage that stands nowhere else."""

    def every_copy(self, tokens: Integers) -> Integers:
        return np.concatenate([tokens[a:b] for a, b in zip(self.starts, self.stops, strict=True)])

    def one_copy(self, tokens: Integers) -> Integers:
        return np.concatenate([tokens[self.starts[i] : self.stops[i]] for i in self.firsts])


def hold_out(
    tokens: Integers, share: float, seed: int, in_runs: bool, whole_records: bool = True
) -> tuple[Integers, Integers | None]:
    """Move a `choose_sample` out of `tokens`. Returns what is left, in the same memory, and one copy of it.

    With `in_runs`, a document ends on both sides of each cut.
    """
    if (sample := choose_sample(tokens, share, seed, in_runs, whole_records)) is None:
        return tokens, None
    starts, stops, firsts = sample
    if in_runs:
        is_cut = starts[1:] != stops[:-1]
        _end_documents(
            tokens, np.concatenate([starts[:1], starts[1:][is_cut], stops[:-1][is_cut], stops[-1:]])
        )
        documents = np.append(0, tokens[stops[:-1] - 1] == DOCUMENT_END).cumsum()
        _end_documents(tokens, stops[firsts[np.diff(documents[firsts], append=-1) != 0]])
    held_out = sample.one_copy(tokens)
    return _without(tokens, starts, stops), held_out


def choose_sample(
    tokens: Integers, share: float, seed: int = 0, in_runs: bool = False, whole_records: bool = True
) -> Sample | None:
    """About a `share` of `tokens`, unless there is too little distinct text to spare any.

    It is of whole records, each of which ends in `DOCUMENT_END`, since the rest of a record would give its
    part away. With `in_runs`, it is of runs of sentences instead. Without `whole_records`, it is of
    single sentences.
    """
    if not int(share * len(tokens)) or len(tokens) < MIN_DISTINCT_TOKENS:
        return None
    of_records = whole_records and not in_runs
    records = count_records(tokens) if of_records else 0
    most, longest = MAX_HELD_OUT_TOKENS, MAX_SPAN
    if records >= ENOUGH_RECORDS:
        most, longest = max(most, ENOUGH_RECORDS * len(tokens) // records), len(tokens)
    wanted = min(int(share * len(tokens)), most)
    split = partial(passages, tokens, min(max(MIN_SPAN, wanted // MIN_SAMPLES), longest), seed, of_records)
    hashes, copies, lengths, total = _lowest_hashes(split(), wanted)
    run = min(max(1, wanted * total // len(tokens) // MIN_SAMPLES), MAX_RUN) if in_runs else 1
    sizes = lengths + (run - 1) * len(tokens) / total
    eligible = (lengths > 1) & ~is_common(copies, total) & (sizes * copies < len(tokens) / 4)
    is_all_of_it = copies.sum() == total
    if not eligible.any() or (is_all_of_it and lengths.sum() < MIN_DISTINCT_TOKENS):
        return None
    hashes, copies, sizes = hashes[eligible], copies[eligible], sizes[eligible]
    fits = (sizes.cumsum() <= wanted) & ((sizes * copies).cumsum() <= share * len(tokens))
    starts, stops, hashes = _runs_from(hashes[: max(1, int(fits.sum()))], run, split())

    hashes, firsts, copies = np.unique(hashes, return_index=True, return_counts=True)
    if run > 1:  # A run may hold a passage that also stands elsewhere.
        firsts = firsts[copies == sum(_occurrences(hashes, found.hashes) for found in split())]
    return Sample(starts, stops, np.sort(firsts)) if len(firsts) else None


def count_records(tokens: Integers) -> int:
    return sum(int(np.count_nonzero(chunk == DOCUMENT_END)) for chunk in chunks(tokens))


def _lowest_hashes(text: Iterable[Passages], count: int) -> tuple[Keys, Integers, Integers, int]:
    """The hashes, copies and lengths of the `count` lowest-hashed passages, and how many were read."""
    hashes, copies, lengths = np.zeros(0, np.uint64), np.zeros(0, np.int64), np.zeros(0, np.int64)
    total = 0
    for starts, stops, found in text:
        low = found <= (hashes[-1] if len(hashes) == count else found.max())
        hashes, firsts, groups = np.unique(np.append(hashes, found[low]), True, True)
        copies = np.bincount(groups, np.append(copies, np.ones(low.sum())))[:count].astype(np.int64)
        hashes, lengths = hashes[:count], np.append(lengths, stops[low] - starts[low])[firsts[:count]]
        total += len(found)
    return hashes, copies, lengths, total


def _runs_from(chosen: Keys, run: int, text: Iterable[Passages]) -> Passages:
    """The `run` passages that begin at each copy of a chosen one. `chosen` is sorted."""
    parts, carried = [], 0
    for found in text:
        low = np.flatnonzero(found.hashes <= chosen[-1])
        taken = np.append(np.arange(carried), low[np.isin(found.hashes[low], chosen), None] + np.arange(run))
        carried = int(taken.max(initial=0)) + 1 - len(found.hashes)
        taken = np.unique(taken[taken < len(found.hashes)])
        parts.append([array[taken] for array in found])
    return Passages(*map(np.concatenate, zip(*parts, strict=True)))


def _occurrences(wanted: Keys, hashes: Keys) -> NDArray[np.intp]:
    """How often each of `wanted` is among `hashes`."""
    in_order = np.sort(hashes)
    return in_order.searchsorted(wanted, "right") - in_order.searchsorted(wanted)


def _end_documents(tokens: Integers, stops: Integers) -> None:
    tokens[stops[tokens[stops - 1] == END] - 1] = DOCUMENT_END


def _without(tokens: Integers, starts: Integers, stops: Integers) -> Integers:
    """Close the gaps from each start to its stop, in place."""
    kept = int(starts[0])
    for start, stop in zip(stops, np.append(starts[1:], len(tokens)), strict=True):
        for chunk in chunks(tokens[start:stop]):
            tokens[kept : kept + len(chunk)] = chunk
            kept += len(chunk)
    return tokens[:kept]
