"""Runs a net on one context or one sentence, where Python's work on each op would outweigh the arithmetic.

The ops for each shape of call are recorded once and then replayed. Batches are padded, so shapes are few.
"""

from collections import defaultdict
from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.lm.network import NgramNet
from nncore.text.vocabulary import UNKNOWN
from nncore_spec import Array, TopK

MAX_K = 32
MAX_TOKENS, TOKENS_STEP = 128, 8

Window: TypeAlias = Sequence[int]
"""The numbers of as many words as the net reads, oldest first."""


class Replay:
    """Each call borrows a recording that no other call is using, so threads may share this."""

    def __init__(self, net: NgramNet) -> None:
        self._net, self._ops = net, net.output_bias.backend
        self._idle: dict[tuple[Any, ...], list[Callable[..., list[NDArray[Any]]]]] = defaultdict(list)
        barred = np.zeros(net.output_bias.shape, np.float32)
        barred[UNKNOWN] = -np.inf
        self._barred = self._ops.from_numpy(barred)

    def log_probs(self, window: Window) -> NDArray[np.floating]:
        """log P(word | window) for every word."""
        [log_probs] = self._run(self._log_probs, (), [window])
        return log_probs.ravel()

    def likeliest(self, window: Window, k: int) -> tuple[list[int], list[float]]:
        """The k likeliest words and their probabilities. k is at most `MAX_K`, and the number of words."""
        probabilities, words = self._run(self._likeliest, (k,), [window])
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
        [log_probs] = self._run(self._scores, (boundary, pad), padded, np.abs(padded), np.arange(len(padded)))
        return log_probs[: len(tokens)]

    def _run(
        self, function: Callable[..., Sequence[Array]], fixed: tuple[int, ...], rows: Any, *others: ArrayLike
    ) -> list[NDArray[Any]]:
        """`function(*fixed, rows, *others)`. Only `fixed` and the number of rows need a new recording."""
        idle = self._idle[function.__name__, fixed, len(rows)]
        try:
            recording = idle.pop()
        except IndexError:
            examples = map(np.asarray, (rows, *others))
            recording = self._ops.record_function(partial(function, *fixed), *examples)
        results = recording(rows, *others)
        idle.append(recording)
        return results

    def _log_probs(self, windows: Array) -> list[Array]:
        return [self._ops.log_softmax(self._logits(windows))]

    def _likeliest(self, k: int, windows: Array) -> TopK:
        return self._ops.top_k(self._ops.softmax(self._logits(windows)), k)

    def _chances(self, windows: Array, sharpness: Array) -> list[Array]:
        ops, net = self._ops, self._net
        # The temperature acts on the layer's input and bias, which are far smaller than its output.
        hidden = ops.multiply(net.hidden(windows), sharpness)
        bias = ops.add(ops.multiply(net.output_bias.array, sharpness), self._barred)
        return [ops.softmax(ops.project(hidden, net.output_weight.array, bias))]

    def _scores(
        self, boundary: int, pad: int, tokens: Array, targets: Array, positions: Array
    ) -> list[Array]:
        net = self._net
        windows = self._ops.windows(tokens, positions, net.window, boundary, pad)
        return [net.log_probs(windows, targets)]

    def _logits(self, windows: Array) -> Array:
        net = self._net
        return self._ops.project(net.hidden(windows), net.output_weight.array, net.output_bias.array)
