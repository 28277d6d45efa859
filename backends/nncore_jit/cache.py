"""Finds a kernel's machine code in memory, else on disk, else by compiling it."""

import contextlib
import functools
import importlib.util
import logging  # noqa: F401 - Numba logs, and a fork takes this module's lock too, so it must be the older.
import os
import sys
import threading
from collections.abc import Callable
from pathlib import Path
from typing import Any

import xxhash
from platformdirs import user_cache_path

from nncore_jit.declarations import Dependencies, Signature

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
_addresses: dict[str, int] = {}


def load(kernel: Callable[..., Any], signature: Signature, is_task: bool) -> int:
    """The address of the kernel's entry point for these types. `compiler.entries` describes both kinds."""
    from nncore_jit.machine_code import link, require_executable_memory

    def compile_it() -> bytes:
        from nncore_jit.compiler.pipeline import compile_object

        if is_task:  # A host kernel alone is soon compiled.
            _announce(folder())
        return compile_object(kernel, signature, is_task, name)

    with LOCK:
        name = f"{kernel.__name__}_{Dependencies(kernel).digest(signature, is_task, _toolchain())}"
        if name not in _addresses:
            require_executable_memory()
            _addresses[name] = link(read_or_make(name, compile_it), name)
        return _addresses[name]


def compile_ahead(key: str, exercise: Callable[[], object]) -> None:
    """Call `exercise` for the kernels that it compiles, unless the cache shows that this has been done.

    `key` describes whatever decides which kernels those are. Installing nncore again forgets all keys.
    """

    def mark() -> bytes:
        exercise()
        return b""

    facts = key, _toolchain(), Path(__file__).stat().st_mtime_ns
    read_or_make(f"ahead_{xxhash.xxh3_128_hexdigest(repr(facts).encode())}", mark)


def folder() -> Path | None:
    """Where compiled kernels are kept. There is no such place for a user who has no home."""
    try:
        return Path(os.environ.get(ENVIRONMENT_VARIABLE) or user_cache_path("nncore"), "kernels")
    except RuntimeError:
        return None


def read_or_make(name: str, make: Callable[[], bytes]) -> bytes:
    """The cache's entry of that name. If it is missing or damaged, it is made, and stored if possible."""
    if (place := folder()) is None:
        return make()
    with contextlib.suppress(OSError):
        stored = (place / name).read_bytes()
        if stored[:CHECKSUM_BYTES] == xxhash.xxh3_128_digest(stored[CHECKSUM_BYTES:]):
            return stored[CHECKSUM_BYTES:]
    code = make()
    with contextlib.suppress(OSError):
        place.mkdir(parents=True, exist_ok=True)
        draft = place / os.urandom(16).hex()
        draft.write_bytes(xxhash.xxh3_128_digest(code) + code)
        draft.replace(place / name)
    return code


@functools.cache
def _toolchain() -> str:
    """A hash of all that decides machine code, apart from the kernels: versions, processor and compiler."""
    import llvmlite
    import numpy

    from nncore_jit.machine_code import FEATURES, TRIPLE

    versions = sys.version, object.__basicsize__, llvmlite.__version__, numpy.__version__
    digest, package = xxhash.xxh3_128(repr((versions, TRIPLE, FEATURES)).encode()), Path(__file__).parent
    # Reading numba's version from this file is far quicker than importing it, or parsing its metadata.
    numba: Any = importlib.util.find_spec("numba")
    sources = Path(numba.origin).with_name("_version.py"), package / "machine_code.py", package / "target.py"
    for source in (*sources, *sorted(package.glob("compiler/*.py"))):
        digest.update(source.read_bytes())
    return digest.hexdigest()


@functools.cache
def _announce(place: Path | None) -> None:
    """Tell the user once why there is a wait, and whether it will come again."""
    outlook = f"set {ENVIRONMENT_VARIABLE} to a writable folder to keep them for later runs"
    if place:
        with contextlib.suppress(OSError):
            place.mkdir(parents=True, exist_ok=True)
        if os.access(place, os.W_OK):
            outlook = "later runs will reuse them"
    with contextlib.suppress(OSError):
        print(f"Compiling kernels for this processor; {outlook}.", file=sys.stderr)
