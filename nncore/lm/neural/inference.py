"""Runs a trained net. Small calls replay recorded ops, since Python would cost more than their arithmetic.

Batches are padded, so that few shapes need a recording.
"""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.windowed import through_net
from nncore.nn.recording import RecordingPool
from nncore.text.vocabulary import UNKNOWN
from nncore_spec import Array, TopK

MAX_K = 32
MAX_TOKENS, TOKENS_STEP = 128, 8
"""A text of up to `MAX_TOKENS` is replayed, padded to a multiple of `TOKENS_STEP`."""
SCORING_LOGITS = 1 << 22
"""How many logits are worked on at once, on a backend that would hold them all."""

Window: TypeAlias = Sequence[int]
"""The numbers of as many words as the net reads, oldest first."""


class Inference:
    """From word numbers to probabilities on the host. Threads may share it."""

    def __init__(self, net: NgramNet) -> None:
        self._net, self._run = net, RecordingPool(partial(_record, net)).run
        [words] = net.output_bias.shape
        is_fused = net.backend.implements("projection_log_probs")
        self._max_rows = None if is_fused else max(1, SCORING_LOGITS // words)
        unknown_bias = np.zeros(words, np.float32)
        unknown_bias[UNKNOWN] = -np.inf
        self._probabilities = partial(_probabilities, unknown_bias=net.backend.from_numpy(unknown_bias))

    def log_probs(self, window: Window) -> NDArray[np.floating]:
        """(words,) log P(word | window)."""
        return self._run((1, _log_probs), ([window],))[0].ravel()

    def likeliest(self, window: Window, k: int) -> tuple[list[int], list[float]]:
        """The k likeliest words and their probabilities. k is at most `MAX_K`, and the number of words."""
        probabilities, words = self._run((1, _likeliest, k), ([window],))
        return words.tolist()[0], probabilities.tolist()[0]

    def probabilities(self, windows: Sequence[Window], temperature: float) -> NDArray[np.floating]:
        """(windows, words) softmax(logits / temperature), with 0 for `<unk>`."""
        rows = 1 << (len(windows) - 1).bit_length()
        padded = [*windows, *[windows[0]] * (rows - len(windows))]
        [probabilities] = self._run((rows, self._probabilities), (padded, np.float32(1 / temperature)))
        return probabilities[: len(windows)]

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """As in `Windowed`."""
        if not 0 < len(tokens) <= min(MAX_TOKENS, self._max_rows or MAX_TOKENS):
            return through_net(self._net, self._net.log_probs, tokens, boundary, pad, self._max_rows)
        rows = len(tokens) + -len(tokens) % TOKENS_STEP
        padded = np.zeros(rows, np.int64)
        padded[: len(tokens)] = tokens
        [log_probs] = self._run((rows, _scores, boundary, pad), (padded, np.abs(padded), np.arange(rows)))
        return log_probs[: len(tokens)]


def _record(net: NgramNet, key: tuple[Any, ...], examples: Any) -> Callable[..., list[NDArray[Any]]]:
    """For a key of (rows, function, *constants), record `function(net, *constants, *inputs)`."""
    _, function, *constants = key
    replay = net.backend.record_function(partial(function, net, *constants), *map(np.asarray, examples))
    return lambda inputs: replay(*inputs)


def _log_probs(net: NgramNet, windows: Array) -> list[Array]:
    return [net.backend.log_softmax(net.logits(windows))]


def _likeliest(net: NgramNet, k: int, windows: Array) -> TopK:
    return net.backend.top_k(net.backend.softmax(net.logits(windows)), k)


def _probabilities(net: NgramNet, windows: Array, scale: Array, unknown_bias: Array) -> list[Array]:
    ops = net.backend
    # 1 / temperature scales the layer's input and bias, which are far smaller than its output.
    hidden = ops.multiply(net.hidden(windows), scale)
    bias = ops.add(ops.multiply(net.output_bias.array, scale), unknown_bias)
    return [ops.softmax(ops.project(hidden, net.output_weight.array, bias))]


def _scores(
    net: NgramNet, boundary: int, pad: int, tokens: Array, targets: Array, positions: Array
) -> list[Array]:
    windows = net.backend.windows(tokens, positions, net.window, boundary, pad)
    return [net.log_probs(windows, targets)]
