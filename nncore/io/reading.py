"""The one way in: any data, as batches of records."""

import io
import re
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain, islice
from pathlib import Path
from typing import Any, TypeVar

from nncore.errors import InputError
from nncore.io import arrow, formats, frames
from nncore.io.batches import BATCH_ROWS, Batch, LineBatch, ObjectBatch, Origin
from nncore.io.cells import shown
from nncore.io.chunks import Chunk
from nncore.io.delimited import read_table
from nncore.io.json_records import json_document, json_lines
from nncore.io.lines import Lines, decoded_chunks, given_lines, lines_of, open_binary
from nncore.io.names import USUAL_NAMES, folded
from nncore.io.read_settings import ReadSettings as ReadSettings
from nncore.io.sources import Data, Source, sources_of

Item = TypeVar("Item")

DEFAULTS = ReadSettings()
OPTION = re.compile(r"(?<= )--([a-z]+(?:-[a-z]+)*)( multi-label| lines| [ct]sv| jsonl?)?")


def read_batches(
    data: Data,
    settings: ReadSettings = DEFAULTS,
    *,
    expected: Iterable[str] = (),
    structured: bool = False,
    own_lines: bool = False,
    keeps_blanks: bool = False,
    in_pieces: bool = False,
    scale: int = 1,
) -> Iterator[Batch]:
    """The records of `data`, a few hundred kilobytes at a time, or as many as a pipe has sent.

    No batch is empty. `expected` names of columns help to find a header. If the caller has named a column,
    the data is `structured`, and never plain lines. With `own_lines`, the caller parses lines of its own
    kinds, so text with tabs is left to it. `keeps_blanks` keeps the places of blank lines in JSON Lines.
    With `in_pieces`, a long plain line spans several batches. Those of text are `scale` times the usual size.
    """
    names = USUAL_NAMES.union(map(folded, expected))
    structured = structured or bool(settings.column_names or settings.delimiter)
    reader = _Reader(settings, names, structured, own_lines, keeps_blanks, in_pieces, scale)
    return chain.from_iterable(map(reader.read, sources_of(data)))


def in_python_terms(items: Iterator[Item]) -> Iterator[Item]:
    """Make the errors of Python's values name Python's arguments: `label_column=` for `--label-column`."""

    def argument(option: re.Match[str]) -> str:
        return f"{option[1].replace('-', '_')}=" + (repr(option[2].strip()) if option[2] else "")

    try:
        yield from items
    except InputError as error:
        error.args = (OPTION.sub(argument, str(error)).replace("no_quotes=", "quotes=False"),)
        raise


@dataclass(frozen=True)
class _Reader:
    """Each format's function yields a batch of no records first, which shows the source's layout."""

    settings: ReadSettings
    names: frozenset[str]
    structured: bool
    own_lines: bool
    keeps_blanks: bool
    in_pieces: bool
    scale: int

    def read(self, source: Source) -> Iterator[Batch]:
        origin = Origin(source, self.settings.format, self.settings.on_error)
        batches = (
            self._values(source.values, origin) if source.path is None else self._file(source.path, origin)
        )
        source.layout = next(batches)
        for batch in origin.finishing(batches):
            if batch.blanks and not self.keeps_blanks:
                before_pause = batch.before_pause
                batch = batch.take([index for index in range(len(batch)) if index not in batch.blanks])
                batch.before_pause = before_pause
            if len(batch):
                yield batch

    def _file(self, path: Path, origin: Origin) -> Iterator[Batch]:
        name, suffix, is_auto = origin.source.name, formats.suffix_of(path), origin.format == "auto"
        with open_binary(path) as binary:
            start = binary.peek(formats.START_BYTES)[: formats.START_BYTES]  # type: ignore[attr-defined]
            formats.refuse_foreign(name, suffix if is_auto else "", start)
            claimed = formats.SUFFIXES.get(suffix) if is_auto else origin.format
            if start.startswith(formats.PARQUET_START) or claimed == "parquet":
                if not start.startswith(b"PAR"):
                    advice = (
                        "name its format with --format" if start else "it is empty, as after a failed write"
                    )
                    raise InputError(f"{name} is not Parquet; {advice}")
                if not is_auto and claimed != "parquet":
                    raise InputError(f"{name} is Parquet; leave out --format {claimed}")
                origin.format = "parquet"
                is_direct = isinstance(getattr(binary, "raw", None), io.FileIO) and binary.seekable()
                yield from arrow.read_parquet(binary, is_direct, origin)
                return
            chunks = decoded_chunks(binary, name, self.settings.encoding, True, self.scale)
            yield from self._text(
                chunks, origin, None if self.own_lines and is_auto and claimed == "tsv" else claimed
            )

    def _text(self, chunks: Iterator[Chunk], origin: Origin, claimed: str | None) -> Iterator[Batch]:
        name, encoding, is_unsure = origin.source.name, self.settings.encoding, False
        if origin.format in ("auto", "jsonl"):
            head = _head(chunks)
            top, chunks = "".join(chunk.text for chunk in head), chain(head, chunks)
            is_unsure = origin.format == "auto" and not top.strip()
            origin.format = self._format_of(top, name, claimed)
        if origin.format == "json":
            return json_document((chunk.text for chunk in chunks), origin, self.names)
        # A table's record may have several lines, so its reader looks for undecodable ones itself.
        report = None if origin.format in ("csv", "tsv") else origin.report
        blocks = lines_of(chunks, name, encoding, report, self.in_pieces and origin.format == "lines")
        return self._lines(self._checked_once_filled(blocks, origin) if is_unsure else blocks, origin)

    def _format_of(self, top: str, name: str, claimed: str | None) -> str:
        looks_for_table = not self.own_lines and not self.structured
        found = formats.text_format(top, name, claimed, self.names if looks_for_table else None)
        return "csv" if found == "lines" and self.structured and top.strip() else found

    def _checked_once_filled(self, blocks: Iterator[Lines], origin: Origin) -> Iterator[Lines]:
        """A pipe that paused after blank lines has had them answered as plain ones."""
        for block in blocks:
            top = "\n".join(block.texts)
            found = self._format_of(top, origin.source.name, None) if origin.format == "lines" else "lines"
            if found != "lines":
                raise InputError(f"{origin.source.name} began with blank lines; give --format {found}")
            yield block
            if top.strip():
                yield from blocks

    def _lines(self, blocks: Iterator[Lines], origin: Origin) -> Iterator[Batch]:
        if origin.format == "jsonl":
            yield from json_lines(blocks, origin)
        elif origin.format in ("csv", "tsv"):
            lines = chain.from_iterable(block.texts for block in blocks)
            yield from read_table(lines, origin, self.settings, self.names)
        else:
            yield LineBatch(origin, (), lines=[])
            for first, texts, skipped, before_pause, goes_on in blocks:
                numbers = range(first, first + len(texts))
                yield LineBatch(
                    origin, numbers, goes_on, lines=texts, skipped=set(skipped), before_pause=before_pause
                )

    def _values(self, values: Any, origin: Origin) -> Iterator[Batch]:
        if frames.is_frame(values):
            origin.format = "frame"
            return frames.read_frame(values, origin)
        items = iter(values)
        if hasattr(values, "to_pylist"):  # One of Arrow's columns.
            items = (item.as_py() for item in items)
        first = list(islice(items, 1))
        items = chain(first, items)
        if first and isinstance(first[0], Mapping):
            origin.format = "dicts"
            return _dicts(items, origin)
        blocks = given_lines(items, self.scale)
        # Strings are texts, unless they are the lines of an open file or the caller says otherwise.
        is_file = isinstance(values, io.IOBase)
        if origin.format == "lines" or (origin.format == "auto" and not is_file and not self.structured):
            origin.format = "lines"
            return self._lines(blocks, origin)
        if origin.format == "parquet":
            raise TypeError("Parquet is read from a Path, and not from strings")
        chunks = (Chunk("".join(line.removesuffix("\n") + "\n" for line in block.texts)) for block in blocks)
        return self._text(chunks, origin, None if origin.format == "auto" else origin.format)


def _head(chunks: Iterator[Chunk]) -> list[Chunk]:
    """The first chunks, up to one that is not blank, or that a pipe's writer may want answered."""
    head: list[Chunk] = []
    for chunk in chunks:
        head.append(chunk)
        text = chunk.text
        if text.strip() in ("[", "{"):  # The next line shows whether it is JSON.
            continue
        if (text.endswith("\n") or "\n" in text.lstrip()) if chunk.before_pause else text.strip():
            break
    return head


def _dicts(items: Iterator[Any], origin: Origin) -> Iterator[Batch]:
    yield ObjectBatch(origin, (), [])
    first = 1
    while part := list(islice(items, BATCH_ROWS)):
        for number, item in enumerate(part, first):
            if not isinstance(item, dict | Mapping):
                raise TypeError(f"row {number} is {shown(item)}, but the first is a dict")
        yield ObjectBatch(origin, range(first, first + len(part)), part)
        first += len(part)
