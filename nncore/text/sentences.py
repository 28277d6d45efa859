"""Lines as word numbers, ready to be scored."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary, from_utf8, utf8


@dataclass(frozen=True)
class Sentences:
    tokens: NDArray[np.int64]
    """Word numbers, with `END` after each sentence."""
    unseen_positions: NDArray[np.int64]
    """Where the words are that the vocabulary lacks. A literal `<unk>` is not one of them."""
    unseen_text: bytes
    """Those words in UTF-8, with a space after each."""

    @property
    def ends(self) -> NDArray[np.intp]:
        """The position of each sentence's `</s>`."""
        return np.flatnonzero(self.tokens == END)

    def words(self, vocabulary: Vocabulary) -> list[str]:
        """The text of each token."""
        words = [vocabulary.words[token] for token in self.tokens.tolist()]
        for position, word in zip(self.unseen_positions, from_utf8(self.unseen_text).split(), strict=True):
            words[position] = word
        return words


def encode(
    lines: Iterable[str], tokenizer: Tokenizer, vocabulary: Vocabulary, compiled: bool = False
) -> Sentences:
    """Split lines and number their tokens. `compiled` gives the same, and is faster for many lines.

    >>> encode(["the dog", ""], Tokenizer(), Vocabulary(["the"]))
    Sentences(tokens=array([2, 0, 1, 1]), unseen_positions=array([1]), unseen_text=b'dog ')
    """
    if compiled:
        return vocabulary.table.look_up(tokenizer.spaced(list(lines)))
    words: list[str] = []
    for line in lines:
        words += tokenizer.split(line)
        words.append(SPECIAL_WORDS[END])
    tokens = vocabulary.numbers(words)
    unseen = [i for i in np.flatnonzero(tokens == UNKNOWN).tolist() if words[i] != SPECIAL_WORDS[UNKNOWN]]
    return Sentences(tokens, np.array(unseen, np.int64), utf8("".join([f"{words[i]} " for i in unseen])))
