"""Runs a net on one context or one sentence, where Python's work on each op would outweigh the arithmetic.

The ops for each shape of call are recorded once and then replayed. Batches are padded, so shapes are few.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.lm.neural.network import NgramNet
from nncore.text.vocabulary import UNKNOWN
from nncore_spec import Array, TopK

MAX_K = 32
MAX_TOKENS, TOKENS_STEP = 128, 8
IDLE_ROWS = 256
"""Recordings hold arrays, so of each shape only enough for this many rows outlast a burst of threads."""

Window: TypeAlias = Sequence[int]
"""The numbers of as many words as the net reads, oldest first."""
Recording: TypeAlias = Callable[..., list[NDArray[Any]]]


class Replay:
    """Each call borrows a recording that no other call is using, so threads may share this."""

    def __init__(self, net: NgramNet) -> None:
        self._net, self._ops = net, net.output_bias.backend
        self._idle: dict[tuple[Any, ...], list[Recording]] = defaultdict(list)
        barred = np.zeros(net.output_bias.shape, np.float32)
        barred[UNKNOWN] = -np.inf
        self._chances = partial(_chances, barred=self._ops.from_numpy(barred))

    def log_probs(self, window: Window) -> NDArray[np.floating]:
        """log P(word | window) for every word."""
        [log_probs] = self._run(_log_probs, (), [window])
        return log_probs.ravel()

    def likeliest(self, window: Window, k: int) -> tuple[list[int], list[float]]:
        """The k likeliest words and their probabilities. k is at most `MAX_K`, and the number of words."""
        probabilities, words = self._run(_likeliest, (k,), [window])
        return words.tolist()[0], probabilities.tolist()[0]

    def chances(self, windows: Sequence[Window], temperature: float) -> NDArray[np.floating]:
        """For each window, softmax(logits / temperature), with no chance for `<unk>`."""
        rows = 1 << (len(windows) - 1).bit_length()
        padded = [*windows, *[windows[0]] * (rows - len(windows))]
        [chances] = self._run(self._chances, (), padded, np.float32(1 / temperature))
        return chances[: len(windows)]

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """As in `Windowed`, for one to `MAX_TOKENS` tokens."""
        padded = np.zeros(len(tokens) + -len(tokens) % TOKENS_STEP, np.int64)
        padded[: len(tokens)] = tokens
        [log_probs] = self._run(_scores, (boundary, pad), padded, np.abs(padded), np.arange(len(padded)))
        return log_probs[: len(tokens)]

    def _run(
        self, function: Callable[..., Sequence[Array]], fixed: tuple[int, ...], rows: Any, *others: ArrayLike
    ) -> list[NDArray[Any]]:
        """`function(net, *fixed, rows, *others)`. Each `fixed` and number of rows has its own recording."""
        idle = self._idle[function, fixed, len(rows)]
        try:
            recording = idle.pop()
        except IndexError:
            examples = map(np.asarray, (rows, *others))
            recording = self._ops.record_function(partial(function, self._net, *fixed), *examples)
        results = recording(rows, *others)
        if len(idle) * len(rows) < IDLE_ROWS:
            idle.append(recording)
        return results


# These are not methods: a recording would then refer to its `Replay`, and keep a dropped model in memory.


def _log_probs(net: NgramNet, windows: Array) -> list[Array]:
    return [net.output_bias.backend.log_softmax(_logits(net, windows))]


def _likeliest(net: NgramNet, k: int, windows: Array) -> TopK:
    ops = net.output_bias.backend
    return ops.top_k(ops.softmax(_logits(net, windows)), k)


def _chances(net: NgramNet, windows: Array, sharpness: Array, barred: Array) -> list[Array]:
    ops = net.output_bias.backend
    # The temperature acts on the layer's input and bias, which are far smaller than its output.
    hidden = ops.multiply(net.hidden(windows), sharpness)
    bias = ops.add(ops.multiply(net.output_bias.array, sharpness), barred)
    return [ops.softmax(ops.project(hidden, net.output_weight.array, bias))]


def _scores(
    net: NgramNet, boundary: int, pad: int, tokens: Array, targets: Array, positions: Array
) -> list[Array]:
    windows = net.output_bias.backend.windows(tokens, positions, net.window, boundary, pad)
    return [net.log_probs(windows, targets)]


def _logits(net: NgramNet, windows: Array) -> Array:
    output = net.output_weight.array, net.output_bias.array
    return net.output_bias.backend.project(net.hidden(windows), *output)
