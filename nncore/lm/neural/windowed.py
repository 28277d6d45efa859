"""Scores each token from a fixed window of earlier ones, with or without the softmax."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore.lm.scoring import TokenScorer
from nncore.text.array_types import Integers, Keys
from nncore.text.hashing import GOLDEN
from nncore.text.key_table import ABSENT, find_slot
from nncore.text.vocabulary import DOCUMENT_END, END, START, UNKNOWN
from nncore_jit.host import kernel
from nncore_spec import Array, Backend

KERNEL_ROWS = 1 << 18
"""How many tokens a light kernel gets at once. It sorts them by class, and Python's share must be small."""
TABLE_BLOCK_SCALE = 4
"""A net that is mostly table look-ups takes larger blocks, as reading text evicts them from the cache."""


class Windowed(TokenScorer):
    """Scores sentences and documents alike: they differ only in the token at which the window stops."""

    scores_on_host = False

    @abstractmethod
    def window_log_probs(self, tokens: Integers, boundary: int, pad: int) -> NDArray[np.floating]:
        """(tokens,) scores. In a window, a `boundary` token and all before it are replaced by `pad`.

        `DOCUMENT_END` is scored as `END`.
        """

    def token_log_probs(self, tokens: Integers, bos: bool = True) -> NDArray[np.floating]:
        return self.window_log_probs(tokens, END, START if bos else UNKNOWN)

    def block_log_probs(
        self, tokens: Integers, starts: NDArray[np.intp] | None, bos: bool = True
    ) -> NDArray[np.floating]:
        marked, boundary = self.with_boundaries(tokens, starts)
        if boundary == END:
            return super().block_log_probs(tokens, starts, bos)
        return self.window_log_probs(marked, boundary, START if bos else UNKNOWN)[None]

    def with_boundaries(self, tokens: Integers, starts: NDArray[np.intp] | None) -> tuple[Integers, int]:
        """The tokens, with the ends of any documents marked, and the token at which a window stops."""
        if starts is None or not self.reach:
            return tokens, END
        marked = tokens.copy()
        marked[starts[1:] - 1] = DOCUMENT_END
        return marked, DOCUMENT_END


def through_net(
    ops: Backend,
    score: Callable[[Array, Array], Array],
    window: int,
    tokens: Integers,
    boundary: int,
    pad: int,
    rows: int,
    shares_prefixes: bool,
) -> NDArray[np.floating]:
    """`score(windows, targets)` for all tokens, at most `rows` at a time.

    With `shares_prefixes`, a prefix that sentences share, as a decoder's hypotheses do, is scored once.
    """
    firsts, numbers = (
        _distinct_prefixes(tokens, boundary) if shares_prefixes else (np.arange(len(tokens)), ...)
    )
    text, targets, parts = ops.from_numpy(tokens, copy=False), np.abs(tokens[firsts]), []
    for part in (slice(start, start + rows) for start in range(0, len(firsts), rows)):
        windows = ops.windows(text, ops.from_numpy(firsts[part], copy=False), window, boundary, pad)
        parts.append(score(windows, ops.from_numpy(targets[part], copy=False)))
    return np.concatenate([np.zeros(0, np.float32), *map(ops.to_numpy, parts)])[numbers]


def _distinct_prefixes(tokens: Integers, boundary: int) -> tuple[Integers, Integers]:
    """Where each distinct prefix first ends, and for each token, the number of the prefix that it ends."""
    numbers, firsts = np.empty(len(tokens), np.int64), np.empty(len(tokens), np.int64)
    slots, keys = np.full(2 << len(tokens).bit_length(), ABSENT, np.int32), np.empty(len(tokens), np.uint64)
    return firsts[: _number_prefixes(tokens, boundary, slots, keys, numbers, firsts)], numbers


@kernel
def _number_prefixes(
    tokens: Integers, boundary: int, slots: NDArray[np.int32], keys: Keys, numbers: Integers, firsts: Integers
) -> int:
    """Number the distinct runs of tokens from a boundary up to each position, and return how many there are.

    `firsts` gets the position at which each first ends. `slots` and `keys` are an empty hash table.
    """
    count, number = 0, ABSENT
    for i in range(len(tokens)):
        key = np.uint64((number << 32) + tokens[i]) * GOLDEN  # No two runs have the same key.
        slot = find_slot(slots, keys, key, key >> np.uint64(32), 0)
        if slots[slot] == ABSENT:
            slots[slot], keys[count], firsts[count] = count, key, i
            count += 1
        numbers[i] = slots[slot]
        number = ABSENT if tokens[i] == boundary else numbers[i]
    return count
