"""Scores a self-normalised model by its logits alone, taking the softmax's sum to be 1."""

import numpy as np
from numpy.typing import NDArray

from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.settings import NetworkSettings
from nncore.lm.neural.tables import BAND
from nncore.lm.neural.windowed import Windowed, through_net

MAX_TABLE_BYTES = 1 << 30
MAX_TABLE_WIDTH = 1024
"""Wider layers would leave too few bits for each term of the dot product."""
MAX_TABLE_CONTEXT = 16


def suits_tables(settings: NetworkSettings, words: int) -> bool:
    """Whether the net is one ReLU layer over embeddings, and its tables stay within the limits."""
    return (
        (settings.inputs, settings.activation, settings.decays, settings.skip_layers)
        == ("dense", "relu", (), 0)
        and settings.hidden_size <= MAX_TABLE_WIDTH
        and settings.context <= MAX_TABLE_CONTEXT
        and 2 * words * (settings.context + 1) * -(-settings.hidden_size // BAND) * BAND <= MAX_TABLE_BYTES
    )


class Logits(Windowed):
    """Runs any net on its backend, with only the target's row of the output layer."""

    def __init__(self, net: NgramNet, reach: int) -> None:
        self._net, self.reach = net, reach

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        return through_net(self._net, self._net.target_logits, tokens, boundary, pad)
