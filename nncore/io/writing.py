"""Writes a file that is compressed if its name says so."""

from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import IO

from nncore.io.atomic import PathLike, replacing_path
from nncore.io.formats import COMPRESSED_SUFFIXES
from nncore.io.kinds import FileKind


@contextmanager
def writing(path: PathLike, kind: FileKind) -> Iterator[IO[bytes]]:
    """Open a new file that takes the place of `path` once it has been written whole."""
    from xopen import xopen

    suffix = Path(path).suffix.lower()
    with replacing_path(path, kind) as temporary, temporary.open("wb") as file:
        if suffix in COMPRESSED_SUFFIXES:
            with xopen(file, "wb", format=suffix[1:], threads=0) as compressed:
                yield compressed
        else:
            yield file
