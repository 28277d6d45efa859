"""A net with a two-level softmax, as it scores: P(word) = P(class) · P(word | class), in 8 bits."""

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.lm.neural.network import DenseInput, NgramNet, slot_weights
from nncore.lm.neural.settings import NetworkSettings
from nncore.text.vocabulary import UNKNOWN
from nncore_spec import Array, Backend, TopK
from nncore_spec.composites.quantised import MAX_INPUTS
from nncore_spec.scoring_layers import (
    Boosts,
    ByteLayer,
    ClassSoftmax,
    DecayedSums,
    Memo,
    PairLayer,
    TableLayer,
    WindowNet,
)

MAX_TABLE_BYTES = 1 << 30
FEWEST_FLOAT_ROWS = 4
"""A backend may sum fewer rows in another order. The last bits could then be rounded to other bytes."""


def suits_tables(settings: NetworkSettings, words: int) -> bool:
    """Whether the net's first layer can be a `TableLayer`, and the others `ByteLayer`s."""
    sizes = settings.context, settings.hidden_size, max(1, len(settings.decays)) * settings.embedding_size
    return (
        (settings.inputs, settings.activation) == ("dense", "relu")
        and max(sizes) <= MAX_INPUTS
        and 2 * (words * settings.context + settings.word_pairs) * settings.hidden_size <= MAX_TABLE_BYTES
    )


def context_layer(net: NgramNet) -> TableLayer:
    """The part of the first layer that reads the context's words."""
    assert isinstance(net.input, DenseInput)
    dense, inputs = net.input.dense, net.settings.context * net.settings.embedding_size
    weight = net.backend.slice(dense.weight.array, 0, 0, inputs)
    return TableLayer(net.input.embedding.table.array, weight, dense.bias.array, Memo())


def pair_layer(net: NgramNet) -> PairLayer | None:
    assert isinstance(net.input, DenseInput)
    if (pairs := net.input.pairs) is None:
        return None
    table = TableLayer(pairs.embedding.table.array, pairs.dense.weight.array, pairs.dense.bias.array, Memo())
    return PairLayer(pairs.known, table)


class ClassNet:
    """It has the scoring methods of the `NgramNet` that it is made from, whose weights must not change.

    The hidden layers of a tied ReLU net are one op, in 8 and 16 bits. Other nets' stay in floats.
    """

    def __init__(self, net: NgramNet) -> None:
        assert net.classes is not None
        self.backend, self.window, self.words, self._net = net.backend, net.window, net.words, net
        is_quantised = net.settings.tied and suits_tables(net.settings, net.words)
        self._layers = _window_net(net) if is_quantised else None
        self._output = ClassSoftmax(
            ByteLayer(net.classes.weight.array, net.classes.bias.array),
            ByteLayer(net.output_weight.array, net.output_bias.array),
            self.backend.cast(net.classes.of_words.array, "int64"),
            Memo(),
        )

    def hidden(self, windows: Array) -> Array:
        ops, rows = self.backend, windows.shape[0]
        if self._layers is not None:
            return ops.window_hidden(self._layers, windows)
        if rows >= FEWEST_FLOAT_ROWS:
            return self._net.hidden(windows)
        return ops.slice(self._net.hidden(ops.concatenate([windows] * FEWEST_FLOAT_ROWS, 0)), 0, 0, rows)

    def log_probs(self, windows: Array, targets: Array) -> Array:
        if self._layers is None:
            return self.backend.class_log_probs(self._output, self.hidden(windows), targets)
        return self.backend.window_log_probs(self._layers, self._output, windows, targets)

    def log_softmax(self, windows: Array) -> Array:
        return self.backend.class_log_softmax(self._output, self.hidden(windows))

    def likeliest(self, windows: Array, k: int, boosts: Boosts | None) -> TopK:
        log_probs, words = self.backend.class_top_k(self._output, self.hidden(windows), k, boosts)
        return TopK(self.backend.exp(log_probs), words)

    def sample(
        self, windows: Array, fractions: Array, power: float, top_p: float, boosts: Boosts | None
    ) -> Array:
        """(batch,) words, each drawn with two uniform numbers. A try that fails gives `<unk>`."""
        return self.backend.class_sample(
            self._output, self.hidden(windows), fractions, UNKNOWN, power, top_p, boosts
        )


def _window_net(net: NgramNet) -> WindowNet:
    assert isinstance(net.input, DenseInput)
    ops, settings, context, sums = net.backend, net.settings, context_layer(net), None
    *skips, projection = net.layers
    assert isinstance(projection, nn.Dense)
    if settings.decays:
        weight = net.input.dense.weight.numpy()[context.weight.shape[0] :]
        sums = DecayedSums(
            ops.from_numpy(slot_weights(settings)[settings.context :]),
            _byte_layer(ops, weight, np.zeros(settings.hidden_size)),
            ops.full((settings.embedding_size,), 0) if net.direct is None else net.direct.array,
        )
    return WindowNet(
        context,
        pair_layer(net),
        sums,
        tuple(_with_norm_folded_in(ops, layer) for layer in skips if isinstance(layer, nn.GatedSkip)),
        _byte_layer(ops, projection.weight.numpy(), projection.bias.numpy()),
        Memo(),
    )


def _with_norm_folded_in(ops: Backend, layer: nn.GatedSkip) -> ByteLayer:
    """The values' and gates' layers as one. It takes over the norm's scale and shift, and its centring."""
    weight = np.hstack([layer.value.weight.numpy(), layer.gate.weight.numpy()], dtype=np.float64)
    bias = np.append(layer.value.bias.numpy(), layer.gate.bias.numpy())
    scaled, shifted = (weight * tensor.numpy()[:, None] for tensor in (layer.norm.weight, layer.norm.bias))
    return _byte_layer(ops, scaled - scaled.mean(0), bias + shifted.sum(0))


def _byte_layer(ops: Backend, weight: NDArray[np.floating], bias: NDArray[np.floating]) -> ByteLayer:
    """For an (inputs, outputs) weight."""
    return ByteLayer(*(ops.from_numpy(array.astype(np.float32)) for array in (weight.T, bias)))
