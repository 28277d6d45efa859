"""Reads lines from a file, from standard input or from an iterable."""

import codecs
import io
import os
import sys
from collections.abc import Iterable, Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import TypeAlias

from nncore.errors import InputError

Text: TypeAlias = os.PathLike[str] | Iterable[str]
"""A path, where `Path("-")` is standard input, or the lines themselves."""

MAX_LINE_CHARACTERS = 1 << 26
BLOCK_CHARACTERS = 1 << 18


def name_of(text: Text) -> str:
    """What messages call this text."""
    if not isinstance(text, os.PathLike):
        return "the text"
    return "standard input" if os.fspath(text) == "-" else os.fspath(text)


def read_blocks(text: Text, encoding: str = "utf-8") -> Iterator[list[str]]:
    """The lines of `text`, without their line feeds, a few hundred kilobytes at a time."""
    if isinstance(text, str | bytes):
        raise TypeError(
            "a bare string is ambiguous here: pass Path(name) for a file, or a list such as [line] for text"
        )
    return _file_blocks(Path(text), encoding) if isinstance(text, os.PathLike) else _iterable_blocks(text)


def read_lines(text: Text, encoding: str = "utf-8") -> Iterator[str]:
    """The lines of `text`, one by one."""
    return (line for block in read_blocks(text, encoding) for line in block)


@contextmanager
def open_text(path: Path, encoding: str = "utf-8") -> Iterator[io.TextIOWrapper]:
    """Open a file, compressed or not. Line endings are left alone, and a byte-order mark is dropped.

    A failure to read or decode it inside the block becomes an `InputError`.
    """
    from xopen import xopen  # It loads every decompressor, which `import nncore` can do without.

    try:
        codec = codecs.lookup(encoding).name
        "".encode(codec)  # Refuses codecs such as base64, which are not for text.
    except LookupError:
        raise InputError(f"there is no text encoding called {encoding!r}") from None
    name = name_of(path)
    try:
        with xopen(sys.stdin.buffer if str(path) == "-" else path, "rb", threads=0) as binary:
            yield io.TextIOWrapper(binary, "utf-8-sig" if codec == "utf-8" else codec, newline="")
    except UnicodeError as error:
        raise _undecodable(name, encoding) from error
    except InputError:
        raise
    except Exception as error:  # Each decompressor has its own kind of error.
        raise InputError(f"cannot read {name}: {getattr(error, 'strerror', None) or error}") from error


def _undecodable(place: str, encoding: str) -> InputError:
    return InputError(
        f"{place} is not {encoding} text; name its encoding with --encoding, such as cp1252 or utf-16"
    )


def _file_blocks(path: Path, encoding: str) -> Iterator[list[str]]:
    """A line ends at a line feed. A carriage return is white space, unless the file has no line feed."""
    unfinished: list[str] = []
    lines_read = unfinished_length = 0
    with open_text(path, encoding) as file:
        while chunk := file.read(BLOCK_CHARACTERS):
            if "\0" in chunk and not lines_read and chunk.count("\0") > len(chunk) // 8:
                raise _undecodable(name_of(path), encoding)
            *lines, rest = chunk.split("\n")
            if lines:
                lines[0] = "".join([*unfinished, lines[0]])
                lines_read, unfinished, unfinished_length = lines_read + len(lines), [], 0
                yield lines
            unfinished.append(rest)
            unfinished_length += len(rest)
            if unfinished_length > MAX_LINE_CHARACTERS:
                raise InputError(
                    f"{name_of(path)}, line {lines_read + 1}: longer than {MAX_LINE_CHARACTERS:,} characters"
                )
    if last := "".join(unfinished):
        yield [last] if lines_read else last.removesuffix("\r").split("\r")


def _iterable_blocks(lines: Iterable[str]) -> Iterator[list[str]]:
    block, length = [], 0
    for line in lines:
        if not isinstance(line, str):
            raise TypeError(f"each line must be a str, not {type(line).__name__}")
        block.append(line)
        length += len(line) + 1
        if length >= BLOCK_CHARACTERS:
            yield block
            block, length = [], 0
    if block:
        yield block
