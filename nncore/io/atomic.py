"""Writes a file whole or not at all: to a temporary file in its folder, which is then renamed."""

import os
import stat
from collections.abc import Iterable, Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

from nncore.errors import ModelFileError

PathLike: TypeAlias = str | os.PathLike[str]


def check_output(path: PathLike, inputs: Iterable[PathLike | None] = ()) -> None:
    """Raise now if writing `path` later would fail, or would overwrite one of `inputs`."""
    with _temporary_beside(path) as (target, _):
        for source in inputs:
            if source is not None and target.exists() and Path(source).exists() and target.samefile(source):
                raise ModelFileError(f"{path} is also an input; choose another output path")


@contextmanager
def replacing_path(path: PathLike) -> Iterator[Path]:
    """A temporary file that takes the place of `path`, and its permissions, once it is written whole."""
    with _temporary_beside(path) as (target, temporary):
        mode = stat.S_IMODE((target if target.exists() else temporary).stat().st_mode)
        yield temporary
        _fsync(temporary, os.O_RDWR)
        with suppress(OSError):  # FAT and some network drives have no permissions.
            temporary.chmod(mode)
        temporary.replace(target)
        with suppress(OSError):  # This makes the new name outlast a power cut. Windows cannot open a folder.
            _fsync(target.parent, os.O_RDONLY)


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def _temporary_beside(path: PathLike) -> Iterator[tuple[Path, Path]]:
    """The file that `path` leads to, and an empty one in its folder that lasts as long as the block."""
    try:
        target = Path(os.path.realpath(path))
        exists = target.exists()
        if os.fspath(path) == "-" or (exists and not target.is_file()):
            raise ModelFileError(f"cannot write {path}: the output must be an ordinary file")
        if exists and not os.access(target, os.W_OK):  # Renaming would replace it all the same.
            raise ModelFileError(f"cannot write {path}: the file is read-only")
        temporary = target.with_name(f".nncore-{os.urandom(6).hex()}.tmp")
        temporary.touch(0o600 if exists else 0o666, exist_ok=False)
        try:
            yield target, temporary
        finally:
            temporary.unlink(missing_ok=True)
    except OSError as error:
        raise ModelFileError(f"cannot write {path}: {error.strerror or error}") from error
