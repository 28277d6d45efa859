"""Writes records, with any new fields, in each format. A record that keeps its format keeps its text."""

import base64
import csv
import json
import math
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Iterator, Sequence
from types import SimpleNamespace
from typing import IO, Any, get_args, get_origin

import numpy as np

from nncore.errors import InputError
from nncore.io.arrow import ArrowBatch, import_pyarrow
from nncore.io.batches import Batch, ObjectBatch
from nncore.io.delimited import TableBatch
from nncore.io.fields import Field, to_json
from nncore.io.frames import FrameBatch
from nncore.io.names import distinct, listed

ROW_GROUP_BYTES = 1 << 25


class Writer(ABC):
    """Writes the records of any number of sources to one output, whose `name` is for messages."""

    def __init__(self, name: str, fields: Sequence[Field]) -> None:
        self._name, self._fields = name, fields

    def add(self, records: Batch, values: Sequence[Any]) -> None:
        """`records` may be empty, and still show their columns."""
        if taken := [field.name for field in self._fields if records.find(field.name) is not None]:
            raise InputError(
                f"{records.source.name} already has a field {taken[0]!r}; name the new ones with --prefix"
            )
        self._add(records, values if len(records) else [[] for _ in self._fields])

    @abstractmethod
    def _add(self, records: Batch, values: Sequence[Any]) -> None: ...

    def finish(self) -> None:  # noqa: B027
        """Called once all the records have been added."""

    def _refuse_new_columns(self, records: Batch, known: Sequence[str]) -> None:
        placed, names = set(_places(records, known)), distinct(records.names)
        unplaced = (index for index in range(len(names)) if index not in placed)
        if new := [names[index] for index in unplaced if records.names[index] or any(records.values(index))]:
            raise InputError(
                f"{records.source.name} has {listed(new)}, which the first records of {self._name} lack; "
                "write JSON Lines, or a folder"
            )


class TextWriter(Writer):
    def __init__(self, write: Callable[[str], object], name: str, fields: Sequence[Field]) -> None:
        super().__init__(name, fields)
        self._write = write

    def _write_lines(self, lines: Iterable[str]) -> None:
        self._write("\n".join([*lines, ""]))


class LineWriter(TextWriter):
    def _add(self, records: Batch, values: Sequence[Any]) -> None:
        if len(records) and not records.is_plain:
            raise InputError(
                f"{records.source.name} cannot follow plain lines in {self._name}; write a folder"
            )
        self._write_lines(records.lines or ())


class JsonLinesWriter(TextWriter):
    def _add(self, records: Batch, values: Sequence[Any]) -> None:
        self._write_lines(self._objects(records, values))

    def _objects(self, records: Batch, values: Sequence[Any]) -> list[str]:
        objects = as_json_objects(records)
        if not self._fields:
            return objects
        template = "%s, " + _members(field.name for field in self._fields) + "}"
        openings = [text[text.index("{") : text.rindex("}")] for text in objects]
        columns = [field.as_json(column) for field, column in zip(self._fields, values, strict=True)]
        lines = list(map(template.__mod__, zip(openings, *columns, strict=True)))
        if isinstance(records, ObjectBatch) and not all(records.objects):  # No comma may follow `{`.
            return [
                line if own else line.replace(",", "", 1)
                for line, own in zip(lines, records.objects, strict=True)
            ]
        return lines


class JsonArrayWriter(JsonLinesWriter):
    _is_open = False

    def _add(self, records: Batch, values: Sequence[Any]) -> None:
        if len(records):
            self._write((",\n" if self._is_open else "[\n") + ",\n".join(self._objects(records, values)))
            self._is_open = True

    def finish(self) -> None:
        self._write("\n]\n" if self._is_open else "[]\n")


class TableWriter(TextWriter):
    """The first records decide the columns. Without a `delimiter`, they decide that too."""

    def __init__(
        self, write: Callable[[str], object], name: str, fields: Sequence[Field], delimiter: str | None
    ) -> None:
        super().__init__(write, name, fields)
        self._dialect: dict[str, Any] = {"delimiter": delimiter}
        self._names: Sequence[str] | None = None

    def _add(self, records: Batch, values: Sequence[Any]) -> None:
        if self._names is None and records.names:
            self._begin(records)
        if self._names is None or not len(records):
            return
        added = [field.as_cells(column) for field, column in zip(self._fields, values, strict=True)]
        if self._keeps_text(records) and records.names == self._names and records.lines is not None:
            self._write_lines(self._extended(records.lines, added))
        else:
            self._refuse_new_columns(records, self._names)
            own = [list(map(_as_cell, column)) for column in _columns(records, self._names)]
            self._write_lines(self._lines(zip(*own, *added, strict=True)))

    def _begin(self, first: Batch) -> None:
        self._names, added, wanted = (
            first.names,
            [field.name for field in self._fields],
            self._dialect["delimiter"],
        )
        if isinstance(first, TableBatch):
            own = first.header.dialect
            if wanted is None or (wanted == "\t") == (own["delimiter"] == "\t"):
                self._dialect = own
                if first.header.text is not None:
                    self._write_lines(self._extended([first.header.text], [[name] for name in added]))
                return
        self._dialect = {"delimiter": wanted or ","}
        self._write_lines(self._lines([[*self._names, *added]]))

    def _keeps_text(self, records: Batch) -> bool:
        return isinstance(records, TableBatch) and records.header.dialect == self._dialect

    def _extended(self, lines: list[str], columns: list[list[str]]) -> Iterable[str]:
        if not columns:
            return lines
        # The empty first cell gives each ending its delimiter.
        return map(str.__add__, lines, self._lines(zip([""] * len(lines), *columns, strict=True)))

    def _lines(self, rows: Iterable[Sequence[str]]) -> list[str]:
        lines: list[str] = []
        csv.writer(SimpleNamespace(write=lines.append), delimiter=self._dialect["delimiter"]).writerows(rows)
        return [line.removesuffix("\r\n") for line in lines]


class ParquetWriter(Writer):
    """Gathers records into row groups. The first group decides the columns and their types."""

    def __init__(self, file: IO[bytes], name: str, fields: Sequence[Field], is_shard: bool) -> None:
        """A shard leaves out the columns that its path holds."""
        super().__init__(name, fields)
        self._arrow, self._file, self._is_shard = import_pyarrow(name), file, is_shard
        self._writer: Any = None
        self._tables: list[Any] = []
        self._bytes = 0

    def _add(self, records: Batch, values: Sequence[Any]) -> None:
        try:
            table = self._table(records)
            for field, column in zip(self._fields, values, strict=True):
                table = table.append_column(field.name, self._array(field, column))
            self._tables.append(table)
            self._bytes += table.nbytes
            if self._bytes >= ROW_GROUP_BYTES:
                self._write_group()
        except (self._arrow.ArrowException, OverflowError, UnicodeError) as error:
            raise self._misfit(error) from None

    def finish(self) -> None:
        try:
            self._write_group()
        except self._arrow.ArrowException as error:
            raise self._misfit(error) from None
        self.close()

    def close(self) -> None:
        """pyarrow would otherwise write its footer when it is collected, to a file that is closed."""
        if self._writer is not None:
            self._writer.close()

    def _table(self, records: Batch) -> Any:
        if isinstance(records, ArrowBatch):
            table = self._arrow.Table.from_batches([records.table])
            table = table.drop_columns(records.from_path) if self._is_shard and records.from_path else table
        elif isinstance(records, FrameBatch):
            table = self._arrow.Table.from_batches([records.arrow()])
        else:
            columns = [self._arrow.array(records.values(index)) for index in range(len(records.names))]
            table = self._arrow.Table.from_arrays(columns, names=list(records.names))
        names = distinct(table.column_names)
        return table if names == table.column_names else table.rename_columns(names)

    def _array(self, field: Field, values: Any) -> Any:
        arrow = self._arrow
        if field.kind == "json":
            return arrow.array(list(map(json.loads, values)))
        types = {float: arrow.float64(), int: arrow.int64(), str: arrow.string(), bool: arrow.bool_()}
        if get_origin(field.kind) is list:
            return arrow.array(values, arrow.list_(types[get_args(field.kind)[0]]))
        if field.kind is float:  # Rounded, so that every format holds the same number.
            with np.errstate(over="ignore"):
                values = np.asarray(values, np.float64).round(field.decimals)
        return arrow.array(values, types[field.kind], from_pandas=True)

    def _write_group(self) -> None:
        tables = [table for table in self._tables if len(table)] or self._tables[:1]
        if self._writer is not None:
            tables.insert(0, self._writer.schema.empty_table())
        if tables:
            group = self._arrow.concat_tables(tables, promote_options="permissive")
            self._writer = self._writer or self._arrow.parquet.ParquetWriter(self._file, group.schema)
            # A cast would drop them in silence.
            if new := sorted(set(_paths(group.schema)).difference(_paths(self._writer.schema))):
                raise self._misfit(f"the first records lack {listed(new)}")
            if len(group):
                self._writer.write_table(group.cast(self._writer.schema))
        self._tables, self._bytes = [], 0

    def _misfit(self, error: object) -> InputError:
        return InputError(
            f"the records do not fit the typed columns of {self._name} ({error}); write JSON Lines"
        )


def _paths(fields: Iterable[Any], prefix: str = "") -> Iterator[str]:
    """The dotted name of each of these Arrow fields, and of the fields in them and in their lists."""
    for field in fields:
        kind, path = field.type, prefix + field.name
        while hasattr(kind, "value_type"):
            kind = kind.value_type
        yield path
        yield from _paths(map(kind.field, range(kind.num_fields)), f"{path}.")


def as_json_objects(records: Batch) -> list[str]:
    """The text of each record as a JSON object."""
    if isinstance(records, ObjectBatch):
        return (
            records.lines
            if records.lines is not None
            else [_as_json(dict(found)) for found in records.objects]
        )
    columns = [_json_column(records.values(index)) for index in range(len(records.names))]
    return list(map(f"{{{_members(distinct(records.names))}}}".__mod__, zip(*columns, strict=True)))


def _members(names: Iterable[str]) -> str:
    """JSON with a `%s` for the value of each name."""
    return ", ".join(f"{to_json(name).replace('%', '%%')}: %s" for name in names)


def _json_column(values: Sequence[Any]) -> Iterable[str]:
    types = set(map(type, values))
    return map(
        json.encoder.encode_basestring if types == {str} else str if types == {int} else _as_json, values
    )


def _as_json(value: Any) -> str:
    return to_json(_plain(value))


def _plain(value: Any) -> Any:
    """A value of Python's own types, with bytes in base64, and None for a number that JSON lacks."""
    if isinstance(value, np.ndarray | np.generic):
        value = value.tolist()
    if isinstance(value, bytes):
        return base64.b64encode(value).decode()
    if isinstance(value, dict):
        return {key: _plain(item) for key, item in value.items()}
    if isinstance(value, list | tuple):
        return list(map(_plain, value))
    return None if isinstance(value, float) and not math.isfinite(value) else value


def _as_cell(value: Any) -> str:
    if isinstance(value, str):
        return value
    value = _plain(value)
    return "" if value is None else to_json(value) if isinstance(value, dict | list | bool) else str(value)


def _columns(records: Batch, names: Sequence[str]) -> list[Sequence[Any]]:
    """The values under each of `names`, which the records may lack or have in another order."""
    return [[None] * len(records) if at is None else records.values(at) for at in _places(records, names)]


def _places(records: Batch, names: Sequence[str]) -> list[int | None]:
    """The index of each of `names` among the records' own. None of those stands for two."""
    own, wanted = {name: index for index, name in enumerate(distinct(records.names))}, distinct(names)
    exact = [own.pop(name, None) for name in wanted]
    return [
        own.pop(records.find(name) or name, None) if at is None else at
        for name, at in zip(wanted, exact, strict=True)
    ]
