"""Prints scores as a table, or as new fields of JSON Lines records."""

import json
import math
import sys
from collections.abc import Iterable, Iterator
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.cli.output import printable
from nncore.errors import InputError
from nncore.io.blocks import DEFAULT_FIELD
from nncore.io.json_lines import parse_record
from nncore.io.numerals import format_table
from nncore.lm.scoring import ScoredBlock
from nncore.lm.selection import Selected
from nncore.text.vocabulary import UNKNOWN

DECIMALS = 4
QUOTED_WORDS = 1 << 16

_to_json = json.JSONEncoder(ensure_ascii=False).encode


def write_records(lines: Iterable[str]) -> None:
    """Print lines exactly, except on a terminal, which control characters could steer."""
    if sys.stdout.isatty():
        lines = ("\t".join(map(printable, line.split("\t"))) for line in lines)
    sys.stdout.writelines(f"{line}\n" for line in lines)


def as_table(scored: ScoredBlock, with_perplexity: bool) -> str:
    """A line for each record: log_prob, tokens, oov and perplexity."""
    columns = scored.log_probs, scored.tokens, scored.oov, *([scored.perplexities] if with_perplexity else [])
    with np.errstate(over="ignore"):
        # Rounded here, so that a huge number in the block changes no other. Adding 0 turns -0 into 0.
        table = np.stack(columns, axis=1).round(DECIMALS) + 0
    return format_table(table, (DECIMALS, 0, 0, DECIMALS)[: len(columns)])


class Annotator:
    """Adds fields to records. What a JSON Lines record had stays as it was written.

    Values are written as JSON a column at a time, which is several times faster than a record at a time.
    """

    def __init__(self, is_json_lines: bool, prefix: str) -> None:
        self.is_json_lines, self._prefix = is_json_lines, prefix
        self._quoted = lru_cache(QUOTED_WORDS)(_to_json)

    def with_scores(
        self, scored: ScoredBlock, records: list[int], per_token: bool, with_perplexity: bool = True
    ) -> Iterator[str]:
        columns: dict[str, list[Any]] = {
            "log_prob": _numbers(scored.log_probs[records]),
            "tokens": scored.tokens[records].tolist(),
            "oov": scored.oov[records].tolist(),
        }
        if with_perplexity:
            columns["perplexity"] = _numbers(scored.perplexities[records])
        if per_token:
            details, bounds = self._token_details(scored), scored.bounds.tolist()
            columns["per_token"] = [f"[{', '.join(details[bounds[i] : bounds[i + 1]])}]" for i in records]
        block, (names, template) = scored.block, self._layout(columns)
        for index, *values in zip(records, *columns.values(), strict=True):
            fields = block.fields[index] if block.fields else None
            yield _annotated(block.lines[index], fields, names, template % tuple(values))

    def with_differences(self, records: Iterable[Selected]) -> Iterator[str]:
        names, template = self._layout(["difference"])
        for line, difference in records:
            fields = parse_record(line, "") if self.is_json_lines else None
            yield _annotated(line, fields, names, template % _number(difference))

    def _layout(self, columns: Iterable[str]) -> tuple[list[str], str]:
        """The new fields' names, and their JSON with a `%s` for each value."""
        names = [self._prefix + name for name in columns]
        return names, ", ".join(f"{_to_json(name).replace('%', '%%')}: %s" for name in names)

    def _token_details(self, scored: ScoredBlock) -> list[str]:
        is_unknown = (scored.sentences.tokens == UNKNOWN).tolist()
        columns = map(self._quoted, scored.words), _numbers(scored.token_log_probs), is_unknown
        return [
            f'{{"token": {token}, "log_prob": {log_prob}, "oov": {"true" if oov else "false"}}}'
            for token, log_prob, oov in zip(*columns, strict=True)
        ]


def _annotated(line: str, fields: dict[str, Any] | None, names: list[str], added: str) -> str:
    if fields is None:
        return f'{{"{DEFAULT_FIELD}": {_to_json(line)}, {added}}}'
    if not fields.keys().isdisjoint(names):
        taken = next(name for name in names if name in fields)
        raise InputError(f"a record already has a field {taken!r}; name the new ones with --prefix")
    return f"{line[line.index('{') : line.rindex('}')]}, {added}}}"


def _numbers(values: NDArray[np.float64]) -> list[str]:
    """Each value as JSON."""
    text = format_table(values[:, None], (DECIMALS,))
    return list(map(_number, values.tolist())) if "n" in text else text.split()  # As in inf and nan.


def _number(value: float) -> str:
    """JSON has no infinity."""
    return f"{value:.{DECIMALS}f}" if math.isfinite(value) else "null"
