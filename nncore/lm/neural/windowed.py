"""Scores each token from a fixed window of earlier ones, with or without the softmax."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.network import NgramNet
from nncore.lm.scoring import TokenScorer
from nncore.text.hashing import splitmix64
from nncore.text.key_table import ABSENT, KeyArrays, KeyTable, find_slot, insert
from nncore.text.vocabulary import DOCUMENT_END, END, START, UNKNOWN
from nncore_jit.host import kernel
from nncore_spec import Array


class Windowed(TokenScorer):
    """Scores sentences and documents alike: they differ only in the token at which the window stops."""

    scores_on_host = False

    @abstractmethod
    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """(tokens,) scores. In a window, a `boundary` token and all before it are replaced by `pad`.

        `DOCUMENT_END` is scored as `END`.
        """

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        return self.window_log_probs(tokens, END, START if bos else UNKNOWN)

    def document_log_probs(
        self, tokens: NDArray[np.int64], starts: NDArray[np.intp], bos: bool = True
    ) -> NDArray[np.floating]:
        if not self.reach:
            return super().document_log_probs(tokens, starts, bos)
        marked = tokens.copy()
        marked[starts[1:] - 1] = DOCUMENT_END
        return self.window_log_probs(marked, DOCUMENT_END, START if bos else UNKNOWN)


def through_net(
    net: NgramNet,
    score: Callable[[Array, Array], Array],
    tokens: NDArray[np.int64],
    boundary: int,
    pad: int,
    rows: int | None = None,
) -> NDArray[np.floating]:
    """`score(windows, targets)` for all tokens, at most `rows` at a time, on the net's backend.

    A prefix that sentences share, as a decoder's hypotheses do, is scored once.
    """
    ops = net.backend
    rows = min(ops.scoring_rows, rows or ops.scoring_rows)
    numbers, firsts = np.empty(len(tokens), np.int64), np.empty(len(tokens), np.int64)
    table = KeyTable()
    table.reserve(len(tokens))
    _number_prefixes(tokens, boundary, table.arrays, numbers, firsts)
    firsts = firsts[: len(table)]
    text, parts = ops.from_numpy(tokens, copy=False), []
    for start in range(0, len(firsts), rows):
        positions = firsts[start : start + rows]
        windows = ops.windows(text, ops.from_numpy(positions, copy=False), net.window, boundary, pad)
        parts.append(score(windows, ops.from_numpy(np.abs(tokens[positions]), copy=False)))
    return np.concatenate([np.zeros(0, np.float32), *map(ops.to_numpy, parts)])[numbers]


@kernel
def _number_prefixes(
    tokens: NDArray[np.int64],
    boundary: int,
    table: KeyArrays,
    numbers: NDArray[np.int64],
    firsts: NDArray[np.int64],
) -> None:
    """Number each position's tokens since the last boundary. `firsts` gets each number's first position."""
    for i in range(len(tokens)):
        shorter = ABSENT if i == 0 or tokens[i - 1] == boundary else numbers[i - 1]
        key = splitmix64(np.uint64((shorter << 32) + tokens[i]))  # No two prefixes have the same key.
        slot = find_slot(table.slots, table.keys, key, key, 0)
        if table.slots[slot] == ABSENT:
            firsts[table.size[0]] = i
            insert(table, slot, key)
        numbers[i] = table.slots[slot]
