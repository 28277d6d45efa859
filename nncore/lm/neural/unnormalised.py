"""Scores a self-normalised model by its logits alone, taking the softmax's sum to be 1."""

from collections.abc import Callable
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.lm.neural.class_net import context_layer, pair_layer, suits_tables
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.windowed import KERNEL_ROWS, TABLE_BLOCK_SCALE, Windowed, through_net
from nncore_spec import Array
from nncore_spec.scoring_layers import Memo, TableLayer


class Logits(Windowed):
    """Reads only the target's row of the output layer. A net of one ReLU layer needs no product at all."""

    block_scale = TABLE_BLOCK_SCALE

    def __init__(self, net: NgramNet, reach: int) -> None:
        settings, self._net, self.reach = net.settings, net, reach
        self.has_tables = suits_tables(settings, net.words) and not (settings.decays or settings.skip_layers)
        self.scores_on_host = self.has_tables and net.backend.implements("table_logits")
        self._logits = _from_tables(net) if self.has_tables else net.target_logits

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        ops, rows = self._net.backend, KERNEL_ROWS if self.scores_on_host else self._net.backend.scoring_rows
        return through_net(
            ops, self._logits, self._net.window, tokens, boundary, pad, rows, not self.has_tables
        )


def _from_tables(net: NgramNet) -> Callable[[Array, Array], Array]:
    """The projection to tied embeddings is linear, so it is folded into the output's table."""
    ops, units = net.backend, net.settings.hidden_size
    weight, bias = net.output_weight.array, net.output_bias.array
    projection = next((layer for layer in net.layers if isinstance(layer, nn.Dense)), None)
    if projection is None:
        to_units = ops.from_numpy(np.eye(units, dtype=np.float32))
    else:
        to_units, shift = ops.transpose(projection.weight.array), projection.bias.array
        bias = ops.reshape(ops.project(ops.reshape(shift, (1, *shift.shape)), weight, bias), bias.shape)
    output = TableLayer(weight, to_units, ops.full((units,), 0), Memo())
    return partial(ops.table_logits, context_layer(net), pair_layer(net), output, bias)
