"""Scores a self-normalised model by its logits alone, taking the softmax's sum to be 1."""

import numpy as np
from numpy.typing import NDArray

from nncore.lm.network import NgramNet
from nncore.lm.network_settings import NetworkSettings
from nncore.lm.windowed import Windowed, through_net
from nncore_spec import Array


class Unnormalised(Windowed):
    def __init__(self, net: NgramNet, settings: NetworkSettings, reach: int) -> None:
        self._net, self._settings, self.reach = net, settings, reach

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        return through_net(self._net, self._logits, tokens, self._settings.window, boundary, pad)

    def _logits(self, hidden: Array, targets: Array) -> Array:
        net = self._net
        ops = net.output_bias.backend
        products = ops.multiply(hidden, ops.gather(net.output_weight.array, targets))
        return ops.add(ops.sum(products, 1), ops.gather(net.output_bias.array, targets))
