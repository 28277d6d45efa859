"""Tasks: kernels that native threads call without the interpreter, with their arguments in 64-bit words."""

import struct
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np

from nncore_jit.cache import load
from nncore_jit.declarations import Signature

_entries: dict[tuple[Callable[..., Any], Signature], int] = {}


def prepare(kernel: Callable[..., Any], arguments: Sequence[Any]) -> tuple[int, list[int]]:
    """An entry point and its words, such that `entry(words, first)` in C runs `kernel(first, *arguments)`.

    `first` is an integer. The words point to the arrays, so the caller must keep those alive.
    """
    words: list[int] = []
    key = kernel, _flatten(arguments, words)
    if (entry := _entries.get(key)) is None:
        entry = _entries[key] = load(kernel, (int, *key[1]), is_task=True)
    return entry, words


def _flatten(arguments: Sequence[Any], words: list[int]) -> Signature:
    """Append a word for each array and number to `words`. One compiled kernel serves every array layout."""
    signature: list[Any] = []
    for argument in arguments:
        if type(argument) is int:  # The commonest case, and the quickest to test.
            words.append(argument)
            signature.append(int)
        elif isinstance(argument, np.ndarray):
            words.append(id(argument))
            signature.append((argument.dtype, argument.ndim, False))
        elif isinstance(argument, tuple):
            signature.append((type(argument), _flatten(argument, words)))
        elif isinstance(argument, float):
            words += struct.unpack("q", struct.pack("d", argument))
            signature.append(float)
        elif isinstance(argument, int | np.integer | np.bool_):
            words.append(int(argument))
            signature.append(int)
        else:
            raise TypeError(f"a task cannot take a {type(argument).__name__}")
    return tuple(signature)
