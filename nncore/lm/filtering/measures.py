"""The five numbers by which the filter judges a record."""

from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.filtering.tuning import MAX_GAIN, REPEATED_RUN, UNKNOWN_GAIN
from nncore.lm.scoring import ScoredBlock
from nncore.text.array_types import Integers, Keys
from nncore.text.hashing import GOLDEN, fnv1a
from nncore.text.key_table import ABSENT, find_slot
from nncore.text.splitting import SPACE
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary, join_words
from nncore_jit.host import kernel

BEGINS_CHARACTER = np.array([byte >> 6 != 0b10 for byte in range(256)])
BEGINS_LETTER = np.array(
    [bytes([byte]).isalpha() or (0xC2 < byte < 0xF0 and byte != 0xE2) for byte in range(256)]
)
"""By the first byte in UTF-8. C2 begins signs such as £, E2 punctuation and symbols, and F0 emoji."""
SPACE_BEFORE, SPACE_AFTER, SPACED = 1, 2, 3
SPACING = np.where(BEGINS_LETTER, SPACED, 0).astype(np.uint8)
"""By a token's first byte."""
SPACING[list(b"0123456789")], SPACING[list(b".,;:!?)")] = SPACED, SPACE_AFTER


class Measures(NamedTuple):
    """Each is (records,)."""

    tokens: NDArray[np.float64]
    cross_entropy: NDArray[np.float64]
    """The log of the perplexity."""
    gain: NDArray[np.float64]
    """The mean of log P(token | context) − log P(token). Each is capped, and fixed for an unknown word.

    It is 0 after an unknown word, and with the `words` tokenizer unless a space comes before the token:
    shuffling leaves `U.S.` or `well-known` whole, so their parts say nothing of word order. Nor does
    a cache, which is left out: it would make a few words in any order look like text.
    """
    fresh_share: NDArray[np.float64]
    """Of tokens: those in no run that has occurred earlier in the record."""
    letter_share: NDArray[np.float64]
    """Of characters. It is NaN for an empty record, which has no word but a literal `<unk>`."""


class Words(NamedTuple):
    """A hash of each word of a list, how many characters and letters it has, and its spacing."""

    hashes: Keys
    characters: NDArray[np.int32]
    letters: NDArray[np.int32]
    spacing: NDArray[np.uint8]
    """Whether prose has a `SPACE_BEFORE` it, and a `SPACE_AFTER`."""

    @staticmethod
    def of(text: bytes) -> "Words":
        """For words in UTF-8, with a space after each."""
        count = text.count(b" ")
        characters, letters = np.zeros((2, count), np.int32)
        words = Words(np.zeros(count, np.uint64), characters, letters, np.zeros(count, np.uint8))
        _describe(text, words)
        return words


class Measurer:
    """Measures the records that one model has scored. Threads may share it."""

    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary, unigram: NDArray[np.float32]) -> None:
        """`unigram` is the (words,) log probability of each word, whatever its context."""
        self._unigram, self._known = unigram, Words.of(join_words(vocabulary.words))
        self._known.characters[: len(SPECIAL_WORDS)] = self._known.letters[: len(SPECIAL_WORDS)] = 0
        self._known.spacing[: len(SPECIAL_WORDS) if tokenizer.kind == "words" else None] = SPACED
        self._run = REPEATED_RUN[tokenizer.kind]

    def __call__(self, scored: ScoredBlock) -> Measures:
        sentences, bounds = scored.sentences, scored.bounds
        hashes, sums = np.empty(len(sentences.tokens), np.uint64), np.empty((4, len(bounds) - 1))
        unseen = Words.of(sentences.unseen_text), sentences.unseen_positions
        log_probs = scored.uncached_log_probs.astype(np.float64, copy=False)
        _add_up(sentences.tokens, log_probs, bounds, self._unigram, self._known, *unseen, hashes, sums)
        words, gain, characters, letters = sums
        slots = np.full(4 << int(words.max()).bit_length(), ABSENT, np.int32)
        repeated = np.empty(len(words))
        _count_repeated(hashes, words, self._run, slots, np.empty_like(hashes), repeated)
        with np.errstate(invalid="ignore", divide="ignore"):
            tokens = np.maximum(scored.tokens, 1.0)  # A skipped record has none.
            return Measures(
                tokens, -scored.log_probs / tokens, gain / tokens, 1 - repeated / words, letters / characters
            )


@kernel
def _describe(text: bytes, words: Words) -> None:
    word, code, characters, letters = 0, GOLDEN, 0, 0
    for byte in text:
        if byte == SPACE:
            words.hashes[word], words.characters[word], words.letters[word] = code, characters, letters
            word, code, characters, letters = word + 1, GOLDEN, 0, 0
        else:
            if not characters:
                words.spacing[word] = SPACING[byte]
            code = fnv1a(code, byte)
            characters, letters = characters + BEGINS_CHARACTER[byte], letters + BEGINS_LETTER[byte]


@kernel
def _add_up(
    tokens: Integers,
    log_probs: NDArray[np.float64],
    bounds: NDArray[np.intp],
    unigram: NDArray[np.float32],
    known: Words,
    unseen: Words,
    unseen_positions: Integers,
    hashes: Keys,
    sums: NDArray[np.float64],
) -> None:
    """Fill (4, records) `sums` with words, gain, characters and letters, and `hashes` with all but `</s>`."""
    size = next_unseen = 0
    for record in range(len(bounds) - 1):
        first, gain, characters, letters = size, 0.0, 0, 0
        previous = np.uint64(END)
        for i in range(bounds[record], bounds[record + 1]):
            token = np.uint64(tokens[i])
            hashes[size] = known.hashes[token]
            characters, letters = characters + known.characters[token], letters + known.letters[token]
            is_spaced = known.spacing[previous] & SPACE_AFTER and known.spacing[token] & SPACE_BEFORE
            if token == UNKNOWN:
                gain += UNKNOWN_GAIN
            elif previous != UNKNOWN and (is_spaced or token == END):
                gain += min(log_probs[i] - unigram[token], MAX_GAIN)
            if next_unseen < len(unseen_positions) and unseen_positions[next_unseen] == i:
                hashes[size] = unseen.hashes[next_unseen]
                characters += unseen.characters[next_unseen]
                letters += unseen.letters[next_unseen]
                next_unseen += 1
            size, previous = size + (token != END), token
        sums[0, record], sums[1, record] = size - first, gain
        sums[2, record], sums[3, record] = characters, letters


@kernel
def _count_repeated(
    hashes: Keys,
    sizes: NDArray[np.float64],
    longest_run: int,
    slots: NDArray[np.int32],
    keys: Keys,
    repeated: NDArray[np.float64],
) -> None:
    """For records of these `sizes`, count the tokens that lie in a copy of an earlier run.

    A run is a quarter of a short record. `slots` and `keys` are an empty hash table.
    """
    start = 0
    for record in range(len(sizes)):
        stop = start + int(sizes[record])
        run = max(1, min(longest_run, (stop - start) // 4))
        key, leaving, count, counted_to = np.uint64(0), np.uint64(1), 0, start - 1
        for i in range(start, stop):
            key = (key + hashes[i]) * GOLDEN  # A rolling hash of the last `run` tokens.
            if i < start + run:
                leaving *= GOLDEN
            if i >= start + run - 1:
                slot = find_slot(slots, keys, key, key >> np.uint64(32), start)
                if slots[slot] >= start:
                    count, counted_to = count + min(run, i - counted_to), i
                slots[slot], keys[i] = i, key
                key -= hashes[i - run + 1] * leaving
        repeated[record], start = count, stop
