"""The classifier's net: an embedding bag and a row of numbers feed fully connected layers."""

from collections.abc import Mapping
from typing import Any, NamedTuple, Self

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.autograd.modes import step_mode
from nncore.classify import presets
from nncore.classify.settings import NetSettings
from nncore.classify.tables.layers import CategoryRows, Layout, dense_inputs
from nncore.nn.module import uniform
from nncore_spec import Activation, Array, Bags

PLAIN = Layout()
"""That of rows without bins or categories."""


class Batch(NamedTuple):
    """A bag for each example, and (examples, columns) numbers. A part is None if the net does not read it."""

    bags: Bags | None
    numbers: Array | None


class LabelRows(nn.Module):
    """An output layer with a row of weights for each label, so that a step can train a few labels alone."""

    def __init__(self, width: int, labels: int, seed: np.random.Generator) -> None:
        self.weight = nn.parameter((labels, width), uniform(width**-0.5, seed))
        self.bias = nn.parameter((labels,), np.zeros)

    def __call__(self, hidden: Tensor, labels: Array | None = None) -> Tensor:
        """The (examples, labels) scores of these labels, or of all."""
        weight, bias = (
            w if labels is None else w.rows(Tensor.wrap(w.backend, labels)) for w in self.parameters()
        )
        return hidden.apply("project", hidden, weight, bias, precision=step_mode.get().precision)


class ClassifierNet(nn.Module):
    """h = g(Σ weight·table[feature] + numbers·W + b), further hidden layers, and then `units` scores.

    With no hidden layer, the sum inside g is the scores. `features` or `columns` may be 0. The last layer
    is `output` if training samples the labels, and is otherwise the end of `rest`.
    A table's `layout` adds bins to the `columns` of plain numbers, and its categories' rows to the sum.
    """

    def __init__(
        self, features: int, columns: int, units: int, settings: NetSettings, layout: Layout = PLAIN
    ) -> None:
        widths, generator = (*settings.hidden, units), np.random.default_rng(settings.seed)
        self.activation: Activation = settings.activation if settings.hidden else "linear"
        self.dropout = nn.Dropout(settings.dropout if settings.hidden else 0)
        self.bag = nn.EmbeddingBag(features, widths[0], deviation=0) if features else None
        self.categories = CategoryRows(layout, widths[0]) if layout.categories else None
        self.columns, self.layout, inputs = columns, layout, layout.binned * layout.bins + columns
        self.dense = self.bias = self.rest = self.output = None
        if not columns:
            self.bias = nn.parameter(widths[:1], lambda shape: np.full(shape, presets.INITIAL_BIAS))
        elif features or layout.categories:
            self.dense = nn.Dense(inputs, widths[0], seed=generator)
        else:
            self.dense = nn.Dense(
                inputs, widths[0], self.activation, dropout=self.dropout.rate, seed=generator
            )
        if settings.negatives:
            self.output = LabelRows(widths[-2], units, generator)
            if len(settings.hidden) > 1:
                self.rest = nn.FeedForward(
                    settings.hidden, settings.activation, dropout=settings.dropout, seed=generator
                )
        elif settings.hidden:
            activations: list[Activation] = [*[settings.activation] * (len(widths) - 2), "linear"]
            self.rest = nn.FeedForward(widths, activations, dropout=settings.dropout, seed=generator)

    @property
    def output_bias(self) -> Tensor:
        last = self.output or (self.dense if self.rest is None else self.rest.layers[-1])
        bias = self.bias if last is None else last.bias
        assert bias is not None
        return bias

    @classmethod
    def from_weights(
        cls,
        weights: Mapping[str, NDArray[Any]] | list[NDArray[Any]],
        features: int,
        columns: int,
        units: int,
        settings: NetSettings,
        layout: Layout = PLAIN,
    ) -> Self:
        """A net with these weights, by name or from the first layer on. It may share their memory."""
        with nn.shapes_only():
            net = cls(features, columns, units, settings, layout)
        tensors = net.named_weights()
        if isinstance(weights, list):
            weights = dict(zip(tensors, weights, strict=True))
        if {name: w.shape for name, w in weights.items()} != {name: t.shape for name, t in tensors.items()}:
            raise ValueError("the weights do not fit the net's layers")
        for name, tensor in tensors.items():
            tensor.array = tensor.backend.from_numpy(weights[name], copy=False)
        return net

    def __call__(self, batch: Batch) -> Tensor:
        """(examples, units) scores."""
        values = self.before_output(batch)
        return values if self.output is None else self.output(values)

    def before_output(self, batch: Batch) -> Tensor:
        """What `output` reads, or the scores if there is no such layer."""
        ops, hidden = self.output_bias.backend, self.bias
        if self.dense is not None:
            hidden = self.dense(Tensor.wrap(ops, dense_inputs(ops, batch.numbers, self.layout)))
        assert hidden is not None
        if self.categories is not None:
            hidden = self.categories(batch.numbers) + hidden
        if self.bag is not None:
            assert batch.bags is not None
            hidden = self.bag(*(Tensor.wrap(ops, array) for array in batch.bags)) + hidden
        if self.bag is not None or self.categories is not None:
            hidden = self.dropout(hidden.activate(self.activation))
        return hidden if self.rest is None else self.rest(hidden)
