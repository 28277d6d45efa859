"""Turns lines into one array of word numbers, in which `</s>` ends each sentence."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from itertools import count

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError
from nncore.text.reading import Text, name_of, read_blocks
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary

MAX_HELD_OUT_TOKENS = 50_000
MIN_HELD_OUT_SENTENCES = 5


@dataclass(frozen=True)
class Sentences:
    """Some lines, ready to be scored."""

    tokens: NDArray[np.int64]
    words: Sequence[str]
    """The text of each token."""

    @property
    def ends(self) -> NDArray[np.intp]:
        """The position of each sentence's `</s>`."""
        return np.flatnonzero(self.tokens == END)

    def unseen(self) -> tuple[list[int], list[str]]:
        """The position and text of each word that is not in the vocabulary. A literal `<unk>` is not one."""
        positions = [i for i in np.flatnonzero(self.tokens == UNKNOWN).tolist() if self.words[i] != "<unk>"]
        return positions, [self.words[i] for i in positions]


def encode(lines: Iterable[str], tokenizer: Tokenizer, vocabulary: Vocabulary) -> Sentences:
    words = _words(lines, tokenizer)
    return Sentences(vocabulary.numbers(words), words)


@dataclass(frozen=True)
class Corpus:
    """Training text, with the vocabulary that it gave."""

    vocabulary: Vocabulary
    tokens: NDArray[np.int64]
    counts: NDArray[np.int64]
    """How often each word of the vocabulary occurs in `tokens`."""
    held_out: NDArray[np.int64] | None
    """Sentences kept for validation. They are not in `tokens`, and add no word to the vocabulary."""
    seen_words: list[str]
    """Every distinct word of the training text, also those too rare for the vocabulary."""


def read_corpus(
    text: Text,
    tokenizer: Tokenizer,
    *,
    encoding: str = "utf-8",
    min_count: int = 1,
    max_vocabulary: int | None = None,
    holdout: float = 0.0,
    seed: int = 0,
) -> Corpus:
    """Read `text` once, hold out about a share `holdout` of its lines, and number its words by frequency."""
    first_seen: defaultdict[str, int] = defaultdict(count(len(SPECIAL_WORDS)).__next__)
    first_seen.update(zip(SPECIAL_WORDS, count(), strict=False))
    blocks = []
    for lines in read_blocks(text, encoding):
        words = _words(lines, tokenizer)
        blocks.append(np.fromiter(map(first_seen.__getitem__, words), np.int32, len(words)))
    if len(first_seen) == len(SPECIAL_WORDS):
        raise InputError(f"{name_of(text)} has no words to train on")
    tokens, held_out = _hold_out(np.concatenate(blocks), holdout, seed)
    del blocks

    spellings, counts = list(first_seen), np.bincount(tokens, minlength=len(first_seen))
    # Ties go by spelling, so that the vocabulary does not depend on the order of the lines.
    seen = sorted(np.flatnonzero(counts[2:]) + 2, key=lambda word: (-counts[word], spellings[word]))
    kept = [word for word in seen if counts[word] >= min_count][: max_vocabulary and max_vocabulary - 2]
    if not kept:
        raise InputError(f"no word occurs {min_count} times in {name_of(text)}; lower min_count")
    vocabulary = Vocabulary(spellings[word] for word in kept)
    renumbered = vocabulary.numbers(spellings)
    return Corpus(
        vocabulary,
        renumbered[tokens],
        np.bincount(renumbered, counts, len(vocabulary)).astype(np.int64),
        None if held_out is None else renumbered[held_out],
        [spellings[word] for word in seen],
    )


def _words(lines: Iterable[str], tokenizer: Tokenizer) -> list[str]:
    words: list[str] = []
    for line in lines:
        words += tokenizer.split(line)
        words.append("</s>")
    return words


def _hold_out(
    tokens: NDArray[np.int32], share: float, seed: int
) -> tuple[NDArray[np.int32], NDArray[np.int32] | None]:
    """Split off random sentences, unless that would give too few to judge by."""
    lengths = np.diff(np.flatnonzero(tokens == END), prepend=-1)
    wanted = int(len(lengths) * min(share, MAX_HELD_OUT_TOKENS / len(tokens)))
    if wanted < MIN_HELD_OUT_SENTENCES:
        return tokens, None
    chosen = np.zeros(len(lengths), bool)
    chosen[np.random.default_rng(seed).choice(len(lengths), wanted, replace=False)] = True
    is_held_out = np.repeat(chosen, lengths)
    return tokens[~is_held_out], tokens[is_held_out]
