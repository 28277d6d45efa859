"""Finds a kernel's machine code in memory, else on disk, else by compiling it."""

import contextlib
import functools
import os
import struct
import sys
from collections.abc import Callable, Sequence
from importlib.metadata import version
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from llvmlite import binding

import nncore_jit
import nncore_spec
from nncore_jit.compiling import ENVIRONMENT_VARIABLE, LOCK, cache_folder, kept
from nncore_jit.machine_code import FEATURES, TRIPLE, link


def _fingerprint() -> str:
    """A digest of everything that decides the machine code."""
    tools = sys.version, object.__basicsize__, version("numba"), binding.llvm_version_info
    digest = xxhash.xxh3_128(repr((TRIPLE, FEATURES, tools)).encode())
    for package in (
        Path(__file__).parents[1],
        Path(nncore_jit.__file__).parent,
        Path(nncore_spec.__file__).parent,
    ):
        for source in sorted(package.rglob("*.py")):
            digest.update(source.read_bytes())
    return digest.hexdigest()


# This is taken as the sources are imported, so that a later edit cannot file old code under a new name.
FINGERPRINT = _fingerprint()

_addresses: dict[tuple[Callable[..., Any], tuple[Any, ...]], int] = {}


def directory() -> Path | None:
    return cache_folder("kernels", FINGERPRINT)


def bind(function: Callable[..., Any], arguments: Sequence[Any]) -> tuple[int, list[int]]:
    """The address of `function` compiled for these arguments, and the words that pass them to it.

    The words point to the arrays, so the caller must keep those alive.
    """
    words: list[int] = []
    key = function, _flatten(arguments, words)
    if (entry := _addresses.get(key)) is None:
        with LOCK:
            if key not in _addresses:
                _addresses[key] = _load(function, arguments, key[1])
        entry = _addresses[key]
    return entry, words


def _flatten(arguments: Sequence[Any], words: list[int]) -> tuple[Any, ...]:
    """Append one word for each array and number to `words`, and return a key for their types."""
    kinds: list[Any] = []
    for argument in arguments:
        if isinstance(argument, np.ndarray):
            words.append(id(argument))
            kinds += argument.dtype, argument.ndim
        elif isinstance(argument, tuple):
            kinds.append(_flatten(argument, words))
        elif isinstance(argument, float):
            words += struct.unpack("q", struct.pack("d", argument))
            kinds.append(float)
        else:
            words.append(argument)
            kinds.append(int)
    return tuple(kinds)


def _load(function: Callable[..., Any], arguments: Sequence[Any], kinds: tuple[Any, ...]) -> int:
    """The kernel's address. One from another package is not kept, as the fingerprint misses its edits."""
    if not function.__module__.startswith("nncore_backends.numba."):
        name = f"outside_{len(_addresses)}"
        return link(_compile(function, arguments, name), name)

    module, folder = function.__module__.rpartition(".")[2], directory()
    name = f"{module}_{function.__name__}_{xxhash.xxh32_hexdigest(repr(kinds).encode())}"

    def make() -> bytes:
        _announce(folder)
        return _compile(function, arguments, name)

    return link(kept(folder and folder / name, make), name)


def _compile(function: Callable[..., Any], arguments: Sequence[Any], name: str) -> bytes:
    from nncore_backends.numba.machine.compiler import compile_object

    return compile_object(function, arguments, name)


@functools.cache
def _announce(folder: Path | None) -> None:
    """Make the folder, and tell the user once why there is a wait and whether it will come again."""
    outlook = f"set {ENVIRONMENT_VARIABLE} to a writable folder to keep them for later runs"
    if folder:
        with contextlib.suppress(OSError):
            folder.mkdir(parents=True, exist_ok=True)
        if os.access(folder, os.W_OK):
            outlook = "later runs will reuse them"
    print(f"Compiling kernels for this processor; {outlook}.", file=sys.stderr)
