"""Trains a tiny language model through `record`, and compares its loss with the oracle's at every step."""

from collections.abc import Iterator
from functools import cache, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.conformance.check import Check, oracle_for, require
from nncore.conformance.comparison import compare
from nncore.nn.training_step import Step
from nncore.registry import use_backend
from nncore.training import TrainingSettings, fit
from nncore_spec import Array, Backend, DType
from nncore_spec.composites.batches import SAMPLE_UNIT
from nncore_spec.error_model import Estimate
from nncore_spec.samples.choices import PRODUCTS
from nncore_spec.samples.draw import Variant
from nncore_spec.tolerances import LOSS_CURVE_TOLERANCE, MARGIN

WORDS, CONTEXT, WIDTH, SAMPLES, STEPS = 11, 2, 6, 5, 16
TOKENS = np.resize([3, 5, 7, 0, 2, 4, 6, 8, 10, 0, 9, 3, 0], 52)
"""Sentences that end in 0. The padding before a sentence is 1."""

RECIPES: dict[str, dict[str, Any]] = {
    "adamw": {"learning_rate": 0.03, "weight_decay": 0.1, "clip": 0.5},
    "sparse-adamw": {"learning_rate": 0.03},
    "sgd": {"learning_rate": 0.1, "weight_decay": 0.01},
}


class TinyNet(nn.Module):
    """Embeddings, a tanh layer and a gated skip layer, with dropout and tied output weights."""

    def __init__(self, dtype: DType) -> None:
        seed = np.random.default_rng(0)
        self.embedding = nn.Embedding(WORDS, WIDTH, dropout=0.1, deviation=0.5, seed=seed, dtype=dtype)
        self.hidden = nn.Dense(CONTEXT * WIDTH, WIDTH, "tanh", dropout=0.2, seed=seed, dtype=dtype)
        self.skip = nn.GatedSkip(WIDTH, seed=seed, dtype=dtype)
        self.bias = nn.parameter((WORDS,), np.zeros, dtype)


def training_checks() -> Iterator[Check]:
    for optimiser in RECIPES:
        for variant in PRODUCTS:
            yield Check("training", f"{variant},{optimiser}", partial(_verify, optimiser, variant))


def _verify(optimiser: str, variant: Variant, backend: Backend) -> None:
    expected = _expected_curve(oracle_for(backend), optimiser)
    require(expected[-4:].mean() < 0.9 * expected[:4].mean(), "the oracle itself learns nothing")
    spread = LOSS_CURVE_TOLERANCE[variant] * expected / MARGIN
    compare(
        "the loss at step", loss_curve(backend, optimiser, variant), Estimate(expected, spread, "float64")
    )


@cache
def _expected_curve(oracle: Backend, optimiser: str) -> NDArray[np.float64]:
    return loss_curve(oracle, optimiser, "float64")


def loss_curve(ops: Backend, optimiser: str, variant: Variant) -> NDArray[np.float64]:
    """(steps,) losses. With sparse AdamW the softmax is sampled, so that all of it stays sparse."""
    dtype: DType = "float64" if variant == "float64" else "float32"
    with use_backend(ops):
        net = TinyNet(dtype)
        log_inclusion = Tensor(np.full(WORDS, np.log(SAMPLES / WORDS)), dtype=dtype)
    tokens, curve = ops.from_numpy(TOKENS), ops.full((STEPS,), 0, "float64")
    cumulative = ops.from_numpy(np.arange(1, WORDS + 1) * SAMPLES * SAMPLE_UNIT // WORDS)
    wrap = partial(Tensor.wrap, ops)

    def batch_loss(positions: Array, step: Step) -> Tensor:
        hidden = net.skip(net.hidden(net.embedding(wrap(ops.windows(tokens, positions, CONTEXT, 0, 1)))))
        op, operands = "projection_loss", [net.embedding.table, net.bias, wrap(ops.gather(tokens, positions))]
        if optimiser == "sparse-adamw":
            samples = ops.systematic_sample(cumulative, SAMPLES, step.clock, step.new_stream())
            op, operands = "sampled_projection_loss", [*operands, wrap(samples), log_inclusion]
        loss = hidden.apply(op, hidden, *operands, penalty=0.01, precision=step.precision)
        ops.scatter_add(
            curve, ops.slice(step.clock, 0, 1, 2), ops.reshape(ops.cast(loss.array, "float64"), (1,))
        )
        return loss

    precision = "reduced" if variant == "reduced" else "float32"
    shared = {"max_steps": STEPS, "batch_size": 9, "optimiser": optimiser, "precision": precision, "seed": 7}
    fit(net, batch_loss, len(TOKENS), TrainingSettings.from_mapping(shared | RECIPES[optimiser]))
    return ops.to_numpy(curve)
