"""Measures text in characters, which do not depend on how it is split into tokens."""

from collections import defaultdict
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.lm.generation import GenerationSettings, draw
from nncore.lm.model import LanguageModel
from nncore.text.sentences import Sentences
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, UNKNOWN, Vocabulary, from_utf8

SAMPLED_TOKENS = 500


def splits_words(tokenizer: Tokenizer) -> bool:
    """Whether tokens are parts of words. Spaces are then in the tokens, and nearly any text is known."""
    return tokenizer.kind in ("chars", "sentencepiece")


def token_lengths(tokenizer: Tokenizer, vocabulary: Vocabulary) -> NDArray[np.int64]:
    """How many characters each token stands for, a word's space included. `<unk>` has none.

    >>> token_lengths(Tokenizer(), Vocabulary(["a", "cat"])).tolist()
    [0, 1, 2, 4]
    """
    lengths = np.fromiter(map(len, vocabulary), np.int64) + (not splits_words(tokenizer))
    lengths[[UNKNOWN, END]] = 0, 1
    return lengths


def unseen_lengths(sentences: Sentences) -> NDArray[np.intp]:
    """How many characters each unseen token has."""
    return np.fromiter(map(len, from_utf8(sentences.unseen_text).split()), np.intp)


class Entropies(NamedTuple):
    """The entropy per character of the text that a model generates, in nats."""

    unigram: float
    """Under the characters' frequencies alone."""
    conditional: float
    """Under the model."""


def entropies(model: LanguageModel) -> Entropies:
    """Estimate both from the next-token distributions in a seeded sample of generated text.

    Its distribution with no context would not do: Kneser-Ney's is far flatter than the text.
    """
    generator, frequencies, cost = np.random.default_rng(0), np.zeros(len(model.vocabulary)), 0.0
    prefix: list[int] = []
    for _ in range(SAMPLED_TOKENS):
        probabilities = np.exp(model.next_log_probs(np.array(prefix, np.int64)))
        frequencies += probabilities
        cost += _entropy(probabilities)
        token = draw(probabilities, GenerationSettings(), generator.random())
        prefix = [] if token == END else [*prefix, token]
    totals: dict[str, float] = defaultdict(float)
    texts = ["", "\n", *model.vocabulary.words[len(SPECIAL_WORDS) :]]
    for text, frequency in zip(texts, frequencies.tolist(), strict=True):
        for character in text:
            totals[character] += frequency
    counts = np.array(list(totals.values()))
    return Entropies(_entropy(counts / counts.sum()), cost / float(counts.sum()))


def _entropy(probabilities: NDArray[np.floating]) -> float:
    possible = probabilities[probabilities > 0]
    return -float((possible * np.log(possible)).sum())
