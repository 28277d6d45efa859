"""Recognises and parses JSON Lines: one JSON object on each line."""

import json
import os
from pathlib import Path
from typing import Any

from nncore.errors import InputError
from nncore.io.lines import Text

SUFFIXES = {".jsonl", ".ndjson", ".json"}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst"}

_decode = json.JSONDecoder().raw_decode
"""`json.loads` takes twice as long over a short record."""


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
