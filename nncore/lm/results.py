"""What a language model returns. Logs are natural."""

import math
import sys
from dataclasses import dataclass
from typing import NamedTuple


def perplexity(log_prob: float, tokens: int) -> float:
    """exp(−log_prob / tokens), or NaN for no tokens."""
    if tokens == 0:
        return math.nan
    return math.exp(-log_prob / tokens) if -log_prob / tokens < math.log(sys.float_info.max) else math.inf


class Score(NamedTuple):
    """One record's score. It includes `</s>`, and the spelling of unseen words."""

    log_prob: float
    tokens: int
    oov: int
    """How many tokens are `<unk>` to the model."""

    @property
    def perplexity(self) -> float:
        return perplexity(self.log_prob, self.tokens)


class UnnormalisedScore(NamedTuple):
    """A `Score` made without the softmax's sum. It ranks text, but gives no perplexity."""

    log_prob: float
    tokens: int
    oov: int


class TokenScore(NamedTuple):
    token: str
    log_prob: float
    """For an unseen word, it includes the spelling."""
    oov: bool


class NextWord(NamedTuple):
    word: str
    probability: float


@dataclass(frozen=True)
class PerplexityReport:
    """How well a model predicts a corpus."""

    perplexity: float
    """The conventional figure, in which an unseen word costs P(`<unk>`)."""
    perplexity_excluding_oov: float
    perplexity_with_spelling: float
    """With the cost of spelling each unseen word. It can be compared between vocabularies."""
    tokens: int
    """Words, and one `</s>` for each line."""
    oov: int
