"""Finds the rows of the input matrix that fastText averages for a text.

They are each known word's own row, and the hash buckets of all words' character n-grams and of the word
n-grams. A text ends with the word `</s>`, and labels within it are left out.
"""

import re
from collections.abc import Callable, Sequence
from itertools import repeat
from typing import NamedTuple

import numpy as np

from nncore.classify.fasttext import kernels
from nncore.classify.fasttext.dictionary import key_of
from nncore.classify.fasttext.file_format import FastTextFile
from nncore.classify.fasttext.kernels import SPACE_BYTES, OneBag, Scheme, Words, Workspace
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged

END = b"</s>"
TEXT_ENDING = b" </s>\n"
DEFAULT_PREFIX = b"__label__"
"""No file records its prefix, so fastText takes an unknown word for a label only if it has this one."""
WORD = re.compile(f"[^{SPACE_BYTES.decode()}]+")


class SplitTexts(NamedTuple):
    """Text t has the words from `offsets[t]` up to `offsets[t + 1]`."""

    text: bytes
    words: Words
    offsets: Integers


class Features:
    """Threads may share it."""

    def __init__(self, file: FastTextFile) -> None:
        arguments, dictionary = file.arguments, file.dictionary
        words, kept, renumbered = len(dictionary.words), np.zeros(0, np.uint8), np.zeros(0, np.int32)
        if file.kept is not None:
            before, after = (np.concatenate([np.arange(words), words + column]) for column in file.kept.T)
            renumbered = np.zeros(before.max() + 2, np.int32)
            kept, renumbered[before] = np.zeros(len(renumbered) // 8 + 1, np.uint8), after
            np.bitwise_or.at(kept, before >> 3, (1 << (before & 7)).astype(np.uint8))
        first_bytes = [label[0] for label in (DEFAULT_PREFIX, *dictionary.spellings(dictionary.labels))]
        self._scheme = scheme = Scheme(
            entries=dictionary.table.arrays,
            words=words,
            buckets=arguments.bucket,
            kept=kept,
            renumbered=renumbered,
            shortest=max(arguments.minn, 1),
            longest=arguments.maxn,
            word_ngrams=max(arguments.wordNgrams, 1),
            starts_label=np.isin(range(256), first_bytes),
            end=np.uint64(key_of(END)),
            prefix=DEFAULT_PREFIX,
        )
        self.character_lengths = range(scheme.shortest, scheme.longest + 1)
        self.has_word_ngrams = scheme.word_ngrams > 1

    def rows(self, texts: Sequence[str]) -> Ragged:
        """All the rows of each text."""
        text, sizes = _joined(texts)
        rows, offsets = np.empty(self._text_capacity(len(text)), np.int64), np.zeros(len(texts) + 1, np.int64)
        kernels.list_text_rows(self._workspace(int(sizes.max(initial=0))), text, sizes, rows, offsets)
        return self._pruned(rows, offsets)

    def split(self, texts: Sequence[str]) -> SplitTexts:
        text, sizes = _joined(texts)
        most_words = int(np.count_nonzero(np.frombuffer(text, np.uint8) <= max(SPACE_BYTES)))
        words, offsets = Words.empty(most_words), np.zeros(len(texts) + 1, np.int64)
        kernels.split_texts(self._scheme, text, sizes, words, offsets)
        return SplitTexts(text, words.take(slice(offsets[-1])), offsets)

    def word_rows(self, text: bytes, words: Words) -> Ragged:
        """For each of some words of `text`, its own row and those of its character n-grams."""
        count, size = len(words.keys), int(words.sizes.sum()) + len(words.keys)
        rows, offsets = np.empty(self._capacity(size, count), np.int64), np.zeros(count + 1, np.int64)
        scratch = np.empty(count, np.int64), np.empty(size + 1, np.uint8)
        kernels.list_word_rows(self._scheme, text, words, count, *scratch, rows, offsets)
        return self._pruned(rows, offsets)

    def rows_of_words(self, spellings: Sequence[bytes]) -> Ragged:
        """`word_rows` for words that are taken whole, even if they hold a space or look like a label."""
        return self.word_rows(*_whole_words(spellings))

    def row_of_ngram(self, spelling: bytes) -> int:
        """The row that a character n-gram has before any pruning. The model must have buckets."""
        _, words = _whole_words([spelling])
        return self._scheme.words + int(words.hashes.view(np.uint32)[0]) % self._scheme.buckets

    def ngram_rows(self, texts: SplitTexts) -> Ragged:
        """For each text, the rows of its word n-grams."""
        hashes = texts.words.hashes
        rows = np.empty(len(hashes) * (self._scheme.word_ngrams - 1), np.int64)
        offsets = np.zeros_like(texts.offsets)
        kernels.list_ngram_rows(self._scheme, hashes, texts.offsets, rows, offsets)
        return self._pruned(rows, offsets)

    def lister(self, longest: int) -> tuple[Callable[[bytes], None], OneBag]:
        """A quick function for one text that has its `TEXT_ENDING`, and is at most `longest` bytes with it.

        It fills the bag that comes with it, and serves one thread at a time.
        """
        rows = np.zeros(self._text_capacity(longest), np.int64)
        bag = OneBag(np.zeros_like(rows), np.zeros(2, np.int64), np.ones(1, np.float32))
        return kernels.fill_bag.bind((self._workspace(longest), rows, bag), b""), bag

    def _workspace(self, longest: int) -> Workspace:
        entries, offsets = np.zeros((2, longest // 2 + 1), np.int64)
        return Workspace(
            self._scheme, Words.empty(longest // 2), entries, np.empty(longest, np.uint8), offsets
        )

    def _text_capacity(self, size: int) -> int:
        return self._capacity(size, size // 2 * self._scheme.word_ngrams)

    def _capacity(self, size: int, words: int) -> int:
        """Of each length, a word has at most one n-gram for each of its bytes and for the space after it."""
        return words + size * len(self.character_lengths)

    def _pruned(self, rows: Integers, offsets: Integers) -> Ragged:
        if len(self._scheme.kept):
            kernels.prune(self._scheme, rows[: offsets[-1]], offsets, rows)
        return Ragged(rows[: offsets[-1]], offsets)


def _whole_words(spellings: Sequence[bytes]) -> tuple[bytes, Words]:
    text, words = b"".join(spellings), Words.empty(len(spellings))
    words.sizes[:] = list(map(len, spellings))
    words.starts[:] = np.cumsum(words.sizes) - words.sizes
    kernels.hash_words(text, words)
    return text, words


def _joined(texts: Sequence[str]) -> tuple[bytes, Integers]:
    """The texts end to end, each with its `TEXT_ENDING`, and their sizes."""
    encoded = list(map(str.encode, texts, repeat("utf-8"), repeat("surrogatepass")))
    sizes = np.fromiter(map(len, encoded), np.int64, len(encoded)) + len(TEXT_ENDING)
    return TEXT_ENDING.join([*encoded, b""]), sizes
