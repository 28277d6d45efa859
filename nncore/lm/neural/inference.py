"""Runs a trained net, with its cache.

Small calls replay recorded ops, since Python would cost more than their arithmetic. Batches are padded, so
that few shapes need a recording.
"""

import math
from collections.abc import Callable, Sequence
from functools import lru_cache, partial
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.class_net import ClassNet
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.windowed import KERNEL_ROWS, Windowed, through_net
from nncore.nn.recording import RecordingPool
from nncore.text.vocabulary import START, UNKNOWN
from nncore_spec import Array, TopK
from nncore_spec.scoring_layers import Boosts

MAX_K = 128
MAX_TOKENS, TOKENS_STEP = 128, 8
"""A text of up to `MAX_TOKENS` is replayed, padded to a multiple of `TOKENS_STEP`."""
SCORING_LOGITS = 1 << 22
"""How many logits are worked on at once, on a backend that would hold them all."""
CACHED_LOG_PROBS, CACHED_PREFIXES = 1 << 24, 4096
"""A word scorer keeps 64 MB of whole distributions, and this many prefixes' single words."""
SINGLE_WORDS = 16
"""With classes, this many words scored one by one cost about as much as the whole distribution."""

Prefix: TypeAlias = Sequence[int]
"""The numbers of the words so far, oldest first. What a net's window has before them is `<s>`."""
Net: TypeAlias = NgramNet | ClassNet


class Inference:
    """From word numbers to probabilities on the host. Threads may share it."""

    def __init__(self, trained: NgramNet) -> None:
        ops, self.words, self.has_classes = trained.backend, trained.words, trained.classes is not None
        self._net = net = ClassNet(trained) if self.has_classes else trained
        self.cache = None if trained.cache is None else trained.cache.on_host()
        self.reach = max(net.window, self.cache.reach if self.cache else 0)
        """How many earlier tokens can change a probability."""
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

    def log_probs(self, prefix: Prefix) -> NDArray[np.floating]:
        """(words,) log P(word | prefix)."""
        [log_probs], [total] = self._run_after([prefix], _log_probs)
        log_probs -= math.log(total)
        return log_probs.ravel()

    def word_scorer(self) -> Callable[[tuple[int, ...], int], float]:
        """(prefix, word) → log P. A decoder tries many words after one prefix, so distributions are kept."""
        floats = self.words + 2 * self.reach  # A long prefix can outweigh its distribution.
        distribution = lru_cache(max(1, CACHED_LOG_PROBS // floats))(self.log_probs)
        known: Callable[[tuple[int, ...]], dict[int, float]] = lru_cache(CACHED_PREFIXES)(lambda _: {})

        def log_prob(prefix: tuple[int, ...], word: int) -> float:
            single = known(prefix)
            if self.is_light and word not in single and len(single) < SINGLE_WORDS:
                [own] = self._run((1, _target_log_probs), ([self._window(prefix)], [word]))
                if self.cache is not None:
                    own = self.cache.mixed_in(own, np.array([*prefix, word]))
                single[word] = own.item()
            return single[word] if word in single else distribution(prefix).item(word)

        return log_prob

    def likeliest(self, prefixes: Sequence[Prefix], k: int) -> TopK:
        """The (prefixes, k) probabilities and numbers of the likeliest words. k is at most `MAX_K`."""
        (probabilities, words), totals = self._run_after(prefixes, _likeliest, (k,))
        return TopK(probabilities if self.cache is None else probabilities / totals[:, None], words)

    def probabilities(self, prefixes: Sequence[Prefix], temperature: float) -> NDArray[np.floating]:
        """(prefixes, words) numbers in proportion to P^(1 / temperature), with 0 for `<unk>`."""
        return self._run_after(prefixes, self._probabilities, (), np.float32(1 / temperature))[0][0]

    def sample(
        self, prefixes: Sequence[Prefix], fractions: Sequence[NDArray[np.float32]], power: float, top_p: float
    ) -> list[int]:
        """As in `ClassNet`."""
        [words], _ = self._run_after(prefixes, _sample, (power, top_p), _padded(fractions))
        return list(words.tolist())

    def net_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        """`Windowed.window_log_probs`, without the cache."""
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

    def _run_after(
        self, prefixes: Sequence[Prefix], function: Any, constants: tuple[float, ...] = (), *inputs: Any
    ) -> tuple[list[NDArray[Any]], Any]:
        """`function(net, *constants, windows, *inputs, *boosts)`, and what boosted probabilities sum to."""
        padded = _padded(prefixes)
        boosts, totals = ((), (1,)) if self.cache is None else self.cache.boosts_after(padded)
        windows = list(map(self._window, padded))
        results = self._run((len(padded), function, *constants), (windows, *inputs, *boosts))
        return [result[: len(prefixes)] for result in results], totals[: len(prefixes)]

    def _window(self, prefix: Prefix) -> list[int]:
        width = self._net.window
        return [*[START] * (width - len(prefix)), *prefix[-width:]]


class Uncached(Windowed):
    """Scores text by the net alone."""

    def __init__(self, inference: Inference, reach: int) -> None:
        self._inference, self.reach = inference, reach

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        return self._inference.net_log_probs(tokens, boundary, pad)


def _padded(rows: Sequence[Any]) -> list[Any]:
    """The rows, and copies of the first up to a power of two."""
    return [*rows, *[rows[0]] * ((1 << (len(rows) - 1).bit_length()) - len(rows))]


def _record(net: Net, key: tuple[Any, ...], examples: Any) -> Callable[..., list[NDArray[Any]]]:
    """For a key of (rows, function, *constants), record `function(net, *constants, *inputs)`."""
    _, function, *constants = key
    replay = net.backend.record_function(partial(function, net, *constants), *map(np.asarray, examples))
    return lambda inputs: replay(*inputs)


def _log_probs(net: Net, windows: Array, *boosts: Array) -> list[Array]:
    log_probs = net.log_softmax(windows)
    return [net.backend.boost(log_probs, Boosts(*boosts)) if boosts else log_probs]


def _target_log_probs(net: Net, windows: Array, targets: Array) -> list[Array]:
    return [net.log_probs(windows, targets)]


def _likeliest(net: Net, k: int, windows: Array, *boosts: Array) -> TopK:
    return net.likeliest(windows, k, Boosts(*boosts) if boosts else None)


def _probabilities(
    net: Net, windows: Array, scale: Array, *boosts: Array, unknown_bias: Array
) -> list[Array]:
    ops = net.backend
    if isinstance(net, NgramNet) and not boosts:
        return [ops.softmax(net.scaled_logits(windows, scale, unknown_bias))]
    [log_probs] = _log_probs(net, windows, *boosts)
    return [ops.softmax(ops.add(ops.multiply(log_probs, scale), unknown_bias))]


def _sample(
    net: ClassNet, power: float, top_p: float, windows: Array, fractions: Array, *boosts: Array
) -> list[Array]:
    return [net.sample(windows, fractions, power, top_p, Boosts(*boosts) if boosts else None)]


def _scores(
    net: Net, boundary: int, pad: int, tokens: Array, targets: Array, positions: Array
) -> list[Array]:
    windows = net.backend.windows(tokens, positions, net.window, boundary, pad)
    return [net.log_probs(windows, targets)]
