"""A language model's scores, as new fields of records or as a table."""

from dataclasses import dataclass
from typing import Any

import numpy as np

from nncore.io.fields import Answer, Field, json_numbers, json_strings
from nncore.io.numerals import format_table
from nncore.lm.scoring import ScoredBlock
from nncore.text.vocabulary import UNKNOWN

DECIMALS = 4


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

    def values(self, scored: ScoredBlock, kept: Any) -> list[Any]:
        """A column for each of `fields`, of the records at the indices `kept`."""
        columns: list[Any] = [column[kept] for column in self._columns(scored)]
        return [*columns, _per_token(scored, kept)] if self.per_token else columns

    def answer(self, scored: ScoredBlock, as_table: bool = False) -> Answer:
        """Every record with its scores. With `as_table`, plain lines are printed as their scores alone."""
        batch = scored.block.batch
        table = self._table(scored) if as_table and batch.is_plain else None
        return Answer(batch, None, self.values(scored, np.flatnonzero(scored.tokens)), table)

    def _columns(self, scored: ScoredBlock) -> list[Any]:
        return [scored.log_probs, scored.tokens, scored.oov, *[scored.perplexities] * self.with_perplexity]

    def _table(self, scored: ScoredBlock) -> str:
        table = np.stack(self._columns(scored), axis=1)
        return format_table(table, (DECIMALS, 0, 0, DECIMALS)[: table.shape[1]])


def _per_token(scored: ScoredBlock, kept: Any) -> list[str]:
    is_unknown, bounds = (scored.sentences.tokens == UNKNOWN).tolist(), scored.bounds.tolist()
    columns = json_strings(scored.words), json_numbers(scored.token_log_probs, DECIMALS), is_unknown
    details = [
        f'{{"token": {token}, "log_prob": {log_prob}, "oov": {"true" if oov else "false"}}}'
        for token, log_prob, oov in zip(*columns, strict=True)
    ]
    return [f"[{', '.join(details[bounds[index] : bounds[index + 1]])}]" for index in kept]
