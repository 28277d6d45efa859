"""Turns lines into word numbers."""

from collections.abc import Iterable
from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray

from nncore.text.array_types import Bytes, Integers
from nncore.text.splitting import IS_SPACE, LINE_FEED, SPACE
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary, from_utf8, join_words
from nncore.text.word_table import OPENING, UNSEEN, WordArrays, WordTable, find_word
from nncore_jit.host import kernel


@dataclass(frozen=True)
class Sentences:
    tokens: Integers
    """Word numbers, with `END` after each sentence."""
    unseen_positions: Integers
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


def encode(lines: Iterable[str], tokenizer: Tokenizer, vocabulary: Vocabulary) -> Sentences:
    """Split lines and number their tokens. `look_up` gives the same, and is faster for many lines.

    >>> encode(["the dog", ""], Tokenizer(), Vocabulary(["the"]))
    Sentences(tokens=array([2, 0, 1, 1]), unseen_positions=array([1]), unseen_text=b'dog ')
    """
    words: list[str] = []
    for line in lines:
        words += tokenizer.split(line)
        words.append(SPECIAL_WORDS[END])
    tokens = vocabulary.numbers(words)
    unseen = [i for i in np.flatnonzero(tokens == UNKNOWN).tolist() if words[i] != SPECIAL_WORDS[UNKNOWN]]
    return Sentences(tokens, np.array(unseen, np.int64), join_words([words[i] for i in unseen]))


def look_up(table: WordTable, text: bytes) -> Sentences:
    """Number the tokens of lines as `Tokenizer.spaced` gives them. Several threads may call this at once."""
    if text[-1:] not in b" \n":
        raise ValueError("the text must end in a line feed")
    size = len(text)
    tokens, stops, unseen = np.empty(size, np.int64), np.empty(size + 1, np.int64), np.empty(size, np.uint8)
    count, unseen_count, unseen_bytes = scan(table.arrays, text, tokens, stops, unseen)
    return Sentences(tokens[:count], stops[:unseen_count], unseen[:unseen_bytes].tobytes())


@kernel
def scan(
    table: WordArrays, text: bytes, tokens: Integers, stops: Integers, unseen: Bytes
) -> tuple[int, int, int]:
    """Fill the last three arrays with the fields of `Sentences`, and return how much of each is used.

    `text` ends in white space. Each array is as long as it, and `stops` one longer. That first holds the
    position of each space, as finding those in a pass of their own needs no branches.
    """
    spaces = count = unseen_count = unseen_bytes = start = 0
    for i in range(len(text)):
        stops[np.uint64(spaces)] = i
        spaces += IS_SPACE[text[i]]
    for k in range(spaces):
        stop = stops[k]
        if stop > start:
            number = find_word(table, text, start, stop)
            if number == UNSEEN:
                for i in range(start, stop):
                    unseen[unseen_bytes + i - start] = text[i]
                unseen_bytes += stop - start + 1
                unseen[unseen_bytes - 1], stops[unseen_count] = SPACE, count
                unseen_count, number = unseen_count + 1, UNKNOWN
            if number != OPENING and number != END:  # Literal sentence markers are dropped.
                tokens[np.uint64(count)] = number
                count += 1
        if text[np.uint64(stop)] == LINE_FEED:
            tokens[count] = END
            count += 1
        start = stop + 1
    return count, unseen_count, unseen_bytes
