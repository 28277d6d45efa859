"""One output: standard output or a file, whose format follows from its name or from its first records."""

import sys
from collections.abc import Callable, Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path
from typing import IO, NamedTuple

from nncore.errors import InputError, SettingError
from nncore.io import formats, writers
from nncore.io.batches import Batch
from nncore.io.delimited import TableBatch
from nncore.io.fields import Answer, Field
from nncore.io.kinds import FileKind
from nncore.io.writing import writing

OWN_TABLE = "table"
"""The format of a table that keeps its delimiter."""
DELIMITERS = {"csv": ",", "tsv": "\t", OWN_TABLE: None}


class Style(NamedTuple):
    """What a command writes."""

    fields: Sequence[Field]
    as_json: bool
    """Whether to write JSON Lines where no name says otherwise."""
    printed_as: str | None
    """The format of `Answer.printed`, if every answer has it. A file of that format then takes it too."""
    is_shard: bool = False
    """Whether the output has its input's path, below another folder."""


class Output:
    """With no `format`, records keep that of the first, or are JSON Lines where that will not do."""

    def __init__(
        self,
        name: str,
        format: str | None,
        style: Style,
        write: Callable[[str], object],
        file: IO[bytes] | None,
    ) -> None:
        self._name, self._format, self._style, self._write, self._file = name, format, style, write, file
        self._takes_printed = format in (None, style.printed_as)
        self._has_printed = False
        self._writer: writers.Writer | None = None

    def add(self, answer: Answer) -> None:
        if answer.printed is not None and self._takes_printed and self._writer is None:
            self._has_printed = True
            self._write(answer.printed)
        elif self._has_printed:
            raise InputError(
                f"{answer.batch.source.name} cannot follow plain lines in {self._name}; write a folder"
            )
        else:
            self._writer = self._writer or self._writer_for(answer.batch)
            self._writer.add(answer.records(), answer.values)

    def finish(self, layout: Batch | None) -> None:
        """An output with no records still has the header of `layout`."""
        is_printed = self._has_printed or (self._takes_printed and self._style.printed_as is not None)
        if self._writer is None and layout is not None and not is_printed:
            self.add(Answer(layout))
        if self._writer is not None:
            self._writer.finish()

    def close(self) -> None:
        if isinstance(self._writer, writers.ParquetWriter):
            self._writer.close()

    def _writer_for(self, first: Batch) -> writers.Writer:
        fields, form = self._style.fields, self._format
        if form is None and not self._style.as_json:
            if isinstance(first, TableBatch):
                form = OWN_TABLE
            elif first.is_plain and not fields:
                form = "lines"
        if form == "parquet" and self._file is not None:
            return writers.ParquetWriter(self._file, self._name, fields, self._style.is_shard)
        if form in DELIMITERS:
            return writers.TableWriter(self._write, self._name, fields, DELIMITERS[form])
        kinds = {"lines": writers.LineWriter, "json": writers.JsonArrayWriter}
        return kinds.get(form or "", writers.JsonLinesWriter)(self._write, self._name, fields)


def format_of_output(path: Path) -> str | None:
    """The format that an output's name gives, if it gives one."""
    suffix = formats.suffix_of(path)
    if suffix in formats.FOREIGN_SUFFIXES:
        raise SettingError(f"cannot write {path}: name a file in {', '.join(formats.SUFFIXES)} or .txt")
    return formats.SUFFIXES.get(suffix)


def format_of_shard(layout: Batch) -> str | None:
    """The format of a source's own output."""
    return None if layout.is_plain else OWN_TABLE if isinstance(layout, TableBatch) else layout.format


def print_text(text: str) -> None:
    """A program at the other end of a pipe may be waiting for it."""
    sys.stdout.write(text)
    sys.stdout.flush()


@contextmanager
def file_output(path: Path, format: str | None, style: Style) -> Iterator[Output]:
    """An output that appears at `path` if the block ends well."""
    with ExitStack() as stack:
        file = stack.enter_context(writing(path, FileKind.PARQUET if format == "parquet" else FileKind.TEXT))
        output = Output(
            str(path), format, style, lambda text: file.write(text.encode(errors="backslashreplace")), file
        )
        stack.callback(output.close)
        yield output
