"""Adds up the scores of a corpus."""

from collections.abc import Iterable

import numpy as np

from nncore.errors import InputError
from nncore.lm.results import PerplexityReport, perplexity
from nncore.lm.scoring import ScoredBlock
from nncore.text.vocabulary import UNKNOWN


def perplexity_report(blocks: Iterable[ScoredBlock], name: str) -> PerplexityReport:
    total = of_unknown = of_spelling = 0.0
    tokens = oov = 0
    for scored in blocks:
        log_probs = scored.class_log_probs.astype(np.float64)
        log_probs[scored.bounds[scored.block.skipped]] = 0
        total += float(log_probs.sum())
        of_unknown += float(log_probs[scored.sentences.tokens == UNKNOWN].sum())
        of_spelling += float(scored.spelling_log_probs.sum())
        tokens, oov = tokens + int(scored.tokens.sum()), oov + int(scored.oov.sum())
    if tokens == 0:
        raise InputError(f"{name} has no lines to evaluate")
    return PerplexityReport(
        perplexity(total, tokens),
        perplexity(total - of_unknown, tokens - oov),
        perplexity(total + of_spelling, tokens),
        tokens,
        oov,
    )
