"""What scoring by a window of earlier words has in common, with or without the softmax."""

from abc import ABC, abstractmethod
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore.lm.network import NgramNet
from nncore.text.vocabulary import DOCUMENT_END, END, START, UNKNOWN
from nncore_spec import Array


class Windowed(ABC):
    """Scores sentences and documents alike: they differ only in the token at which the window stops."""

    reach: int
    scores_on_host = False

    @abstractmethod
    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """The score of each token, given those before it. A `boundary` and all before it read as `pad`.

        As a target, `DOCUMENT_END` is `END`.
        """

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        return self.window_log_probs(tokens, END, START if bos else UNKNOWN)

    def document_log_probs(
        self, tokens: NDArray[np.int64], starts: NDArray[np.intp], bos: bool = True
    ) -> NDArray[np.floating]:
        if not self.reach:
            return self.token_log_probs(tokens, bos)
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
    """`score(windows, targets)` for all tokens, at most `rows` at a time, on the net's backend."""
    ops = net.output_bias.backend
    rows = min(ops.scoring_rows, rows or ops.scoring_rows)
    text, parts = ops.from_numpy(tokens, copy=False), []
    for start in range(0, len(tokens), rows):
        targets = np.abs(tokens[start : start + rows])
        positions = ops.from_numpy(np.arange(start, start + len(targets)), copy=False)
        windows = ops.windows(text, positions, net.window, boundary, pad)
        parts.append(score(windows, ops.from_numpy(targets, copy=False)))
    return np.concatenate([np.zeros(0, np.float32), *map(ops.to_numpy, parts)])
