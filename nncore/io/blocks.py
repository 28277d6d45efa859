"""Reads plain text or JSON Lines as blocks of records, each of which holds one sentence or more."""

import contextlib
import os
from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.json_lines import is_json_lines, parse_record
from nncore.io.lines import Lines, OnError, Text, name_of, read_numbered, report

Format: TypeAlias = Literal["auto", "text", "jsonl"]

DEFAULT_FIELD = "text"
FIELDS_SHOWN = 8


@dataclass(frozen=True, kw_only=True)
class Reading:
    """How a text is read."""

    encoding: str = "utf-8"
    format: Format = "auto"
    """`auto` is JSON Lines if a `field` is named or the file's name says so, and otherwise text."""
    field: str | None = None
    """Where a JSON Lines record holds its text. The default is `text`."""
    document: bool = False
    """Whether the lines of plain text make up one document, rather than each standing alone."""
    on_error: OnError = None

    def __post_init__(self) -> None:
        if self.format not in get_args(Format):
            raise SettingError(f"format must be one of {', '.join(get_args(Format))}, not {self.format!r}")
        if self.format == "text" and self.field is not None:
            raise SettingError("plain text has no fields; leave out --field or --format text")
        if self.on_error is not None and not callable(self.on_error):
            raise SettingError("on_error must be None, or a function that takes each skipped record's error")

    def is_json_lines(self, text: Text) -> bool:
        if self.format == "auto":
            return self.field is not None or is_json_lines(text)
        return self.format == "jsonl"


PLAIN = Reading()


@dataclass(frozen=True)
class Block:
    """Consecutive records. A record is a line of plain text, or a JSON object."""

    lines: list[str]
    """Each record as it stands in the file."""
    sentences: list[str]
    last_sentences: NDArray[np.intp]
    """The index of each record's last sentence."""
    skipped: list[int]
    """The indices of the bad records. Each holds one empty sentence."""
    fields: list[dict[str, Any]] | None = None
    """Each record's fields, in JSON Lines."""
    before_pause: bool = False
    """Whether the next records may be long in coming, so that these should be answered first."""
    goes_on: bool = False
    """Whether the last sentence was cut at a space, and the next block begins with more of it."""

    @property
    def sentence_counts(self) -> NDArray[np.intp]:
        """How many sentences each record has."""
        return np.diff(self.last_sentences, prepend=-1)


def read_records(
    text: Text, reading: Reading = PLAIN, in_pieces: bool = False, scale: int = 1
) -> Iterator[Block]:
    """The records of `text`, a few hundred kilobytes at a time, or as many as a pipe has sent.

    No block is empty. Bad records may be skipped, but not all the records. With `in_pieces`, a long line of
    plain text spans several blocks, and may be of any length. Blocks are `scale` times the usual size.
    """
    is_json, name = reading.is_json_lines(text), name_of(text)
    numbered = read_numbered(text, reading.encoding, reading.on_error, True, in_pieces and not is_json, scale)
    if is_json:
        blocks = (block for lines in numbered if (block := _json_block(lines, name, reading)).lines)
    else:
        refuse_json = reading.format == "auto" and isinstance(text, os.PathLike)
        blocks = (_text_block(lines, name, refuse_json and i == 0) for i, lines in enumerate(numbered))
    return _unless_all_bad(blocks, name)


def _unless_all_bad(blocks: Iterator[Block], name: str) -> Iterator[Block]:
    records = bad = 0
    for block in blocks:
        records, bad = records + len(block.lines), bad + len(block.skipped)
        yield block
    if 0 < bad == records:
        raise InputError(f"no record of {name} could be read")


def _text_block(lines: Lines, name: str, refuse_json: bool) -> Block:
    if refuse_json and _begins_with_object(lines):
        raise InputError(
            f"{name}, line 1 is a JSON object; give --field with the name of its text, "
            "or --format text to read it as a sentence"
        )
    _, texts, skipped, before_pause, goes_on = lines
    return Block(texts, texts, np.arange(len(texts)), skipped, None, before_pause, goes_on)


def _begins_with_object(lines: Lines) -> bool:
    if lines.goes_on:  # A piece of a record cannot be parsed.
        return lines.texts[0].startswith('{"')
    with contextlib.suppress(InputError):
        return bool(parse_record(lines.texts[0], ""))
    return False


def _json_block(lines: Lines, name: str, reading: Reading) -> Block:
    field, undecodable = reading.field or DEFAULT_FIELD, set(lines.skipped)
    kept: list[str] = []
    sentences: list[str] = []
    last_sentences, skipped, records = [], [], []
    for index, line in enumerate(lines.texts):
        fields: dict[str, Any] = {}
        if line.strip():
            try:
                fields = _record_with_text(line, field, f"{name}, line {lines.first_number + index}")
            except InputError as error:
                report(error, reading.on_error)
        elif index not in undecodable:
            continue
        if not fields:
            skipped.append(len(kept))
        sentences += fields.get(field, "").removesuffix("\n").split("\n")
        kept.append(line)
        records.append(fields)
        last_sentences.append(len(sentences) - 1)
    return Block(kept, sentences, np.array(last_sentences, np.intp), skipped, records, lines.before_pause)


def _record_with_text(line: str, field: str, place: str) -> dict[str, Any]:
    fields = parse_record(line, place)
    if field not in fields:
        present = ", ".join(name[:40] for name in list(fields)[:FIELDS_SHOWN]) or "none"
        raise InputError(f"{place} has no field {field!r}; name one with --field (it has: {present})")
    if not isinstance(fields[field], str):
        raise InputError(f"{place}: the field {field!r} does not hold a string")
    return fields
