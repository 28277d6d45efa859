"""Reads lines from a file, from standard input or from an iterable."""

import codecs
import io
import os
import sys
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from itertools import islice
from pathlib import Path
from typing import IO, NamedTuple, TypeAlias

from nncore.errors import InputError
from nncore.io.chunks import Chunk, read_chunks

Text: TypeAlias = os.PathLike[str] | Iterable[str]
"""A path, where `Path("-")` is standard input, or the lines themselves."""

MAX_LINE_CHARACTERS = 1 << 26
BLOCK_CHARACTERS = 1 << 18
LINES_AT_ONCE = 32

UNDECODABLE = "\udcff"
"""Stands for bytes that cannot be decoded. It is half of a surrogate pair, so real text never holds it."""
codecs.register_error("nncore.mark", lambda error: (UNDECODABLE, error.end))


class Lines(NamedTuple):
    """A few hundred kilobytes of lines, without their line endings."""

    first_number: int
    texts: list[str]
    skipped: list[int]
    """The indices of the lines that could not be decoded. Their text is empty."""
    before_pause: bool = False
    """Whether the next lines may be long in coming, so that these should be answered first."""
    goes_on: bool = False
    """Whether the last line was cut at a space, and the next block begins with more of it."""


def name_of(text: Text) -> str:
    """What messages call this text."""
    if not isinstance(text, os.PathLike):
        return "the text"
    return "standard input" if os.fspath(text) == "-" else os.fspath(text)


def read_blocks(text: Text, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of `text`, a few hundred kilobytes at a time."""
    if isinstance(text, str | bytes):
        raise TypeError(
            "a bare string is ambiguous here: pass Path(name) for a file, or a list such as [line] for text"
        )

    def file_lines(path: Path) -> Iterator[Lines]:
        with open_binary(path) as binary:
            yield from split_lines(binary, name_of(path), encoding)

    blocks = file_lines(Path(text)) if isinstance(text, os.PathLike) else given_lines(text)
    return (lines.texts for lines in blocks)


def read_lines(text: Text, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of `text`, one by one."""
    return (line for block in read_blocks(text, encoding) for line in block)


@contextmanager
def open_binary(path: Path) -> Iterator[IO[bytes]]:
    """Open a file, compressed or not. A failure to read it inside the block becomes an `InputError`."""
    from xopen import xopen  # It loads every decompressor, which `import nncore` can do without.

    if str(path) == "-" and sys.stdin is None:
        raise InputError("cannot read standard input: it is closed")
    try:
        with xopen(sys.stdin.buffer if str(path) == "-" else path, "rb", threads=0) as binary:
            yield binary
    except (InputError, MemoryError, Warning):
        raise
    except Exception as error:  # Each decompressor has its own kind of error.
        cause = getattr(error, "strerror", None) or error
        raise InputError(f"cannot read {name_of(path)}: {cause}") from error


def split_lines(binary: IO[bytes], name: str, encoding: str | None) -> Iterator[Lines]:
    """The lines of an open file. The `encoding` is None for a kind of file that must be UTF-8."""
    return lines_of(decoded_chunks(binary, name, encoding), name, encoding, _raise)


def decoded_chunks(
    binary: IO[bytes], name: str, encoding: str | None, promptly: bool = False, scale: int = 1
) -> Iterator[Chunk]:
    """The text of an open file. `promptly` ends a chunk when a pipe pauses, and `scale` enlarges it."""
    with _decoded(binary, name, encoding) as file:
        for index, chunk in enumerate(read_chunks(file, scale * BLOCK_CHARACTERS, promptly)):
            text = chunk.text
            if index == 0 and (text.startswith("PK\3\4") or "\0ustar" in text[:263]):
                raise InputError(f"{name} is a zip or tar archive; unpack it, and name the text inside")
            if index == 0 and "\0" in text and text.count("\0") > len(text) // 8:
                raise _undecodable(name, encoding)  # UTF-16 with no byte-order mark passes for UTF-8.
            yield chunk


def lines_of(
    chunks: Iterable[Chunk],
    name: str,
    encoding: str | None,
    report: Callable[[InputError], None] | None,
    in_pieces: bool = False,
) -> Iterator[Lines]:
    """Lines end in LF or CRLF, or in CR if the text has no LF. `in_pieces` lets a long one span blocks.

    `report` is told of each line that could not be decoded. With None, such lines keep their `UNDECODABLE`.
    """
    number = 1
    for chunk, before_pause, _, goes_on in _whole_lines(chunks, in_pieces):
        if len(chunk) > MAX_LINE_CHARACTERS and len(chunk.partition("\n")[0]) > MAX_LINE_CHARACTERS:
            raise InputError(
                f"{name}, line {number}: longer than {MAX_LINE_CHARACTERS:,} characters; "
                "break plain text into lines first, as `fold -s -w 10000` does"
            )
        texts = (chunk.replace("\r\n", "\n") if "\r" in chunk else chunk).split("\n")[:-1]
        skipped = []
        if report is not None and UNDECODABLE in chunk:
            skipped = [index for index, text in enumerate(texts) if UNDECODABLE in text]
            for index in skipped:
                report(_undecodable(f"{name}, line {number + index}", encoding))
                texts[index] = ""
        yield Lines(number, texts, skipped, before_pause, goes_on)
        number += len(texts) - goes_on


def given_lines(lines: Iterable[str], scale: int = 1) -> Iterator[Lines]:
    """Python's strings in blocks. They are taken a few at a time, so that none costs a step of Python."""
    rest, number, block, length = iter(lines), 1, [], 0
    while few := list(islice(rest, LINES_AT_ONCE)):
        if odd := [kind for kind in set(map(type, few)) if not issubclass(kind, str)]:
            raise TypeError(f"each line must be a str, not {odd[0].__name__}")
        block += few
        length += sum(map(len, few)) + len(few)
        if length >= scale * BLOCK_CHARACTERS:
            yield Lines(number, block, [])
            number, block, length = number + len(block), [], 0
    if block:
        yield Lines(number, block, [])


def _raise(error: InputError) -> None:
    raise error


@contextmanager
def _decoded(binary: IO[bytes], name: str, encoding: str | None) -> Iterator[io.TextIOWrapper]:
    try:
        codec = codecs.lookup("utf-8" if encoding is None else encoding).name
        "".encode(codec)  # Refuses codecs such as base64, which are not for text.
    except LookupError:
        raise InputError(f"there is no text encoding called {encoding!r}") from None
    try:
        codec = "utf-8-sig" if codec == "utf-8" else codec
        with io.TextIOWrapper(binary, codec, "nncore.mark", newline="") as file:
            yield file
    except UnicodeError as error:
        raise _undecodable(name, encoding) from error


def _undecodable(place: str, encoding: str | None) -> InputError:
    if encoding is None:
        return InputError(f"{place} is not UTF-8; convert the file, as with iconv")
    return InputError(
        f"{place} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"
    )


def _whole_lines(chunks: Iterable[Chunk], in_pieces: bool) -> Iterator[Chunk]:
    """Chunks that each end in a line feed. They stop at a line that is too long, for the caller to refuse."""
    unfinished: list[str] = []
    length, has_line_feed, has_return = 0, False, False
    for chunk, before_pause, is_last, _ in chunks:
        has_return = has_return or "\r" in chunk
        # Until a line feed comes, carriage returns may turn out to be what ends the lines.
        may_cut = (
            in_pieces and not is_last and length >= BLOCK_CHARACTERS and (has_line_feed or not has_return)
        )
        if end := 0 if is_last else chunk.rfind("\n") + 1:
            yield Chunk("".join([*unfinished, chunk[:end]]), before_pause)
            unfinished, length, has_line_feed = [], 0, True
        elif end := chunk.rstrip().rfind(" ") + 1 if may_cut else 0:
            yield Chunk("".join([*unfinished, chunk[:end], "\n"]), goes_on=True)
            unfinished, length = [], 0
        unfinished.append(chunk[end:])
        length += len(chunk) - end
        if length > MAX_LINE_CHARACTERS and not is_last:
            yield Chunk("".join(unfinished))
            return
    last = "".join(unfinished)
    if not has_line_feed and "\n" not in last:
        last = last.replace("\r", "\n")
    if last:
        yield Chunk(last.removesuffix("\n") + "\n")
