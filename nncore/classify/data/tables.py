"""Reads CSV and TSV files as rows of cells under a header."""

import csv
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from nncore.classify.data.columns import folded
from nncore.classify.data.examples import Cells, block_rows
from nncore.classify.data.settings import THE_REST, DataSettings
from nncore.errors import InputError
from nncore.io.cells import is_number
from nncore.io.lines import MAX_LINE_CHARACTERS, Text, name_of, read_lines

DELIMITERS = ",;\t|"
TITLE_LINES = 30
"""How far down the header may stand."""
SNIFFED_CHARACTERS = 2_000

Dialect: TypeAlias = dict[str, Any]
"""The options of `csv.reader`."""
Row: TypeAlias = tuple[int, list[str]]
"""The line where it starts, and its cells."""


def read_table(text: Text, settings: DataSettings, expected: Collection[str]) -> tuple[int, Iterator[Cells]]:
    """The table's first line, and its rows that are not blank. `expected` has likely names, folded."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines, name = read_lines(text, settings.encoding), name_of(text)
    top = list(islice(lines, TITLE_LINES))
    if settings.column_names:
        header, dialect = _given_header(top, settings)
        number, rows = 1, _rows(chain(top, lines), 1, dialect, name)
    else:
        start, dialect = _header_place(top, settings, expected, name)
        rows = _rows(chain(top[start:], lines), start + 1, dialect, name)
        number, header = next(rows, (0, []))
    if not any(map(str.strip, header)):
        raise InputError(f"{name} has no header")
    checks_quotes = settings.quotes is None and dialect["delimiter"] == "\t"
    return number, _blocks(_body(rows, header, name, checks_quotes), [cell.strip() for cell in header])


def _header_place(
    top: list[str], settings: DataSettings, expected: Collection[str], name: str
) -> tuple[int, Dialect]:
    """The header is the first line with the most of the `expected` names.

    Unless it has two of them, the lines above it must be narrower, as a title is: else they might be data.
    """
    dialects = {
        index: _dialect(settings.delimiter or _delimiter_of(line, settings), settings)
        for index, line in enumerate(top)
        if line.strip(f'{DELIMITERS}" ')
    }
    if not dialects:
        raise InputError(f"{name} has no header in its first {TITLE_LINES} lines")

    def filled(line: str, dialect: Dialect) -> list[str]:
        return list(filter(str.strip, next(csv.reader([line.replace("\r", " ")], **dialect), [])))

    def score(index: int) -> tuple[bool, int, bool]:
        names = filled(top[index], dialects[index])
        known = len(set(map(folded, names)).intersection(expected))
        is_possible = known > 1 or all(
            len(filled(line, dialects[index])) < len(names) for line in top[:index]
        )
        return is_possible, known, len(names) > 1

    start = max(dialects, key=score)
    return start, dialects[start]


def _given_header(top: list[str], settings: DataSettings) -> tuple[list[str], Dialect]:
    """The names for a table that has none, and the dialect in which most of its first rows fit them."""
    names = list(settings.column_names)

    def widths(dialect: Dialect) -> list[int]:
        return [len(row) for row in csv.reader((line.replace("\r", " ") for line in top), **dialect) if row]

    def score(dialect: Dialect) -> tuple[int, int]:
        """How many rows are as wide as the names, and how many split as the first does."""
        found = widths(dialect)
        return 0 if THE_REST in names else found.count(len(names)), found.count(max([2, *found[:1]]))

    # A comma comes last, since it may be a decimal mark.
    dialect = max((_dialect(mark, settings) for mark in settings.delimiter or "\t;|,"), key=score)
    if THE_REST in names:
        place, count = names.index(THE_REST), next(iter(widths(dialect)), 1) - len(names) + 1
        names[place : place + 1] = map(str, range(1, count + 1))
    return names, dialect


def _delimiter_of(header: str, settings: DataSettings) -> str:
    try:
        return csv.Sniffer().sniff(header[:SNIFFED_CHARACTERS], DELIMITERS).delimiter
    except csv.Error:  # There is one column.
        return "\t" if settings.format == "tsv" else ","


def _dialect(delimiter: str, settings: DataSettings) -> Dialect:
    quoting = csv.QUOTE_NONE if settings.quotes is False else csv.QUOTE_MINIMAL
    return {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": delimiter != " "}


def _rows(lines: Iterable[str], first_number: int, dialect: Dialect, name: str) -> Iterator[Row]:
    reader = csv.reader((line.replace("\r", " ") + "\n" for line in lines), strict=True, **dialect)
    number = first_number
    try:
        for cells in reader:
            if cells:
                yield number, cells
            number = first_number + reader.line_num
    except csv.Error as error:
        raise InputError(
            f"{name}, line {number}: a quoted cell does not end as it should ({error}); "
            "if quotes are ordinary text in this file, give --no-quotes"
        ) from None


def _body(rows: Iterator[Row], header: list[str], name: str, checks_quotes: bool) -> Iterator[Row]:
    width = max(index for index, cell in enumerate(header, 1) if cell.strip())
    may_repeat = width > 1 and not all(map(is_number, header))  # Any other header may equal a true row.
    for row in rows:
        number, cells = row
        # In a table of one column, "" is how an empty text is written.
        if width > 1 and not cells[0].strip() and not any(map(str.strip, cells)):
            continue
        if checks_quotes and _is_several_rows(cells):
            raise InputError(
                f"{name}, line {number}: a quoted cell runs over lines that look like rows themselves; "
                "give --no-quotes if quotes are ordinary text in this file, or else --quotes"
            )
        if len(cells) != width and (len(cells) < width or any(map(str.strip, cells[width:]))):
            raise InputError(
                f"{name}, line {number} has {len(cells)} cells, but the header names {width}; "
                "put quotes around a cell that holds the delimiter, or name the right one with --delimiter"
            )
        # Joined files repeat their header, and its byte-order mark too.
        if not may_repeat or cells[0].strip('\ufeff"') != header[0] or cells[1:] != header[1:]:
            yield row


def _blocks(rows: Iterator[Row], names: list[str]) -> Iterator[Cells]:
    while block := list(islice(rows, block_rows(len(names)))):
        lines, cells = zip(*block, strict=True)
        yield Cells(
            names, lines, dict(zip(names, zip(*cells, strict=False), strict=False)).__getitem__, "line"
        )


def _is_several_rows(cells: list[str]) -> bool:
    lines = "\t".join(cells).split("\n")
    return len(lines) > 1 and len(cells) > 1 and all(line.count("\t") == len(cells) - 1 for line in lines)
