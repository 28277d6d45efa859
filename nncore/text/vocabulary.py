"""The words that a model knows, and their numbers."""

from collections.abc import Iterable, Iterator, Sequence
from itertools import repeat
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nncore.text.word_table import WordTable
from nncore_jit.threads import shared_property

UNKNOWN, END = 0, 1
START = END
"""`<s>` is never predicted and `</s>` is never a context word, so the two share a number."""
DOCUMENT_END = -END
"""Takes the place of the last `</s>` of a document, where a window may reach across the others."""

SPECIAL_WORDS = ("<unk>", "</s>")


class Vocabulary:
    """`<unk>`, `</s>` and then the known words.

    >>> vocabulary = Vocabulary(["the", "cat"])
    >>> vocabulary.numbers(["<s>", "the", "dog", "</s>"]).tolist()
    [1, 2, 0, 1]
    """

    def __init__(self, words: Iterable[str]) -> None:
        self.words = (*SPECIAL_WORDS, *words)
        self._numbers = {"<s>": START, **dict(zip(self.words, range(len(self.words)), strict=True))}
        if len(self._numbers) != len(self.words) + 1:
            raise ValueError("the vocabulary lists a word twice")

    def __len__(self) -> int:
        return len(self.words)

    def __iter__(self) -> Iterator[str]:
        return iter(self.words)

    def __contains__(self, word: object) -> bool:
        return word in self._numbers

    def number(self, word: str) -> int:
        """The word's number, which is that of `<unk>` for an unknown one."""
        return self._numbers.get(word, UNKNOWN)

    def numbers(self, words: Sequence[str]) -> NDArray[np.int64]:
        """The number of each word, which is that of `<unk>` for an unknown one."""
        return np.fromiter(map(self._numbers.get, words, repeat(UNKNOWN)), np.int64, len(words))

    @shared_property
    def table(self) -> WordTable:
        """The same numbering for compiled code."""
        return WordTable(join_words(self.words))

    def to_array(self) -> NDArray[np.uint8]:
        """The known words as UTF-8, each followed by a line feed."""
        return np.frombuffer(
            utf8("".join(f"{word}\n" for word in self.words[len(SPECIAL_WORDS) :])), np.uint8
        )

    @classmethod
    def from_array(cls, array: NDArray[np.uint8]) -> Self:
        if array.dtype != np.uint8 or array.ndim != 1:
            raise ValueError("the vocabulary is not an array of bytes")
        text = from_utf8(array.tobytes())
        words = text.split("\n")[:-1]
        if words != text.split():
            raise ValueError("the vocabulary has a word that is empty or holds white space")
        return cls(words)


def utf8(text: str) -> bytes:
    """Encode any Python string, even one that holds half of a surrogate pair, as text from JSON can."""
    return text.encode(errors="surrogatepass")


def join_words(words: Iterable[str]) -> bytes:
    """The words in UTF-8 with a space after each, which is how kernels take a list of them."""
    return utf8(" ".join([*words, ""]))


def from_utf8(data: bytes) -> str:
    return data.decode(errors="surrogatepass")
