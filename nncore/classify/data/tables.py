"""Reads CSV and TSV files as rows of cells under a header."""

import csv
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any, TypeAlias

from nncore.classify.data.columns import folded
from nncore.classify.data.examples import Cells, block_rows
from nncore.classify.data.settings import DataSettings
from nncore.errors import InputError
from nncore.text.reading import MAX_LINE_CHARACTERS, Text, name_of, read_lines

DELIMITERS = ",;\t|"
TITLE_LINES = 30
"""How far down the header may stand."""
SNIFFED_CHARACTERS = 2_000


Row: TypeAlias = tuple[int, list[str]]
"""The line where it starts, and its cells."""


def read_table(text: Text, settings: DataSettings, expected: Collection[str]) -> tuple[int, Iterator[Cells]]:
    """The line of the header, and the rows below it that are not blank.

    The header is the first line with the most of the `expected` folded names. Unless it has two of them,
    the lines above it must be narrower, as a title is: otherwise they might be data.
    """
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    lines, name = read_lines(text, settings.encoding), name_of(text)
    top = list(islice(lines, TITLE_LINES))
    dialects = {i: _dialect(line, settings) for i, line in enumerate(top) if line.strip(f'{DELIMITERS}" ')}
    if not dialects:
        raise InputError(f"{name} has no header in its first {TITLE_LINES} lines")

    def filled(line: str, dialect: dict[str, Any]) -> list[str]:
        return list(filter(str.strip, next(csv.reader([line.replace("\r", " ")], **dialect), [])))

    def merit(index: int) -> tuple[bool, int, bool]:
        names = filled(top[index], dialects[index])
        known = len(set(map(folded, names)).intersection(expected))
        is_possible = known > 1 or all(
            len(filled(line, dialects[index])) < len(names) for line in top[:index]
        )
        return is_possible, known, len(names) > 1

    start = max(dialects, key=merit)
    rows = _rows(chain(top[start:], lines), start + 1, dialects[start], name)
    number, header = next(rows, (0, []))
    if not any(map(str.strip, header)):
        raise InputError(f"{name} has no header")
    doubts_quotes = settings.quotes is None and dialects[start]["delimiter"] == "\t"
    return number, _blocks(_body(rows, header, name, doubts_quotes), [cell.strip() for cell in header])


def _dialect(header: str, settings: DataSettings) -> dict[str, Any]:
    delimiter = settings.delimiter
    if delimiter is None:
        try:
            delimiter = csv.Sniffer().sniff(header[:SNIFFED_CHARACTERS], DELIMITERS).delimiter
        except csv.Error:  # There is one column.
            delimiter = "\t" if settings.format == "tsv" else ","
    quoting = csv.QUOTE_NONE if settings.quotes is False else csv.QUOTE_MINIMAL
    return {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": delimiter != " "}


def _rows(lines: Iterable[str], first_number: int, dialect: dict[str, Any], name: str) -> Iterator[Row]:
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


def _body(rows: Iterator[Row], header: list[str], name: str, doubts_quotes: bool) -> Iterator[Row]:
    width = max(index for index, cell in enumerate(header, 1) if cell.strip())
    for row in rows:
        number, cells = row
        # In a table of one column, "" is how an empty text is written.
        if width > 1 and not cells[0].strip() and not any(map(str.strip, cells)):
            continue
        if doubts_quotes and _is_several_rows(cells):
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
        if width == 1 or cells[0].strip('\ufeff"') != header[0] or cells[1:] != header[1:]:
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
