"""Prints scores as a table, or as new fields of JSON Lines records."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from dataclasses import dataclass
from typing import Any

import numpy as np

from nncore.cli import digits
from nncore.cli.output import printable
from nncore.errors import InputError
from nncore.lm.scoring import ScoredBlock
from nncore.lm.selection import Selected
from nncore.text.blocks import DEFAULT_FIELD
from nncore.text.records import parse_record

DECIMALS = 4

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def write_records(lines: Iterable[str]) -> None:
    """Print lines exactly, except on a terminal, which control characters could steer."""
    if sys.stdout.isatty():
        lines = ("\t".join(map(printable, line.split("\t"))) for line in lines)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def as_table(scored: ScoredBlock, with_perplexity: bool) -> str:
    """A line for each record: log_prob, tokens, oov and perplexity."""
    columns = [
        scored.log_probs,
        scored.tokens,
        scored.oov,
        *([scored.perplexities] if with_perplexity else []),
    ]
    decimals = (DECIMALS, 0, 0, DECIMALS)[: len(columns)]
    with np.errstate(over="ignore"):
        # Rounded here, so that both ways of printing agree. Adding 0 turns -0 into 0.
        table = np.stack(columns, axis=1).round(DECIMALS) + 0
    if digits.fits(table):
        return digits.tabulate(table, decimals)
    template = "\t".join(f"%.{count}f" for count in decimals) + "\n"
    return template * len(table) % tuple(table.ravel().tolist())


@dataclass(frozen=True)
class Annotator:
    """Adds fields to records. What a JSON Lines record had stays as it was written."""

    is_json_lines: bool
    prefix: str

    def with_scores(
        self, scored: ScoredBlock, records: list[int], per_token: bool, with_perplexity: bool = True
    ) -> Iterator[str]:
        block, totals = scored.block, list(scored.totals())
        for index in records:
            log_prob, tokens, oov = totals[index]
            added: dict[str, Any] = {"log_prob": _number(log_prob), "tokens": tokens, "oov": oov}
            if with_perplexity:
                added["perplexity"] = _number(float(scored.perplexities[index]))
            if per_token:
                added["per_token"] = [
                    {"token": token, "log_prob": _number(value), "oov": is_unknown}
                    for token, value, is_unknown in scored.token_scores(index)
                ]
            yield self._annotated(block.lines[index], block.fields[index] if block.fields else None, added)

    def with_difference(self, record: Selected) -> str:
        fields = parse_record(record.line, "") if self.is_json_lines else None
        return self._annotated(record.line, fields, {"difference": _number(record.difference)})

    def _annotated(self, line: str, fields: dict[str, Any] | None, added: dict[str, Any]) -> str:
        if self.prefix:
            added = {self.prefix + name: value for name, value in added.items()}
        if fields is None:
            return _to_json({DEFAULT_FIELD: line, **added})
        if taken := [name for name in added if name in fields]:
            raise InputError(f"a record already has a field {taken[0]!r}; name the new ones with --prefix")
        inside = line[line.index("{") : line.rindex("}")]
        return f"{inside}, {_to_json(added)[1:]}"


def _number(value: float) -> float | None:
    """JSON has no infinity."""
    return round(value, DECIMALS) if math.isfinite(value) else None
