"""A language model's scores, as new fields of records or as a table."""

from dataclasses import dataclass
from itertools import accumulate, compress, pairwise
from typing import Any

import numpy as np

from nncore.io.fields import Answer, Field, json_numbers, json_strings
from nncore.io.numerals import format_table
from nncore.lm.scoring import ScoredBlock
from nncore.text.vocabulary import UNKNOWN

DECIMALS = 4
MAX_DETAILED_TOKENS = 1_000_000
"""A record's per-token scores are held in memory as text, at some hundred bytes a token."""


@dataclass(frozen=True)
class ScoreFields:
    """Which scores are added, and what comes before their names."""

    prefix: str = ""
    per_token: bool = False
    with_perplexity: bool = True

    @property
    def fields(self) -> list[Field]:
        kinds: dict[str, Any] = {"log_prob": float, "tokens": int, "oov": int}
        kinds |= {"perplexity": float} if self.with_perplexity else {}
        kinds |= {"per_token": "json"} if self.per_token else {}
        return [Field(self.prefix + name, kind, DECIMALS) for name, kind in kinds.items()]

    def screen(self, scored: ScoredBlock) -> ScoredBlock:
        """Refuse or skip the records that are too long for per-token scores. Do so before choosing any."""
        for index in np.flatnonzero(scored.tokens > MAX_DETAILED_TOKENS).tolist() if self.per_token else ():
            scored.block.batch.reject(
                index,
                f"has {scored.tokens[index]:,} tokens, and per-token scores are given for at most "
                f"{MAX_DETAILED_TOKENS:,} in a record; split it",
            )
            scored.log_probs[index], scored.tokens[index] = np.nan, 0
        return scored

    def values(self, scored: ScoredBlock, kept: Any) -> list[Any]:
        """A column for each of `fields`, of the records at the indices `kept`."""
        columns: list[Any] = [column[kept] for column in self._columns(scored)]
        return [*columns, _per_token(scored, kept)] if self.per_token else columns

    def answer(self, scored: ScoredBlock, as_table: bool = False) -> Answer:
        """Every record with its scores. With `as_table`, plain lines are printed as their scores alone."""
        batch = self.screen(scored).block.batch
        table = self._table(scored) if as_table and batch.is_plain else None
        return Answer(batch, None, self.values(scored, np.flatnonzero(scored.tokens)), table)

    def _columns(self, scored: ScoredBlock) -> list[Any]:
        return [scored.log_probs, scored.tokens, scored.oov, *[scored.perplexities] * self.with_perplexity]

    def _table(self, scored: ScoredBlock) -> str:
        table = np.stack(self._columns(scored), axis=1)
        return format_table(table, (DECIMALS, 0, 0, DECIMALS)[: table.shape[1]])


def _per_token(scored: ScoredBlock, kept: Any) -> list[str]:
    lengths = np.diff(scored.bounds)
    is_kept = np.zeros(len(lengths), np.bool_)
    is_kept[kept] = True
    wanted = is_kept.repeat(lengths)
    columns = (
        json_strings(compress(scored.words, wanted.tolist())),
        json_numbers(scored.token_log_probs[wanted], DECIMALS),
        (scored.sentences.tokens[wanted] == UNKNOWN).tolist(),
    )
    details = [
        f'{{"token": {token}, "log_prob": {log_prob}, "oov": {"true" if oov else "false"}}}'
        for token, log_prob, oov in zip(*columns, strict=True)
    ]
    bounds = accumulate(lengths[kept].tolist(), initial=0)
    return [f"[{', '.join(details[start:stop])}]" for start, stop in pairwise(bounds)]
