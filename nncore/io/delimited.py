"""Reads CSV and TSV files as rows of cells under a header."""

import csv
from collections.abc import Collection, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import chain, islice, tee
from operator import itemgetter
from typing import Any, NamedTuple, TypeAlias

from nncore.errors import InputError, warn
from nncore.io.batches import Batch, Indices, Origin, batch_rows, picked
from nncore.io.cells import is_number
from nncore.io.formats import DELIMITERS, TITLE_LINES
from nncore.io.lines import BLOCK_CHARACTERS, MAX_LINE_CHARACTERS, UNDECODABLE
from nncore.io.names import folded
from nncore.io.read_settings import THE_REST, ReadSettings

SNIFFED_CHARACTERS = 2_000
BATCH_CHARACTERS = 4 * BLOCK_CHARACTERS

Dialect: TypeAlias = dict[str, Any]
"""The options of `csv.reader`."""


class Rows(NamedTuple):
    numbers: Sequence[int]
    """The line where each starts."""
    cells: list[list[str]]
    texts: list[str]


class TableHeader(NamedTuple):
    names: list[str]
    dialect: Dialect
    line: int
    text: str | None
    """The header as it stands in the file, or None if the names were given."""


@dataclass(eq=False)
class TableBatch(Batch):
    """Rows of strings, each as wide as the header."""

    header: TableHeader
    rows: Sequence[list[str]]

    @property
    def names(self) -> Sequence[str]:
        return self.header.names

    def column(self, name: str) -> Any:
        return self._columns[name]

    def values(self, index: int) -> Sequence[Any]:
        return [row[index] for row in self.rows]

    def _contents(self, indices: Indices) -> dict[str, Any]:
        return {"rows": picked(self.rows, indices)}

    @cached_property
    def _columns(self) -> dict[str, tuple[str, ...]]:
        columns = zip(*self.rows, strict=True) if self.rows else [()] * len(self.names)
        return dict(zip(self.names, columns, strict=True))


def read_table(
    lines: Iterator[str], origin: Origin, settings: ReadSettings, expected: Collection[str]
) -> Iterator[TableBatch]:
    """The rows of a table. `expected` has likely names of its columns, folded."""
    csv.field_size_limit(max(csv.field_size_limit(), MAX_LINE_CHARACTERS))
    top, name = list(islice(lines, TITLE_LINES)), origin.source.name
    if not top:  # Tools that write shards leave empty ones.
        yield TableBatch(origin, (), TableHeader([], _dialect(",", settings), 1, None), [], lines=[])
        return
    if settings.column_names:
        names, dialect = _given_header(top, settings, origin.format)
        header, parser = TableHeader(names, dialect, 1, None), _Parser(chain(top, lines), 1, dialect, name)
    else:
        start, dialect = _header_place(top, settings, expected, origin)
        parser = _Parser(chain(top[start:], lines), start + 1, dialect, name)
        [number], [cells], [text] = parser.rows(1)
        header = TableHeader([cell.strip() for cell in cells], dialect, number, text)
        if UNDECODABLE in text or isinstance(cells, _Unreadable):
            problem = f" {_undecodable(settings)}" if UNDECODABLE in text else cells[0]
            raise InputError(f"{name}, line {number}{problem}")
    if not any(header.names):
        raise InputError(f"{name} has no header")
    yield TableBatch(origin, (), header, [], lines=[])
    checker, most = _RowChecker(header, settings, name), batch_rows(len(header.names))
    sample = top
    while (found := parser.rows(min(most, _rows_like(sample)))).texts:
        (numbers, cells_of_rows, texts), sample = checker.records(found), found.texts
        batch = TableBatch(origin, numbers, header, cells_of_rows, lines=texts)
        checker.check(batch, cells_of_rows, texts)
        yield batch


def _rows_like(sample: list[str]) -> int:
    """How many rows make a batch, if they are as long as these."""
    return 1 + BATCH_CHARACTERS * len(sample) // (1 + sum(map(len, sample)))


def _header_place(
    top: list[str], settings: ReadSettings, expected: Collection[str], origin: Origin
) -> tuple[int, Dialect]:
    """The header is the first line with the most of the `expected` names.

    Unless it has two of them, the lines above it must be narrower, as a title is: else they might be data.
    """
    dialects = {
        index: _dialect(settings.delimiter or _delimiter_of(line, origin.format), settings)
        for index, line in enumerate(top)
        if line.strip(f'{DELIMITERS}" ')
    }
    if not dialects:
        raise InputError(f"{origin.source.name} has no header in its first {TITLE_LINES} lines")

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


def _given_header(top: list[str], settings: ReadSettings, form: str) -> tuple[list[str], Dialect]:
    """The names for a table that has none, and the dialect in which most of its first rows fit them."""
    names = list(settings.column_names)

    def widths(dialect: Dialect) -> list[int]:
        return [len(row) for row in csv.reader((line.replace("\r", " ") for line in top), **dialect) if row]

    def score(dialect: Dialect) -> tuple[bool, int, int]:
        """Whether it splits the rows alike, how many are as wide as the names, and how many as the first."""
        found = widths(dialect)
        alike = found.count(max([2, *found[:1]]))
        fitting = 0 if THE_REST in names else found.count(len(names))
        return 2 * max(alike, fitting) > len(found), fitting, alike

    # A comma comes last, since it may be a decimal mark.
    marks = settings.delimiter or ("\t;|," if len(names) > 1 or THE_REST in names or form == "tsv" else ",\t")
    dialect = max((_dialect(mark, settings) for mark in marks), key=score)
    if THE_REST in names:
        place, count = names.index(THE_REST), next(iter(widths(dialect)), 1) - len(names) + 1
        names[place : place + 1] = map(str, range(1, count + 1))
    return names, dialect


def _delimiter_of(header: str, form: str) -> str:
    if form == "tsv" and "\t" in header:
        return "\t"
    try:
        return csv.Sniffer().sniff(header[:SNIFFED_CHARACTERS], DELIMITERS).delimiter
    except csv.Error:  # There is one column.
        return "\t" if form == "tsv" else ","


def _dialect(delimiter: str, settings: ReadSettings) -> Dialect:
    quoting = csv.QUOTE_NONE if settings.quotes is False else csv.QUOTE_MINIMAL
    return {"delimiter": delimiter, "quoting": quoting, "skipinitialspace": delimiter != " "}


class _Parser:
    """Splits lines into rows. A row whose quotes are wrong is `_Unreadable`."""

    def __init__(self, lines: Iterator[str], number: int, dialect: Dialect, name: str) -> None:
        self._lines, self._number, self._name = lines, number, name
        self._reader = partial(csv.reader, strict=True, **dialect)

    def rows(self, count: int) -> Rows:
        """The rows that start on the next `count` lines."""
        lines, first = list(islice(self._lines, count)), self._number
        with suppress(csv.Error):
            if len(cells := list(self._reader(lines))) == len(lines):  # The usual case takes one call.
                self._number += len(lines)
                return Rows(range(first, self._number), cells, lines)
        parsed, originals = tee(chain(lines, self._lines))
        reader = self._reader(line.replace("\r", " ") + "\n" for line in parsed)
        rows = Rows(numbers := [], [], [])
        while (done := reader.line_num) < len(lines):
            try:
                rows.cells.append(next(reader))
            except csv.Error as error:
                problem = (
                    f": a quoted cell does not end as it should ({error}); "
                    "if quotes are ordinary text in this file, give --no-quotes"
                )
                if reader.line_num - done > 1:  # Nobody can tell how many records those lines were.
                    raise InputError(f"{self._name}, line {first + done}{problem}") from None
                rows.cells.append(_Unreadable([problem]))
            numbers.append(first + done)
            rows.texts.append("\n".join(islice(originals, reader.line_num - done)))
        self._number += done
        return rows


class _Unreadable(list[str]):
    """Holds the problem of a row that could not be split into cells."""


def _undecodable(settings: ReadSettings) -> str:
    return f"is not {settings.encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"


class _RowChecker:
    """Finds the rows that are no records, and those that do not fit the header."""

    def __init__(self, header: TableHeader, settings: ReadSettings, name: str) -> None:
        self._names, self._settings, self._name = header.names, settings, name
        self._delimiter: str = header.dialect["delimiter"]
        self._named = max(index for index, cell in enumerate(header.names, 1) if cell)
        self._warned: set[str] = set()

    def records(self, rows: Rows) -> Rows:
        """The rows that are neither blank nor the header again. In one column, a blank is an empty text."""
        if self._named == 1:
            return rows._replace(cells=[cells or [""] for cells in rows.cells])
        with suppress(IndexError):
            firsts, seconds = map(itemgetter(0), rows.cells), map(itemgetter(1), rows.cells)
            if all(map(str.strip, firsts)) and self._names[1] not in seconds:
                return rows
        kept = [index for index, cells in enumerate(rows.cells) if self._is_record(cells)]
        return Rows(*(picked(part, kept) for part in rows))

    def _is_record(self, cells: list[str]) -> bool:
        names = self._names
        if not any(map(str.strip, cells)):
            return False
        # Joined files repeat their header, and its byte-order mark too. One of numbers may equal a true row.
        return cells[0].strip('\ufeff"') != names[0] or cells[1:] != names[1:] or all(map(is_number, names))

    def check(self, batch: TableBatch, rows: list[list[str]], texts: list[str]) -> None:
        """Reject the bad rows, and bring all to the header's width."""
        width, whole = len(self._names), "".join(texts)
        is_even = set(map(len, rows)) == {width} and width == self._named and set(map(type, rows)) == {list}
        if is_even and "\n" not in whole and UNDECODABLE not in whole:
            return
        for index, (cells, text) in enumerate(zip(rows, texts, strict=True)):
            if is_even and "\n" not in text and UNDECODABLE not in text:
                continue
            if problem := self._problem(cells, text, batch.numbers[index]):
                batch.reject(index, problem)
                rows[index] = [""] * width
            elif (missing := width - len(cells)) > 0:
                rows[index], texts[index] = cells + [""] * missing, text + self._delimiter * missing
            elif missing:
                rows[index], texts[index] = cells[:width], text.rsplit(self._delimiter, -missing)[0]

    def _problem(self, cells: list[str], text: str, line: int) -> str | None:
        if UNDECODABLE in text:
            return _undecodable(self._settings)
        if isinstance(cells, _Unreadable):
            return cells[0]
        if "\n" in text and self._settings.quotes is None and self._is_several_rows(cells):
            problem = (
                "a quoted cell runs over lines that look like rows themselves; "
                "give --no-quotes if quotes are ordinary text in this file, or else --quotes"
            )
            if self._delimiter == "\t":
                raise InputError(f"{self._name}, line {line}: {problem}")
            self._warn_once(problem, line)  # A true text may have one comma on each of its lines.
        if len(cells) < self._named or any(map(str.strip, cells[len(self._names) :])):
            return (
                f"has {len(cells)} cells, but the header names {self._named}; "
                "put quotes around a cell that holds the delimiter, or name the right one with --delimiter"
            )
        if any(map(str.strip, cells[self._named :])):
            self._warn_once("there is text in a column with no name, which is not read", line)
        return None

    def _is_several_rows(self, cells: list[str]) -> bool:
        joined = self._delimiter.join(cells)
        if len(cells) < 2 or (self._delimiter != "\t" and joined.count(f"{self._delimiter} ") > 1):
            return False
        lines = list(filter(None, joined.split("\n")))
        return len(lines) > 1 and all(line.count(self._delimiter) == len(cells) - 1 for line in lines)

    def _warn_once(self, problem: str, line: int) -> None:
        if problem not in self._warned:
            self._warned.add(problem)
            warn(f"{self._name}, line {line}: {problem}")
