"""Decides a file's format: by a telling name, or else by its first bytes."""

import csv
import json
import re
from collections.abc import Collection, Iterable
from pathlib import PurePath
from typing import Literal, TypeAlias

from nncore.errors import InputError
from nncore.io.cells import LABEL_PREFIX
from nncore.io.names import TEXT, folded

Format: TypeAlias = Literal["auto", "lines", "text", "jsonl", "json", "csv", "tsv", "parquet"]
"""`text` is another name for `lines`."""

SUFFIXES = {
    ".jsonl": "jsonl",
    ".ndjson": "jsonl",
    ".json": "json",
    ".csv": "csv",
    ".tsv": "tsv",
    ".tab": "tsv",
    ".parquet": "parquet",
    ".pq": "parquet",
}
COMPRESSED_SUFFIXES = {".gz", ".bz2", ".xz", ".zst"}

PARQUET_START = b"PAR1\x15"
SPREADSHEET = "a spreadsheet; save it as CSV in UTF-8 first"
ARROW = "an Arrow file; save it as Parquet, or pass the table in Python"
FOREIGN_SUFFIXES = {
    **dict.fromkeys((".xlsx", ".xlsm", ".xls", ".ods"), SPREADSHEET),
    **dict.fromkeys((".feather", ".arrow"), ARROW),
}
FOREIGN_STARTS = {
    rb"PK\x03\x04.*(\[Content_Types\]|_rels/|docProps/|xl/|opendocument\.spreadsheet)": SPREADSHEET,
    rb"\xd0\xcf\x11\xe0": SPREADSHEET,
    rb"ARROW1\0|FEA1\0|\xff\xff\xff\xff": ARROW,
    rb"SQLite format 3\0": "an SQLite database; export a table as CSV first",
    rb"%PDF-\d": "a PDF file; extract its text first",
}
START_BYTES = 128

DELIMITERS = ",;\t|"
TITLE_LINES = 30
"""How far down a table's header may stand."""
SAMPLE_LINES, SAMPLE_CHARACTERS = 60, 1 << 16
NAME_WORDS = 4
"""A cell of more words is taken for text, and not for a column's name."""
FEWEST_ROWS = 3
"""Fewer lines may well have the same number of commas by chance."""

OBJECT_START = re.compile(r'\{\s*["}]')
JSON_LINE = re.compile(r'\s*(\[?\{\s*)?"[^"]*":(\s*["\d\[{]| (true|false|null))')
ARRAY_START = re.compile(r'\[\s*(\{\s*["}]|"(?:[^"\\\n]|\\.)*+"\s*(,\s*"|\]\s*\Z))')


def suffix_of(path: PurePath) -> str:
    """The suffix before any that says how the file is compressed.

    >>> suffix_of(PurePath("web.JSONL.gz")), suffix_of(PurePath("web.json.txt"))
    ('.jsonl', '.txt')
    """
    name = PurePath(path.name.lower())
    return (PurePath(name.stem) if name.suffix in COMPRESSED_SUFFIXES else name).suffix


def refuse_foreign(name: str, suffix: str, start: bytes) -> None:
    """Raise if a file is of a known kind that holds no records which can be read."""
    kinds = (kind for pattern, kind in FOREIGN_STARTS.items() if re.match(pattern, start, re.DOTALL))
    if kind := next(kinds, FOREIGN_SUFFIXES.get(suffix)):
        raise InputError(f"{name} is {kind}")


def text_format(top: str, name: str, claimed: str | None, header_names: Collection[str] | None) -> str:
    """The format of a text that begins with `top`, and whose name or options have `claimed` one, or none.

    A table is recognised by a header with one of the folded `header_names`. With None, none is looked for.

    >>> tops = '\\n{"a": 1}\\n', "id,text\\n1,a\\n", "Yes, text\\n"
    >>> [text_format(top, "-", None, {"text"}) for top in tops]
    ['jsonl', 'csv', 'lines']
    """
    top = top.replace("\ufeff", "").lstrip("\r\n ")
    lines, found = _first_lines(top), None
    if claimed in ("json", "jsonl"):
        return _kind_of_json(top, lines, claimed)
    if ARRAY_START.match(top) or OBJECT_START.match(top):
        found = _kind_of_json(top, lines, "jsonl")
    elif _is_mostly_json(lines):
        raise _doubt(name, "is mostly JSON, but does not begin as JSON does", "jsonl")
    if claimed is not None and found is not None:
        raise InputError(f"{name} begins as JSON does; give --format {found}, or else --format {claimed}")
    if claimed or found or header_names is None or not lines or LABEL_PREFIX in lines[0]:
        return claimed or found or "lines"
    return _table_format(lines, name, header_names)


def _first_lines(top: str) -> list[str]:
    """A few that are not empty. One that may have been cut is left out, unless it is the first."""
    lines = top[:SAMPLE_CHARACTERS].replace("\r", "\n").split("\n", 2 * SAMPLE_LINES)
    if len(lines) > 2 * SAMPLE_LINES or (len(lines) > 1 and len(top) > SAMPLE_CHARACTERS):
        del lines[-1]
    return list(filter(None, lines))[:SAMPLE_LINES]


def _is_mostly_json(lines: list[str]) -> bool:
    worded = [line for line in lines if line.strip("[]{}, ")]
    return bool(worded) and 2 * sum(bool(JSON_LINE.match(line)) for line in worded) >= len(worded)


def _kind_of_json(top: str, lines: list[str], claimed: str) -> str:
    """`json` for a document, and `jsonl` if each line stands alone."""
    if len(lines) > 1:
        spans_lines = top[0] == "[" or (OBJECT_START.match(top) and not OBJECT_START.match(lines[1]))
        return "json" if spans_lines and not _parses(lines[0]) else "jsonl"
    # One line that is said to be a document may wrap its records in an object.
    is_whole = len(top) <= SAMPLE_CHARACTERS or "\n" not in top.rstrip()
    return "json" if top.startswith("[") or (claimed == "json" and is_whole) else "jsonl"


def _table_format(lines: list[str], name: str, header_names: Collection[str]) -> str:
    if (first := folded(lines[0].strip('"'))) in header_names and len(lines) > 1:
        if first == TEXT and all(len(row) == 1 for row in _rows(lines, ",")):
            return "csv"
        raise _doubt(name, f"begins with {lines[0]!r}, which may be the header of one column", "csv")
    doubt = None
    for delimiter in DELIMITERS:
        form = "tsv" if delimiter == "\t" else "csv"
        for start, line in enumerate(lines[:TITLE_LINES]):
            if delimiter not in line or not _may_be_header(cells := line.split(delimiter)):
                continue
            known = sum(folded(cell.strip(' "')) in header_names for cell in cells)
            is_spaced = f"{delimiter} " in line  # As prose is.
            if known and start == 0 and not is_spaced:
                return form
            if known > 1:
                rows = _rows(lines[start:], delimiter)
                if 2 * sum(len(row) == len(rows[0]) for row in rows) > len(rows):
                    return form
                doubt = form if start == 0 else doubt
        if delimiter in lines[0] and _are_rows(_rows(lines, delimiter), delimiter):
            doubt = form
    if doubt is not None:
        raise _doubt(name, "looks like a table", doubt)
    return "lines"


def _may_be_header(cells: list[str]) -> bool:
    return all(len(cell.split()) <= NAME_WORDS for cell in cells)


def _are_rows(rows: list[list[str]], delimiter: str) -> bool:
    """Whether all have the same number of cells, which neither indenting nor punctuation explains."""
    rows = rows[:-1] if len(rows) > SAMPLE_LINES // 2 else rows  # The last may have been cut.
    if len(rows) < FEWEST_ROWS or len(set(map(len, rows))) > 1:
        return False
    filled = [[cell for cell in row if cell] for row in rows]
    tight = sum(len(row) > 1 and (delimiter == "\t" or not row[1].startswith(" ")) for row in filled)
    return 2 * tight > len(rows)


def _rows(lines: Iterable[str], delimiter: str) -> list[list[str]]:
    if delimiter == "\t":  # Its quotes are as often plain text.
        return [line.split("\t") for line in lines]
    return list(csv.reader(lines, delimiter=delimiter))


def _parses(line: str) -> bool:
    try:
        json.loads(line)
    except (ValueError, RecursionError):
        return False
    return True


def _doubt(name: str, sign: str, form: str) -> InputError:
    return InputError(f"{name} {sign}; give --format {form}, or --format lines to read each line as a text")
