"""How held-out records score under a model, which the model keeps so that `filter` needs no bound."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.io.model_file import Contents, section
from nncore.lm.filtering.measures import Measurer, Measures
from nncore.lm.filtering.tuning import COMMON_COUNT
from nncore.lm.scoring import ScoredBlock
from nncore.text.array_types import Integers
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import UNKNOWN

MAX_RECORDS = 5000
MAX_CHARACTERS = 1_000_000
"""About how much of a validation text is read."""
PERCENTILES = (5, 25, 50, 75, 95)


@dataclass(frozen=True)
class Calibration:
    unigram: NDArray[np.float32]
    """(words,) the log of each word's frequency."""
    records: NDArray[np.float32]
    """(5, records) the `Measures` of an even sample of the held-out records that are not empty."""

    @classmethod
    def of(
        cls, blocks: Sequence[ScoredBlock], tokenizer: Tokenizer, unigram: NDArray[np.float32]
    ) -> Self | None:
        """None if no record has a word."""
        if not blocks:
            return None
        records = np.hstack(list(map(Measurer(tokenizer, blocks[0].vocabulary, unigram), blocks)))
        records = records[:, np.isfinite(records).all(0)]
        if not records.size:
            return None
        return cls(unigram, records[:, :: records.shape[1] // (MAX_RECORDS + 1) + 1].astype(np.float32))

    @property
    def measures(self) -> Measures:
        return Measures(*self.records.astype(np.float64))

    def describe(self) -> dict[str, Any]:
        """The number of records, and percentiles of the perplexities that `score` and `filter` see."""
        perplexities = np.exp(np.percentile(self.measures.cross_entropy, PERCENTILES)).tolist()
        by_percentile = {f"{p}%": value for p, value in zip(PERCENTILES, perplexities, strict=True)}
        return {"records": self.records.shape[1], "perplexity": by_percentile}

    def added_to(self, contents: Contents) -> Contents:
        header = contents.header | {"held_out_records": self.records.shape[1]}
        return Contents(contents.kind, header, contents.arrays | section("calibration", vars(self)))

    @classmethod
    def from_contents(cls, contents: Contents, words: int) -> Self | None:
        if "held_out_records" not in contents.header:
            return None
        found = cls(**contents.section("calibration"))
        shapes = (words,), (len(Measures._fields), contents.header["held_out_records"])
        for array, shape in zip((found.unigram, found.records), shapes, strict=True):
            if array.shape != shape or array.dtype != np.float32 or not array.size:
                raise ValueError("the scores of the held-out records have the wrong shape")
        return found


def unigram_of(counts: Integers) -> NDArray[np.float32]:
    """From how often each word occurs in the training text."""
    return np.asarray(np.log((counts + 0.5) / (counts + 0.5).sum()), np.float32)


def estimated_unigram(blocks: Sequence[ScoredBlock], prior: NDArray[np.floating]) -> NDArray[np.float32]:
    """For when the training text is not at hand. `prior` is the model's log probabilities with no context.

    A word that is common in the held-out `blocks` has its frequency there, and the others share the rest as
    the prior does. The prior alone would not do: Kneser-Ney's is far flatter than text.
    """
    counts = sum(
        (np.bincount(one.sentences.tokens, minlength=len(prior)) for one in blocks), np.zeros(len(prior))
    )
    is_rare = counts < COMMON_COUNT
    is_rare[UNKNOWN], counts[UNKNOWN] = False, counts[UNKNOWN] + 1
    log_counts, rest = np.log(np.maximum(counts, 1)), counts[is_rare].sum() + 1
    log_counts[is_rare] = prior[is_rare] - np.logaddexp.reduce(prior[is_rare]) + np.log(rest)
    return np.asarray(log_counts - np.log(counts.sum() + 1), np.float32)
