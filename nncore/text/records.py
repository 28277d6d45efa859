"""Reads JSON Lines: one JSON object on each line."""

import json
import os
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

from nncore.errors import InputError
from nncore.text.reading import OnError, Text, name_of, read_numbered, report

SUFFIXES = {".jsonl", ".ndjson", ".json"}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst"}

_decode = json.JSONDecoder().raw_decode
"""`json.loads` takes twice as long over a short record."""


class Record(NamedTuple):
    line_number: int
    line: str
    fields: dict[str, Any]


def is_json_lines(text: Text) -> bool:
    """Whether this is a path whose name says JSON Lines.

    >>> is_json_lines(Path("web.JSONL.gz")), is_json_lines(Path("web.json.txt"))
    (True, False)
    """
    if not isinstance(text, os.PathLike):
        return False
    name = Path(Path(text).name.lower())
    return (Path(name.stem) if name.suffix in COMPRESSED_SUFFIXES else name).suffix in SUFFIXES


def parse_record(line: str, place: str) -> dict[str, Any]:
    """The fields of one line. `place` names the file and the line, for messages."""
    try:
        text = line.strip().removeprefix("\ufeff").lstrip()  # Joined files keep their byte-order marks.
        fields, end = _decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        raise InputError(f"{place} is not one whole JSON object ({cause})") from None
    if not isinstance(fields, dict):
        raise InputError(f"{place} holds JSON, but not an object")
    return fields


def read_json_lines(text: Text, encoding: str = "utf-8", on_error: OnError = None) -> Iterator[Record]:
    """The records of a file. A blank line is not a record."""
    name = name_of(text)
    for lines in read_numbered(text, encoding, on_error):
        for number, line in enumerate(lines.texts, lines.first_number):
            if line.strip():
                try:
                    yield Record(number, line, parse_record(line, f"{name}, line {number}"))
                except InputError as error:
                    report(error, on_error)
