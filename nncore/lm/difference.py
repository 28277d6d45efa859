"""Moore and Lewis's score for selection: H_in-domain(record) − H_general(record), with two corrections.

- A word that either model does not know counts for at most `MAX_UNKNOWN_DIFFERENCE` nats either way. The cost
  of its spelling would outweigh the rest of a short record.
- Gibberish surprises a small model less than a large one, so the plain score favours it. A record that
  costs both models over `NOISE_COST` nats a byte, or that has no words, has an infinite difference.
"""

import math

import numpy as np
from numpy.typing import NDArray

from nncore.lm.filtering.tuning import MAX_UNKNOWN_DIFFERENCE, NOISE_COST, SIZE_ALLOWANCE
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import ScoredBlock
from nncore.text.vocabulary import SPECIAL_WORDS, UNKNOWN, utf8


def published_difference(own: ScoredBlock, other: ScoredBlock) -> NDArray[np.float64]:
    """(records,) in nats for each of the in-domain model's tokens. It is NaN for a skipped record."""
    return (other.log_probs - own.log_probs) / np.maximum(own.tokens, 1)


def size_allowance(in_domain: LanguageModel, general: LanguageModel) -> float:
    """The default bound on the difference. It is above 0 if the general model leads by having more text."""
    if not 0 < in_domain.training_tokens < general.training_tokens:
        return 0
    return SIZE_ALLOWANCE * (
        1 / math.sqrt(in_domain.training_tokens) - 1 / math.sqrt(general.training_tokens)
    )


class Difference:
    """`published_difference`, corrected."""

    def __init__(self, in_domain: LanguageModel, general: LanguageModel) -> None:
        self._tokens_match = in_domain.tokenizer == general.tokenizer

    def __call__(self, own: ScoredBlock, other: ScoredBlock) -> NDArray[np.float64]:
        differences = published_difference(own, other)
        if self._tokens_match:
            is_unknown = (own.sentences.tokens == UNKNOWN) | (other.sentences.tokens == UNKNOWN)
            of_tokens = np.where(is_unknown, other.token_log_probs - own.token_log_probs, 0)
            excess = of_tokens - of_tokens.clip(-MAX_UNKNOWN_DIFFERENCE, MAX_UNKNOWN_DIFFERENCE)
            differences -= np.add.reduceat(excess, own.bounds[:-1]) / np.maximum(own.tokens, 1)
        ends = np.cumsum([len(utf8(line.strip())) + 1 for line in own.block.sentences])
        sizes = np.diff(ends[own.block.last_sentences], prepend=0)
        is_noise = np.maximum(own.log_probs, other.log_probs) < -NOISE_COST * sizes
        is_word = own.sentences.tokens >= len(SPECIAL_WORDS)
        is_word[own.sentences.unseen_positions] = True  # This leaves out only `</s>` and a literal `<unk>`.
        is_empty = ~np.logical_or.reduceat(is_word, own.bounds[:-1]) & ~np.isnan(differences)
        differences[is_noise | is_empty] = np.inf
        return differences
