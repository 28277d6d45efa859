"""Gives a trained net a two-level softmax.

The commonest words are classes by themselves, and k-means groups the others by their output vectors.
P(word | class) is the softmax of the trained logits within the class. The classes' own layer starts at the
mean of their words, and is then fitted to a sample of the training text, while the rest of the net stays
fixed. `fitting.py` goes on to train the two together.
"""

import math
from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.errors import DivergenceError
from nncore.lm import tuning
from nncore.lm.neural.batch_loss import NextWordLoss
from nncore.lm.neural.class_net import ClassNet
from nncore.lm.neural.network import NgramNet, WordClasses
from nncore.lm.neural.settings import NetworkSettings
from nncore.lm.neural.warm_start import has_same_classes
from nncore.optim import AdamW, schedule
from nncore_spec import Array, Backend

Floats = NDArray[np.floating]

WORDS_AT_ONCE, WINDOWS_AT_ONCE = 2048, 64
SMALLEST_FREQUENCY = 1e-12
SMALLEST_VARIANCE = 1e-3
"""Whitening raises lower variances to this share of the mean one."""


def update_classes(net: NgramNet, text: NextWordLoss, earlier: NgramNet | None = None) -> None:
    """Fit `net.classes` to the net's other weights.

    A net that started from an `earlier` one keeps its classes, unless its settings ask for others.
    """
    assert net.classes is not None
    keeps_classes = earlier is not None and has_same_classes(earlier, net)
    if earlier and keeps_classes and np.array_equal(earlier.output_bias.numpy(), net.output_bias.numpy()):
        return  # It has not been trained yet.
    ops, hidden_of = net.backend, ClassNet(net).hidden
    sample = np.linspace(0, text.tokens - 1, min(text.tokens, tuning.CLASS_STATISTICS_TOKENS), dtype=np.int64)
    with nn.Clock(net.settings.seed, backend=ops).step() as step:
        windows, _ = text.examples(ops.from_numpy(sample), step)
    mean, colouring = _moments(ops.to_numpy(hidden_of(windows)))
    frequencies = np.exp(text.log_frequencies) if earlier is None else _predicted_frequencies(net, windows)
    if earlier and earlier.classes and keeps_classes:
        class_of = earlier.classes.of_words.numpy().astype(np.int64)
        # A short text gives too few steps to catch up with the words, so each class moves as its words did.
        moved = _mean_layer(net, class_of, frequencies) - _mean_layer(earlier, class_of, frequencies)
        layer = np.column_stack([earlier.classes.weight.numpy(), earlier.classes.bias.numpy()]) + moved
    else:
        points = ops.matmul(net.output_weight.array, ops.from_numpy(colouring.astype(np.float32)))
        class_of = group_words(ops, points, frequencies, net.settings.word_classes)
        layer = _mean_layer(net, class_of, frequencies)
    net.classes.load_weights({"weight": layer[:, :-1], "bias": layer[:, -1], "of_words": class_of})
    _train(net.classes, hidden_of, text, mean, colouring, net.settings)


def _train(
    classes: WordClasses,
    hidden_of: Callable[[Array], Array],
    text: NextWordLoss,
    mean: Floats,
    colouring: Floats,
    settings: NetworkSettings,
) -> None:
    """Softmax regression from hidden vectors to the targets' classes. Whitening saves most of its steps."""
    ops, whitening, old = classes.bias.backend, np.linalg.inv(colouring).T, classes.weight.numpy()
    matrix, shift = (ops.from_numpy(x.astype(np.float32)) for x in (whitening, -mean @ whitening))
    weight, bias = (
        Tensor(x, requires_grad=True, dtype="float32", backend=ops)
        for x in (old @ colouring, classes.bias.numpy() + old @ mean)
    )
    batch = min(text.tokens, tuning.CLASS_BATCH_SIZE)
    steps = math.ceil(min(tuning.CLASS_TOKENS, text.tokens) / batch)
    optimiser = AdamW([weight, bias], schedule(tuning.CLASS_LEARNING_RATE, steps, "linear", 0))
    clock, precision = nn.Clock(settings.seed, backend=ops), ops.resolve_precision(settings.precision)
    class_of, shares = ops.cast(classes.of_words.array, "int64"), ops.full((batch,), 1 / batch)

    def take_step() -> None:
        with clock.step() as step:
            positions = ops.shuffled_batch(text.tokens, batch, step.clock, step.new_stream())
            windows, targets = text.examples(positions, step)
        white = ops.dense(hidden_of(windows), matrix, shift, precision=precision)
        logits = ops.project(white, weight.array, bias.array, precision)
        # A fused loss would also find the inputs' gradient, which is a third of its work.
        errors = ops.cross_entropy_backward(shares, logits, ops.gather(class_of, targets))
        weight.gradient = ops.matmul(errors, white, transpose_a=True, precision=precision)
        bias.gradient = ops.sum(errors, 0)
        optimiser.step()

    ops.record(take_step)(steps)
    fitted = weight.numpy() @ whitening.T
    classes.weight.assign(fitted)
    classes.bias.assign(bias.numpy() - fitted @ mean)


def group_words(ops: Backend, points: Array, frequencies: Floats, classes: int) -> NDArray[np.int64]:
    """Each word's class, by weighted k-means on (words, width) points. No class is empty."""
    by_frequency = np.argsort(-frequencies, kind="stable")
    lone = int(classes * tuning.LONE_SHARE)
    grouped, count = by_frequency[lone:], classes - lone
    weights = frequencies[grouped] ** tuning.CLUSTERING_POWER
    points = ops.gather(points, ops.from_numpy(grouped))
    weighted = ops.multiply(points, ops.from_numpy(weights[:, None].astype(np.float32)))
    seeds = weights.cumsum().searchsorted(np.linspace(0, weights.sum(), count, endpoint=False))
    centres = ops.to_numpy(ops.gather(points, ops.from_numpy(np.maximum(seeds, np.arange(count)))))
    nearest = _nearest(ops, points, centres)
    for _ in range(tuning.CLUSTERING_ROUNDS):
        sums, masses = ops.full(centres.shape, 0), np.bincount(nearest, weights, count)[:, None]
        ops.scatter_add(sums, ops.from_numpy(nearest), weighted)
        np.divide(ops.to_numpy(sums), masses, out=centres, where=masses > 0)
        nearest = _nearest(ops, points, centres)
    # An empty class takes the commonest word that is not the first of its own.
    empty = np.setdiff1d(np.arange(count), nearest)
    spare = np.delete(np.arange(len(nearest)), np.unique(nearest, return_index=True)[1])
    nearest[spare[: len(empty)]] = empty
    class_of = np.empty(len(frequencies), np.int64)
    class_of[by_frequency] = np.append(np.arange(lone), lone + nearest)
    return class_of


def _nearest(ops: Backend, points: Array, centres: Floats) -> NDArray[np.int64]:
    """The centre c with the largest x·c − |c|²/2, for each point x."""
    layer, count = (ops.from_numpy(centres), ops.from_numpy((centres**2).sum(1) / -2)), points.shape[0]
    parts = (ops.slice(points, 0, i, min(i + WORDS_AT_ONCE, count)) for i in range(0, count, WORDS_AT_ONCE))
    return np.concatenate([ops.to_numpy(ops.top_k(ops.project(x, *layer), 1).indices)[:, 0] for x in parts])


def _moments(hidden: Floats) -> tuple[Floats, Floats]:
    """The rows' mean, and L such that their covariance is LLᵀ. Then |wL|² is the variance of h·w."""
    if not np.isfinite(hidden).all():
        raise DivergenceError("training diverged in its last steps; try a lower learning rate")
    covariance = np.atleast_2d(np.cov(hidden.T, bias=True))
    floor = SMALLEST_VARIANCE * (covariance.diagonal().mean() or 1)
    return hidden.mean(0, np.float64), np.linalg.cholesky(covariance + floor * np.eye(len(covariance)))


def _predicted_frequencies(net: NgramNet, windows: Array) -> Floats:
    """(words,) the full softmax's mean over some of the windows. A short text's counts miss most words."""
    ops, rows = net.backend, np.arange(windows.shape[0])
    rows = rows[:: math.ceil(len(rows) / tuning.CLASS_FREQUENCY_TOKENS)]
    total: Floats = np.full(net.words, SMALLEST_FREQUENCY)
    for some in np.array_split(rows, math.ceil(len(rows) / WINDOWS_AT_ONCE)):
        logits = net.logits(ops.gather(windows, ops.from_numpy(some)))
        total += ops.to_numpy(ops.sum(ops.softmax(logits), 0)) / len(rows)
    return total


def _mean_layer(net: NgramNet, class_of: NDArray[np.int64], frequencies: Floats) -> Floats:
    """(classes, width + 1) weights and biases that give each class a lower bound on its words' log Σ exp.

    The bound is their mean logit plus their entropy.
    """
    shares = frequencies / np.bincount(class_of, frequencies)[class_of]
    columns = *net.output_weight.numpy().T.copy(), net.output_bias.numpy() - np.log(shares)
    return np.stack([np.bincount(class_of, shares * column) for column in columns], 1)
