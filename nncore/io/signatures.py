"""Recognises other programs' files by their first bytes."""

from pathlib import Path

from nncore.io.atomic import PathLike

FASTTEXT_MAGIC = (793712314).to_bytes(4, "little")


def is_fasttext_file(path: PathLike) -> bool:
    """False for a pipe too, which loses what is read from it, and for a file that cannot be read."""
    try:
        if not Path(path).is_file():
            return False
        with Path(path).open("rb") as file:
            return file.read(len(FASTTEXT_MAGIC)) == FASTTEXT_MAGIC
    except OSError:
        return False
