"""Keeps a corpus's word numbers in a memory-mapped file, and works on them a chunk at a time."""

import errno
import tempfile
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from typing import IO, TypeAlias

import numpy as np

from nncore.errors import InputError
from nncore.text.array_types import Integers

CHUNK_TOKENS = 1 << 22

Check: TypeAlias = Callable[[int], object] | None
"""Is told how many tokens have come so far, so that it can stop the reading of too many."""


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
            "set TMPDIR to a folder with 8 bytes free for each token"
        ) from error


def mapped(parts: Iterable[Integers], check: Check = None) -> Integers:
    """The parts end to end, in memory that the system can drop and read again."""
    with scratch_file() as file:
        count = 0
        for part in parts:
            file.write(part.data)
            count += len(part)
            if check is not None and count % CHUNK_TOKENS < len(part):
                check(count)
        file.flush()
        return np.asarray(np.memmap(file, np.int64, "r+")) if file.tell() else np.zeros(0, np.int64)


def chunks(tokens: Integers) -> Iterator[Integers]:
    return (tokens[start : start + CHUNK_TOKENS] for start in range(0, len(tokens), CHUNK_TOKENS))


def count_words(tokens: Integers, words: int) -> Integers:
    """How often each word occurs. The end of a document counts as `</s>`."""
    counts = np.zeros(words, np.int64)
    for chunk in chunks(tokens):
        counts += np.bincount(np.abs(chunk), minlength=words)
    return counts


def renumber(tokens: Integers, numbers: Integers, document_end: int) -> None:
    """Replace each token by its new number, and the end of a document by `document_end`."""
    numbers = np.append(numbers, document_end)  # As an index, DOCUMENT_END is -1.
    for chunk in chunks(tokens):
        chunk[:] = numbers[chunk]
