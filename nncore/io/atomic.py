"""Guards outputs. One appears whole or not at all, and replaces nothing that its user would miss."""

import os
import stat
import threading
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, contextmanager, suppress
from pathlib import Path
from typing import TypeAlias

import xxhash

from nncore.errors import ModelFileError
from nncore.io.kinds import FileKind, other_kind
from nncore.io.locks import locked

PathLike: TypeAlias = str | os.PathLike[str]

STANDARD_INPUT, STANDARD_OUTPUT = 0, 1

_reservations: set[tuple[int, Path]] = set()
"""The thread and the file of each `reserved` block under way."""


def refuse_inputs(outputs: Iterable[PathLike], inputs: Iterable[PathLike | None]) -> None:
    """Raise if an output is an input under any name. `-` is the file behind the standard stream, if any."""
    read = {_identity(path, STANDARD_INPUT) for path in inputs if path is not None} - {None}
    for path in outputs:
        if _identity(path, STANDARD_OUTPUT) in read:
            name = "the file behind standard output" if os.fspath(path) == "-" else path
            raise ModelFileError(f"{name} is also an input; choose another output path")


@contextmanager
def reserved(path: PathLike, kind: FileKind, inputs: Iterable[PathLike | None] = ()) -> Iterator[Path]:
    """Keep `path` for this thread to write in the block, and give the file that it leads to.

    Raises at once if the path cannot be written, is one of `inputs`, holds another `kind` of file, or is
    reserved by another run. So enter the block before the work, and not only before the writing.
    """
    with ExitStack() as stack:
        with explained(path):
            target = Path(os.path.realpath(path))
            if os.fspath(path) == "-" or (target.exists() and not target.is_file()):
                raise ModelFileError(f"cannot write {path}: the output must be an ordinary file")
            refuse_inputs([path], inputs)
            _lock(target, stack)
            if target.exists():
                _refuse_precious(path, target, kind)
        yield target


@contextmanager
def replacing_path(path: PathLike, kind: FileKind) -> Iterator[Path]:
    """A draft that takes the place of `path`, and its permissions, once it is written whole."""
    with reserved(path, kind) as target, explained(path):
        draft, exists = _beside(target, f"{os.urandom(4).hex()}.tmp"), target.exists()
        draft.touch(0o600 if exists else 0o666, exist_ok=False)
        try:
            mode = stat.S_IMODE((target if exists else draft).stat().st_mode)
            yield draft
            _fsync(draft, os.O_RDWR)
            with suppress(OSError):  # FAT and some network drives have no permissions.
                draft.chmod(mode)
            draft.replace(target)
        finally:
            draft.unlink(missing_ok=True)
        with suppress(OSError):  # This makes the new name outlast a power cut. Windows cannot open a folder.
            _fsync(target.parent, os.O_RDONLY)


def _identity(path: PathLike, stream: int) -> tuple[int, int] | None:
    """What all names of an ordinary file have in common."""
    try:
        found = os.fstat(stream) if os.fspath(path) == "-" else Path(path).stat()
    except OSError:
        return None
    return (found.st_dev, found.st_ino) if stat.S_ISREG(found.st_mode) else None


def _lock(target: Path, stack: ExitStack) -> None:
    """Hold the target's lock until `stack` closes, and delete the draft of a run that was killed."""
    reservation, lock = (threading.get_ident(), target), _beside(target, "lock")
    if reservation in _reservations:
        return
    was_left = lock.exists()
    stack.enter_context(locked(lock))
    _reservations.add(reservation)
    stack.callback(_reservations.remove, reservation)
    if was_left:
        for draft in target.parent.glob(_beside(target, "*.tmp").name):
            draft.unlink(missing_ok=True)


def _refuse_precious(path: PathLike, target: Path, kind: FileKind) -> None:
    if not os.access(target, os.W_OK):  # Renaming would replace it all the same.
        raise ModelFileError(f"cannot write {path}: the file is read-only")
    if found := other_kind(target, kind):
        raise ModelFileError(
            f"{path} holds {found.value}, and would be replaced by {kind.value}; "
            "choose another output path, or delete that file"
        )


def _beside(target: Path, ending: str) -> Path:
    """A hidden file that belongs to `target`, whose own name may be too long to add to."""
    return target.with_name(f".nncore-{xxhash.xxh3_64_hexdigest(os.fsencode(target.name))}.{ending}")


def _fsync(path: Path, flags: int) -> None:
    descriptor = os.open(path, flags)
    try:
        os.fsync(descriptor)
    finally:
        os.close(descriptor)


@contextmanager
def explained(path: PathLike) -> Iterator[None]:
    """Turn a failure to lock or write `path` in the block into a message for the user."""
    try:
        yield
    except BlockingIOError:
        raise ModelFileError(f"another run is writing {path}; choose another output path") from None
    except OSError as error:
        raise ModelFileError(f"cannot write {path}: {error.strerror or error}") from error
