"""Reads text in chunks. The writer of a pipe may wait for an answer before it sends more."""

import codecs
import io
import os
import select
import stat
import sys
import time
from collections.abc import Iterator
from typing import NamedTuple

MAX_WAIT_SECONDS = 0.01
"""How long whole lines wait for others to fill their block."""


class Chunk(NamedTuple):
    text: str
    before_pause: bool = False
    is_last: bool = False
    goes_on: bool = False
    """Whether its final line feed was put in, and the line goes on in the next chunk."""


def read_chunks(file: io.TextIOWrapper, size: int, promptly: bool) -> Iterator[Chunk]:
    """About `size` characters at a time. With `promptly`, a pause in a pipe or a terminal ends a chunk."""
    if promptly and _is_live(file):
        yield from _live_chunks(file, size)
        return
    while len(text := file.read(size)) == size:
        yield Chunk(text)
    yield Chunk(text, is_last=True)


def _is_live(file: io.TextIOWrapper) -> bool:
    """Whether this is an uncompressed pipe or terminal."""
    is_direct = isinstance(getattr(file.buffer, "raw", None), io.FileIO)
    return is_direct and not stat.S_ISREG(os.fstat(file.fileno()).st_mode)


def _live_chunks(file: io.TextIOWrapper, size: int) -> Iterator[Chunk]:
    """Chunks as a pipe sends them. If it pauses after a whole line, that line's chunk is `before_pause`."""
    decode = codecs.getincrementaldecoder(file.encoding)(file.errors or "strict").decode
    text, deadline = "", 0.0
    while data := file.buffer.read1(max(size, io.DEFAULT_BUFFER_SIZE)):  # type: ignore[attr-defined]
        if not text:
            deadline = time.monotonic() + MAX_WAIT_SECONDS
        text += decode(data)
        if len(text) >= size:
            # The last whole line is kept back, so that there is a chunk to mark if a pause follows.
            last = text.rfind("\n")
            cut = len(text) if last < 0 else text.rfind("\n", 0, last) + 1
            if cut:
                yield Chunk(text[:cut])
                text, deadline = text[cut:], time.monotonic() + MAX_WAIT_SECONDS
        is_full = len(text) >= size
        if is_full or not _has_more(file, deadline):
            yield Chunk(text, before_pause=True)
            text = ""
    yield Chunk(text + decode(b"", True), is_last=True)


def _has_more(file: io.TextIOWrapper, deadline: float) -> bool:
    """Whether more arrives by the deadline. Windows cannot watch a pipe, so each read may be the last."""
    return sys.platform != "win32" and bool(
        select.select([file], [], [], max(0, deadline - time.monotonic()))[0]
    )
