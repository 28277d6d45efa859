"""A lock file that the operating system releases when its process ends, however that happens."""

import os
import sys
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

if sys.platform == "win32":

    @contextmanager
    def locked(path: Path) -> Iterator[None]:
        """Hold the lock for the block. Raises `BlockingIOError` if somebody else holds it."""
        try:
            descriptor = os.open(path, os.O_CREAT | os.O_EXCL | os.O_TEMPORARY)
        except FileExistsError:
            raise BlockingIOError from None
        try:
            yield
        finally:
            os.close(descriptor)

    def is_locked(path: Path) -> bool:
        return path.exists()

else:
    import fcntl

    @contextmanager
    def locked(path: Path) -> Iterator[None]:
        """Hold the lock for the block. Raises `BlockingIOError` if somebody else holds it."""
        while True:
            with path.open("ab") as file:
                try:
                    fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
                except BlockingIOError:
                    raise
                except OSError:  # Some network drives have no locks, and must be usable all the same.
                    pass
                if not _is_still_named(file.fileno(), path):
                    continue  # Its holder has just finished, and deleted it.
                try:
                    yield
                    return
                finally:
                    with suppress(OSError):
                        path.unlink()

    def is_locked(path: Path) -> bool:
        """Several processes may ask at once."""
        try:
            with path.open("rb") as file:
                fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
        except OSError as error:
            return isinstance(error, BlockingIOError)
        return False

    def _is_still_named(descriptor: int, path: Path) -> bool:
        try:
            return os.path.samestat(os.fstat(descriptor), path.stat())
        except FileNotFoundError:
            return False
