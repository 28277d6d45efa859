"""Counts records by perplexity and by the filter's verdict, for a plot."""

import numpy as np

from nncore.lm.filtering.calibration import Calibration
from nncore.lm.filtering.rules import KEPT, VERDICTS, FilterSettings, Resemblance
from nncore.lm.scoring import ScoredBlock
from nncore.text.array_types import Integers
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import Vocabulary

EDGES = np.logspace(0, 7, 141)
"""The last bin takes all higher perplexities too. Gibberish can reach 10²⁰, which would flatten the rest."""


class PerplexityHistogram:
    def __init__(self, tokenizer: Tokenizer, vocabulary: Vocabulary, calibration: Calibration | None) -> None:
        self.rule = Resemblance(tokenizer, vocabulary, calibration, FilterSettings()) if calibration else None
        """The default one. With none, every record counts as kept."""
        self.edges, self._counts = EDGES, np.zeros((len(VERDICTS), len(EDGES) - 1), np.int64)

    def add(self, scored: ScoredBlock) -> ScoredBlock:
        """Count a block's records, and hand it on."""
        verdicts = np.full(len(scored.block), KEPT) if self.rule is None else self.rule(scored)
        bins, is_read = EDGES[1:-1].searchsorted(scored.perplexities), scored.tokens > 0
        np.add.at(self._counts, (verdicts[is_read], bins[is_read]), 1)
        return scored

    def by_verdict(self) -> dict[str, Integers]:
        """The count in each bin, for the verdicts that occurred."""
        return {verdict: row for verdict, row in zip(VERDICTS, self._counts, strict=True) if row.any()}
