"""Reads JSON Lines, a JSON array of objects, or Python's dicts, as if they were the rows of a table."""

import json
from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import cache, lru_cache
from itertools import chain
from types import NoneType
from typing import Any

from nncore.classify.data.columns import folded
from nncore.classify.data.examples import BLOCK_ROWS, Cells
from nncore.errors import InputError
from nncore.io.json_lines import parse_record
from nncore.io.lines import Lines

NAMING_ROWS = 200
"""A field must occur in this many first records to count as a column."""


def as_cells(records: Sequence[Mapping[Any, Any] | None], lines: Sequence[int]) -> Cells:
    """A column for each folded field name. A missing field is None, and a record of None has empty text."""
    rows: list[Mapping[str, Any]] = [
        defaultdict(str) if record is None else _by_folded_name(record) for record in records
    ]
    names = list(dict.fromkeys(chain(*rows[:NAMING_ROWS]))) or ["text"]
    return Cells(names, lines, cache(lambda name: [row[name] for row in rows]))


def json_cells(blocks: Iterator[Lines], source: str, keeps_blanks: bool) -> Iterator[Cells]:
    """With `keeps_blanks`, a blank line is an example too, so that each line of input has its answer."""
    for block in blocks:
        if block.first_number == 1 and "".join(block.texts).lstrip().startswith("["):
            yield from _array_cells(chain([block], blocks), source)
            return
        numbered = enumerate(block.texts, block.first_number)
        kept = {number: line for number, line in numbered if keeps_blanks or line.strip()}
        records = [
            parse_record(line, f"{source}, line {n}") if line.strip() else None for n, line in kept.items()
        ]
        if records:
            yield as_cells(records, list(kept))._replace(unit="line", before_pause=block.before_pause)


def _array_cells(blocks: Iterable[Lines], source: str) -> Iterator[Cells]:
    text = "\n".join(line for block in blocks for line in block.texts)
    try:
        records = json.loads(text)
    except (ValueError, RecursionError) as error:
        raise InputError(f"{source} is neither JSON Lines nor one JSON array of objects ({error})") from None
    if not all(isinstance(record, dict) for record in records):
        raise InputError(f"{source} holds a JSON array, but not one of objects")
    for start in range(0, len(records), BLOCK_ROWS):
        block = records[start : start + BLOCK_ROWS]
        yield as_cells(block, range(start + 1, start + len(block) + 1))


def _by_folded_name(record: Mapping[Any, Any]) -> Mapping[str, Any]:
    return defaultdict(NoneType, zip(_folded_names(*record), record.values(), strict=True))


@lru_cache(64)
def _folded_names(*names: Any) -> list[str]:
    return [folded(str(name)) for name in names]
