"""Moore and Lewis's score for selection: H_in-domain(record) − H_general(record), with four corrections.

- A model's cache is left out. It says how much a record repeats its words, and not what they are about.
- A word that either model does not know counts for at most `MAX_UNKNOWN_DIFFERENCE` nats either way. The cost
  of its spelling would outweigh the rest of a short record.
- Gibberish surprises a small model less than a large one, so the plain score favours it. A record that
  costs both models over `NOISE_COST` nats a byte, or that has no words, has an infinite difference.
- One word of the domain, repeated, would outscore real text. A record that the filter would call repetitive
  has an infinite difference too.
"""

import math
from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nncore.lm.filtering.measures import Measurer
from nncore.lm.filtering.tuning import MAX_UNKNOWN_DIFFERENCE, MIN_USUAL_SHARE, NOISE_COST, SIZE_ALLOWANCE
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import ScoredBlock
from nncore.text.vocabulary import UNKNOWN, utf8

TWO_BYTE_STARTS = bytes(range(0xC2, 0xE0))
"""In UTF-8. A model of subwords pays as little for a Greek letter as for a Latin one, so it is one byte.

A model of words spells unknown ones in bytes, and would then take real text for noise.
"""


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
        kinds = {in_domain.tokenizer.kind, general.tokenizer.kind}
        self._free_bytes = TWO_BYTE_STARTS if kinds & {"chars", "sentencepiece"} else b""
        vocabulary, held_out = in_domain.vocabulary, in_domain.calibration
        no_unigram = np.zeros(len(vocabulary), np.float32)  # Only the gain needs one.
        self._measure = Measurer(in_domain.tokenizer, vocabulary, no_unigram)
        usual_fresh_share = 1 if held_out is None else np.median(held_out.measures.fresh_share)
        self._least_fresh_share = MIN_USUAL_SHARE * usual_fresh_share

    def __call__(self, own: ScoredBlock, other: ScoredBlock) -> NDArray[np.float64]:
        own, other = (replace(each, class_log_probs=each.uncached_log_probs) for each in (own, other))
        differences = published_difference(own, other)
        if self._tokens_match:
            is_unknown = (own.sentences.tokens == UNKNOWN) | (other.sentences.tokens == UNKNOWN)
            of_tokens = np.where(is_unknown, other.token_log_probs - own.token_log_probs, 0)
            excess = of_tokens - of_tokens.clip(-MAX_UNKNOWN_DIFFERENCE, MAX_UNKNOWN_DIFFERENCE)
            differences -= np.add.reduceat(excess, own.bounds[:-1]) / np.maximum(own.tokens, 1)
        lines = (utf8(line.strip()).translate(None, self._free_bytes) for line in own.block.sentences)
        ends = np.cumsum([len(line) + 1 for line in lines])
        sizes = np.diff(ends[own.block.last_sentences], prepend=0)
        is_noise = np.maximum(own.log_probs, other.log_probs) < -NOISE_COST * sizes
        measures = self._measure(own)
        is_empty = np.isnan(measures.letter_share) & ~np.isnan(differences)
        differences[is_noise | is_empty | (measures.fresh_share < self._least_fresh_share)] = np.inf
        return differences
