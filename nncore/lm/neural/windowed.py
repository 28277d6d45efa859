"""Scores each token from a fixed window of earlier ones, with or without the softmax."""

from abc import abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.network import NgramNet
from nncore.lm.scoring import TokenScorer
from nncore.text.vocabulary import DOCUMENT_END, END, START, UNKNOWN
from nncore.text.word_table import SPREAD
from nncore_jit.host import kernel
from nncore_spec import Array

EMPTY = -1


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
    slots = np.full(2 << len(tokens).bit_length(), EMPTY, np.int32)
    firsts = firsts[: _number_prefixes(tokens, boundary, slots, numbers, firsts)]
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
    slots: NDArray[np.int32],
    numbers: NDArray[np.int64],
    firsts: NDArray[np.int64],
) -> int:
    """Number the distinct runs of tokens from a boundary up to each position, and return how many there are.

    `firsts` gets the position at which each first ends. `slots` is a hash table of their numbers.
    """
    count, mask = 0, len(slots) - 1
    for i in range(len(tokens)):
        shorter = _shorter_prefix(tokens, boundary, numbers, i)
        slot = np.int64(np.uint64((shorter << 24) + tokens[i]) * SPREAD >> np.uint64(32)) & mask
        while slots[slot] != EMPTY:
            first = firsts[slots[slot]]
            if tokens[first] == tokens[i] and _shorter_prefix(tokens, boundary, numbers, first) == shorter:
                break
            slot = (slot + 1) & mask
        if slots[slot] == EMPTY:
            slots[slot], firsts[count] = count, i
            count += 1
        numbers[i] = slots[slot]
    return count


@kernel(inline=True)
def _shorter_prefix(tokens: NDArray[np.int64], boundary: int, numbers: NDArray[np.int64], at: int) -> int:
    return EMPTY if at == 0 or tokens[at - 1] == boundary else int(numbers[at - 1])
