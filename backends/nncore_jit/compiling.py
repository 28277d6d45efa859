"""What all code that compiles CPU kernels shares: one folder of machine code, and one lock."""

import contextlib
import logging  # noqa: F401 - Numba logs, and a fork takes this module's lock too, so it must be the older.
import os
import threading
from collections.abc import Callable
from pathlib import Path

import xxhash
from platformdirs import user_cache_path

ENVIRONMENT_VARIABLE = "NNCORE_CACHE_DIR"
CHECKSUM_BYTES = 16


def fork_safe_lock() -> contextlib.AbstractContextManager[bool]:
    """A re-entrant lock that a fork waits for, or else the child would find it held for ever.

    A fork takes such locks from the newest to the oldest, so whoever holds one may take only older ones.
    """
    lock = threading.RLock()
    if hasattr(os, "register_at_fork"):
        os.register_at_fork(before=lock.acquire, after_in_parent=lock.release, after_in_child=lock.release)
    return lock


LOCK = fork_safe_lock()
"""Held while a kernel is compiled or loaded."""


def cache_folder(*parts: str) -> Path | None:
    """Where compiled kernels are kept. There is no such place for a user who has no home."""
    try:
        return Path(os.environ.get(ENVIRONMENT_VARIABLE) or user_cache_path("nncore"), *parts)
    except RuntimeError:
        return None


def kept(path: Path | None, make: Callable[[], bytes]) -> bytes:
    """The code at `path`. If it is missing or damaged, it is made, and kept there if that can be written."""
    if path is None:
        return make()
    with contextlib.suppress(OSError):
        stored = path.read_bytes()
        if stored[:CHECKSUM_BYTES] == xxhash.xxh3_128_digest(stored[CHECKSUM_BYTES:]):
            return stored[CHECKSUM_BYTES:]
    code = make()
    with contextlib.suppress(OSError):
        path.parent.mkdir(parents=True, exist_ok=True)
        draft = path.with_name(os.urandom(16).hex())
        draft.write_bytes(xxhash.xxh3_128_digest(code) + code)
        draft.replace(path)
    return code
