"""Keeps a corpus's word numbers in a memory-mapped file, and works on them a chunk at a time."""

import errno
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from typing import IO

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError
from nncore.text.vocabulary import DOCUMENT_END, END

CHUNK_TOKENS = 1 << 22
MAX_HELD_OUT_TOKENS = 50_000
MIN_HELD_OUT_SENTENCES = 5
MAX_RUN_SENTENCES = 64
"""Documents give up runs of sentences for validation, so that these keep what came before them."""


@contextmanager
def scratch_file() -> Iterator[IO[bytes]]:
    """A file with no name, which the system removes however the process ends."""
    try:
        with tempfile.TemporaryFile() as file:
            yield file
    except OSError as error:
        if error.errno not in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
            raise
        raise InputError(
            f"cannot keep the corpus in {tempfile.gettempdir()}: {error.strerror}; "
            "set TMPDIR to a folder with 8 bytes of room for each token"
        ) from error


def mapped(parts: Iterable[NDArray[np.int64]]) -> NDArray[np.int64]:
    """The parts end to end, in memory that the system can drop and read again."""
    with scratch_file() as file:
        file.writelines(part.data for part in parts)
        file.flush()
        return np.asarray(np.memmap(file, np.int64, "r+")) if file.tell() else np.zeros(0, np.int64)


def chunks(tokens: NDArray[np.int64]) -> Iterator[NDArray[np.int64]]:
    return (tokens[start : start + CHUNK_TOKENS] for start in range(0, len(tokens), CHUNK_TOKENS))


def count_words(tokens: NDArray[np.int64], words: int) -> NDArray[np.int64]:
    """How often each word occurs. The end of a document counts as `</s>`."""
    counts = np.zeros(words, np.int64)
    for chunk in chunks(tokens):
        counts += np.bincount(np.abs(chunk), minlength=words)
    return counts


def renumber(tokens: NDArray[np.int64], numbers: NDArray[np.int64]) -> None:
    """Replace each token by its new number. The ends of documents stay."""
    numbers = np.append(numbers, DOCUMENT_END)  # Which, as an index, is the last one.
    for chunk in chunks(tokens):
        chunk[:] = numbers[chunk]


def hold_out(
    tokens: NDArray[np.int64], share: float, seed: int, in_runs: bool
) -> tuple[NDArray[np.int64], NDArray[np.int64] | None]:
    """Move random sentences out of `tokens`, unless they would be too few to judge by.

    Returns what is left, in the same memory, and those sentences. With `in_runs`, a document ends on both
    sides of each cut.
    """
    sentences = sum(int(np.count_nonzero(np.abs(chunk) == END)) for chunk in chunks(tokens)) if share else 0
    wanted = int(sentences * min(share, MAX_HELD_OUT_TOKENS / len(tokens)))
    if wanted < MIN_HELD_OUT_SENTENCES:
        return tokens, None
    run = min(MAX_RUN_SENTENCES, wanted // MIN_HELD_OUT_SENTENCES) if in_runs else 1
    firsts = run * np.sort(np.random.default_rng(seed).choice(sentences // run, wanted // run, replace=False))
    starts, stops = _sentence_starts(tokens, firsts), _sentence_starts(tokens, firsts + run)
    if in_runs:
        tokens[starts - 1] = tokens[stops - 1] = DOCUMENT_END
    held_out = np.concatenate([tokens[start:stop] for start, stop in zip(starts, stops, strict=True)])

    kept = int(starts[0])
    for start, stop in zip(stops, [*starts[1:], len(tokens)], strict=True):
        for chunk in chunks(tokens[start:stop]):
            tokens[kept : kept + len(chunk)] = chunk
            kept += len(chunk)
    return tokens[:kept], held_out


def _sentence_starts(tokens: NDArray[np.int64], numbers: NDArray[np.int64]) -> NDArray[np.int64]:
    """Where the sentences with these numbers begin. One past the last sentence begins at the end."""
    starts, passed = np.zeros(len(numbers), np.int64), 0
    for index, chunk in enumerate(chunks(tokens)):
        following = np.flatnonzero(np.abs(chunk) == END) + 1 + index * CHUNK_TOKENS
        is_here = (numbers > passed) & (numbers <= passed + len(following))
        starts[is_here] = following[numbers[is_here] - passed - 1]
        passed += len(following)
    return starts
