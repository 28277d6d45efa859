"""Reads JSON Lines, and JSON documents: an array of records, or objects one after another."""

import json
import re
from collections.abc import Collection, Iterable, Iterator
from itertools import chain, islice
from typing import Any

from nncore.errors import InputError, warn
from nncore.io.batches import BATCH_ROWS, ObjectBatch, Origin
from nncore.io.lines import BLOCK_CHARACTERS, MAX_LINE_CHARACTERS, UNDECODABLE, Lines
from nncore.io.names import TEXT, folded, listed

SPACE = re.compile(r"[\s\ufeff]*")
LINE_BREAK = re.compile(r"[\r\n]\s*")

_decode = json.JSONDecoder().raw_decode


def json_lines(blocks: Iterable[Lines], origin: Origin) -> Iterator[ObjectBatch]:
    """A record for each line. Blank lines are in `blanks`."""
    yield ObjectBatch(origin, (), [], lines=[])
    for first, lines, undecodable, before_pause, _ in blocks:
        numbers, objects = range(first, first + len(lines)), _all_at_once(lines)
        batch = ObjectBatch(
            origin, numbers, objects, lines=lines, skipped=set(undecodable), before_pause=before_pause
        )
        if not objects:
            batch.objects = [_object_at(batch, index, line) for index, line in enumerate(lines)]
        yield batch


def _all_at_once(lines: list[str]) -> list[dict[str, Any]]:
    """Each line's object, or nothing if one lacks it. One call takes half the time of one a line."""
    parts = ["[" + lines[0], *lines[1:]]  # Adding brackets to the joined text would copy it twice.
    parts[-1] += "]"
    try:
        values = json.loads("\n,0,".join(parts))
    except (ValueError, RecursionError):
        return []
    # Without the zeros, a line of two objects could make up for an object on two lines.
    objects: list[dict[str, Any]] = values[::2]
    return objects if len(values) == 2 * len(lines) - 1 and set(map(type, objects)) == {dict} else []


def _object_at(batch: ObjectBatch, index: int, line: str) -> dict[str, Any]:
    text = line.strip().removeprefix("\ufeff").lstrip()  # Joined files keep their byte-order marks.
    if not text:
        if index not in batch.skipped:
            batch.skipped.add(index)
            batch.blanks.add(index)
        return {}
    try:
        found, end = _decode(text)
        if end < len(text):
            raise json.JSONDecodeError("Extra data", text, end)
    except (ValueError, RecursionError) as error:
        cause = f"{error.msg}: column {error.colno}" if isinstance(error, json.JSONDecodeError) else error
        advice = "; if the file is not JSON Lines, give --format" * (batch.numbers[index] == 1)
        batch.reject(index, f"is not one whole JSON object ({cause}){advice}")
        return {}
    if not isinstance(found, dict):
        batch.reject(index, "holds JSON, but not an object")
        return {}
    return found


def json_document(chunks: Iterator[str], origin: Origin, names: Collection[str]) -> Iterator[ObjectBatch]:
    """The records of an array, in which a string is a text; of an object's one array; or a run of objects.

    An object that has one of the folded `names` is a record itself.
    """
    document = _Document(chunks, origin.source.name)
    values = document.values()
    first = list(islice(values, 2))
    if len(first) == 1 and not document.is_array and (inner := _unwrapped(first[0][0], names, origin)):
        first = [(record, json.dumps(record, ensure_ascii=False)) for record in inner]
    elif first and not document.is_array:
        origin.format = "jsonl"
    yield ObjectBatch(origin, (), [], lines=[])
    values, start = chain(first, values), 1
    while part := _next_part(values):
        batch = ObjectBatch(origin, range(start, start + len(part)), objects := [], lines=(lines := []))
        for index, (value, text) in enumerate(part):
            if isinstance(value, str):
                value, text = {TEXT: value}, f'{{"{TEXT}": {text}}}'
            if UNDECODABLE in text:
                batch.reject(index, "cannot be decoded; name the file's encoding with --encoding")
            elif not isinstance(value, dict):
                batch.reject(index, "holds JSON, but not an object")
            objects.append({} if index in batch.skipped else value)
            lines.append(LINE_BREAK.sub(" ", text) if "\n" in text or "\r" in text else text)
        yield batch
        start += len(part)


def _next_part(values: Iterator[tuple[Any, str]]) -> list[tuple[Any, str]]:
    part, size = [], 0
    for value in islice(values, BATCH_ROWS):
        part.append(value)
        if (size := size + len(value[1])) >= BLOCK_CHARACTERS:
            break
    return part


def _unwrapped(value: Any, names: Collection[str], origin: Origin) -> list[Any] | None:
    if not isinstance(value, dict) or any(folded(key) in names for key in value):
        return None
    keys = [
        key for key, item in value.items() if isinstance(item, list) and item and isinstance(item[0], dict)
    ]
    if len(keys) > 1:
        raise InputError(
            f"{origin.source.name} holds several lists of records ({listed(keys)}); save each apart"
        )
    if keys and len(value) > 1:
        warn(f"{origin.source.name}: the records in {keys[0]!r} are read, and what stands beside them is not")
    return value[keys[0]] if keys else None


class _Document:
    """Parses a document a value at a time, so that only a few are in memory."""

    def __init__(self, chunks: Iterator[str], name: str) -> None:
        self._chunks, self._name = chunks, name
        self._text, self._at, self._earlier_lines = "", 0, 0
        self.is_array = self._takes("[")

    def values(self) -> Iterator[tuple[Any, str]]:
        """Each value and its text."""
        if not self.is_array:
            while self._next_character():
                yield self._value()
            return
        if not self._takes("]"):
            yield self._value()
            while self._takes(","):
                yield self._value()
            if not self._takes("]"):
                raise self._error("expecting ',' or ']'", self._at)
        if self._next_character():
            raise self._error("more follows the array", self._at)

    def _value(self) -> tuple[Any, str]:
        self._next_character()
        while True:
            try:
                value, end = _decode(self._text, self._at)
            except (ValueError, RecursionError) as error:
                # The value may only have been cut off by the end of the text at hand.
                if len(self._text) - self._at > MAX_LINE_CHARACTERS or not self._read_more():
                    cause, at = getattr(error, "msg", str(error)), getattr(error, "pos", self._at)
                    raise self._error(cause, at) from None
            else:
                start, self._at = self._at, end
                return value, self._text[start:end]

    def _takes(self, mark: str) -> bool:
        found = self._next_character() == mark
        self._at += found
        return found

    def _next_character(self) -> str:
        """The next that is not white space, or nothing at the end."""
        while True:
            self._at = SPACE.match(self._text, self._at).end()  # type: ignore[union-attr]
            if self._at < len(self._text) or not self._read_more():
                return self._text[self._at : self._at + 1]

    def _read_more(self) -> bool:
        """At least double the unread text, so that a long value is parsed only a few times."""
        parts, wanted = [], len(self._text) - self._at
        while wanted >= 0 and (chunk := next(filter(None, self._chunks), "")):
            parts.append(chunk)
            wanted -= len(chunk)
        if parts:
            self._earlier_lines += self._text.count("\n", 0, self._at)
            self._text, self._at = "".join([self._text[self._at :], *parts]), 0
        return bool(parts)

    def _error(self, cause: str, at: int) -> InputError:
        line = self._earlier_lines + self._text.count("\n", 0, at) + 1
        return InputError(
            f"{self._name} is neither JSON Lines nor one JSON array of objects (line {line}: {cause}); "
            "if it is plain text, give --format lines"
        )
