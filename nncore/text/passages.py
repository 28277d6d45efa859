"""Finds the copies of each passage of a corpus. A passage is a sentence or record, or a span of one."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.text import token_file
from nncore.text.array_types import Integers, Keys
from nncore.text.hashing import GOLDEN, hash_combine
from nncore.text.vocabulary import DOCUMENT_END, END
from nncore_jit.host import kernel

MAX_SPAN = 1000
COMMON_SHARE, COMMON_COPIES = 0.02, 5


class Passages(NamedTuple):
    starts: Integers
    stops: Integers
    hashes: Keys


def passages(
    tokens: Integers, span: int = MAX_SPAN, seed: int = 0, of_records: bool = False
) -> Iterator[Passages]:
    """The passages of at most `span` tokens, a chunk at a time. Copies have the same hash.

    With `of_records`, they end only at `DOCUMENT_END`, and not at each `</s>`.

    >>> [found] = passages(np.array([2, 1, 3, 3, 3, 2, 1]), span=3)
    >>> found.stops.tolist(), bool(found.hashes[0] == found.hashes[2])
    ([2, 5, 7], True)
    """
    start, capacity = 0, token_file.CHUNK_TOKENS // 16 + 1
    while start < len(tokens):
        stops, hashes = np.empty(capacity, np.int64), np.empty(capacity, np.uint64)
        count = _split(tokens, start, span, of_records, np.uint64(seed), stops, hashes)
        yield Passages(np.append(start, stops[: count - 1]), stops[:count], hashes[:count])
        start = int(stops[count - 1])


def is_common(copies: NDArray[np.number], total: int) -> NDArray[np.bool_]:
    """Whether each passage has so many `copies`, of `total` passages, that new text will have it too."""
    return copies >= max(COMMON_COPIES, COMMON_SHARE * total)


def seen_once(tokens: Integers, counts: Integers) -> NDArray[np.bool_]:
    """(vocabulary,) whether each word occurs just once, when the copies of a rare passage count as one."""
    last_hashes, last_positions = np.zeros(len(counts), np.uint64), np.full(len(counts), -1)
    recurs, total = np.zeros(len(counts), bool), 0
    for found in passages(tokens):
        _mark_recurring(tokens, *found, last_hashes, last_positions, recurs)
        total += len(found.hashes)
    return (counts > 0) & ~recurs & ~is_common(counts, total)


@kernel
def _split(
    tokens: Integers, at: int, span: int, of_records: bool, seed: np.uint64, stops: Integers, hashes: Keys
) -> int:
    """Fill the last two arrays with the passages from `at` on, and return how many there are."""
    count = 0
    while count < len(stops) and at < len(tokens):
        code, limit, has_ended = ~seed * GOLDEN, min(at + span, len(tokens)), False
        while at < limit and not has_ended:
            code = hash_combine(code, abs(tokens[at]))
            has_ended = tokens[at] == DOCUMENT_END or (tokens[at] == END and not of_records)
            at += 1
        stops[count], hashes[count] = at, code
        count += 1
    return count


@kernel
def _mark_recurring(
    tokens: Integers,
    starts: Integers,
    stops: Integers,
    hashes: Keys,
    last_hashes: Keys,
    last_positions: Integers,
    recurs: NDArray[np.bool_],
) -> None:
    """Set `recurs` for each word that occurs twice in a passage, or in two passages that differ."""
    for i in range(len(hashes)):
        for at in range(starts[i], stops[i]):
            word = abs(tokens[at])
            if not recurs[word]:
                before = last_positions[word]
                recurs[word] = before >= starts[i] or (before >= 0 and last_hashes[word] != hashes[i])
                last_hashes[word], last_positions[word] = hashes[i], at
