"""Runs a trained net. Small calls replay recorded ops, since Python would cost more than their arithmetic.

Batches are padded, so that few shapes need a recording.
"""

from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.class_net import ClassNet
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.windowed import KERNEL_ROWS, through_net
from nncore.nn.recording import RecordingPool
from nncore.text.vocabulary import UNKNOWN
from nncore_spec import Array, TopK

MAX_K = 128
MAX_TOKENS, TOKENS_STEP = 128, 8
"""A text of up to `MAX_TOKENS` is replayed, padded to a multiple of `TOKENS_STEP`."""
SCORING_LOGITS = 1 << 22
"""How many logits are worked on at once, on a backend that would hold them all."""
CACHED_LOG_PROBS, CACHED_WINDOWS = 1 << 24, 4096
"""A word scorer keeps 64 MB of whole distributions, and this many windows' single words."""
SINGLE_WORDS = 16
"""With classes, this many words scored one by one cost about as much as the whole distribution."""

Window: TypeAlias = Sequence[int]
"""The numbers of as many words as the net reads, oldest first."""
Net: TypeAlias = NgramNet | ClassNet


class Inference:
    """From word numbers to probabilities on the host. Threads may share it."""

    def __init__(self, trained: NgramNet) -> None:
        ops, self.words, self.has_classes = trained.backend, trained.words, trained.classes is not None
        self._net = net = ClassNet(trained) if self.has_classes else trained
        self._run = RecordingPool(partial(_record, net)).run
        self.is_light = self.has_classes and ops.implements("class_log_probs")
        """Whether scoring a token costs little more than reading it."""
        is_fused = ops.implements("projection_log_probs")
        held_rows = (
            ops.scoring_rows if is_fused else min(ops.scoring_rows, max(1, SCORING_LOGITS // net.words))
        )
        self._rows = KERNEL_ROWS if self.is_light else held_rows
        self._shares_prefixes = not self.is_light or trained.settings.skip_layers > 0
        unknown_bias = np.zeros(net.words, np.float32)
        unknown_bias[UNKNOWN] = -np.inf
        self._probabilities = partial(_probabilities, unknown_bias=ops.from_numpy(unknown_bias))

    def log_probs(self, window: Window) -> NDArray[np.floating]:
        """(words,) log P(word | window)."""
        return self._run((1, _log_probs), ([window],))[0].ravel()

    def word_scorer(self) -> Callable[[tuple[int, ...], int], float]:
        """(window, word) → log P. A decoder tries many words after one window, so distributions are kept."""
        distribution = lru_cache(max(1, CACHED_LOG_PROBS // self.words))(self.log_probs)
        known: Callable[[tuple[int, ...]], dict[int, float]] = lru_cache(CACHED_WINDOWS)(lambda _: {})

        def log_prob(window: tuple[int, ...], word: int) -> float:
            single = known(window)
            if self.is_light and word not in single and len(single) < SINGLE_WORDS:
                single[word] = self._run((1, _target_log_probs), ([window], [word]))[0].item()
            return single[word] if word in single else distribution(window).item(word)

        return log_prob

    def likeliest(self, windows: Sequence[Window], k: int) -> TopK:
        """The (windows, k) probabilities and numbers of the likeliest words. k is at most `MAX_K`."""
        return TopK(*self._run_padded(_likeliest, (k,), windows))

    def probabilities(self, windows: Sequence[Window], temperature: float) -> NDArray[np.floating]:
        """(windows, words) numbers in proportion to P^(1 / temperature), with 0 for `<unk>`."""
        padded = _padded(windows)
        [probabilities] = self._run((len(padded), self._probabilities), (padded, np.float32(1 / temperature)))
        return probabilities[: len(windows)]

    def sample(
        self, windows: Sequence[Window], fractions: Sequence[NDArray[np.float32]], power: float, top_p: float
    ) -> list[int]:
        """As in `ClassNet`."""
        return list(self._run_padded(_sample, (power, top_p), windows, fractions)[0].tolist())

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """As in `Windowed`."""
        net = self._net
        if not 0 < len(tokens) <= min(MAX_TOKENS, self._rows):
            text = tokens, boundary, pad
            return through_net(
                net.backend, net.log_probs, net.window, *text, self._rows, self._shares_prefixes
            )
        rows = len(tokens) + -len(tokens) % TOKENS_STEP
        padded = np.zeros(rows, np.int64)
        padded[: len(tokens)] = tokens
        [log_probs] = self._run((rows, _scores, boundary, pad), (padded, np.abs(padded), np.arange(rows)))
        return log_probs[: len(tokens)]

    def _run_padded(
        self, function: Any, constants: tuple[float, ...], *batches: Sequence[Any]
    ) -> list[NDArray[Any]]:
        inputs = list(map(_padded, batches))
        results = self._run((len(inputs[0]), function, *constants), inputs)
        return [result[: len(batches[0])] for result in results]


def _padded(rows: Sequence[Any]) -> list[Any]:
    """The rows, and copies of the first up to a power of two."""
    return [*rows, *[rows[0]] * ((1 << (len(rows) - 1).bit_length()) - len(rows))]


def _record(net: Net, key: tuple[Any, ...], examples: Any) -> Callable[..., list[NDArray[Any]]]:
    """For a key of (rows, function, *constants), record `function(net, *constants, *inputs)`."""
    _, function, *constants = key
    replay = net.backend.record_function(partial(function, net, *constants), *map(np.asarray, examples))
    return lambda inputs: replay(*inputs)


def _log_probs(net: Net, windows: Array) -> list[Array]:
    return [net.log_softmax(windows)]


def _target_log_probs(net: Net, windows: Array, targets: Array) -> list[Array]:
    return [net.log_probs(windows, targets)]


def _likeliest(net: Net, k: int, windows: Array) -> TopK:
    return net.likeliest(windows, k)


def _probabilities(net: Net, windows: Array, scale: Array, unknown_bias: Array) -> list[Array]:
    return [net.probabilities(windows, scale, unknown_bias)]


def _sample(net: ClassNet, power: float, top_p: float, windows: Array, fractions: Array) -> list[Array]:
    return [net.sample(windows, fractions, power, top_p)]


def _scores(
    net: Net, boundary: int, pad: int, tokens: Array, targets: Array, positions: Array
) -> list[Array]:
    windows = net.backend.windows(tokens, positions, net.window, boundary, pad)
    return [net.log_probs(windows, targets)]
