"""Each composite's definition against a formula that shares no code with it.

Backward passes are left to the finite differences of the conformance suite.
"""

import numpy as np
import pytest

from nncore import get_backend
from nncore.conformance.trees import arrays_in
from nncore.conformance.trial import Trial
from nncore_spec import RowGradient
from nncore_spec.backend import Definitions
from nncore_spec.cases import cases_of
from nncore_spec.manual import is_primitive
from nncore_spec.records import OPS
from nncore_spec.records.activations import uniform_numbers
from tests.spec.test_rounded_definitions import FORMULAS as ROUNDED_FORMULAS

ACTIVATIONS = {
    "linear": lambda x: x,
    "sigmoid": lambda x: np.exp(-np.logaddexp(0, -x)),
    "tanh": np.tanh,
    "hard-tanh": lambda x: np.clip(x, -1, 1),
    "relu": lambda x: np.maximum(x, 0),
}


def logsumexp(x):
    return np.logaddexp.reduce(x, axis=1)


def log_softmax(x):
    return x - logsumexp(x)[:, None]


def pick(x, columns):
    return x[np.arange(len(x)), columns]


def dropout(x, mask):
    return (
        x if mask is None else x * (uniform_numbers(mask, x.shape) >= np.float32(mask.rate)) / (1 - mask.rate)
    )


def densify(gradient):
    if not isinstance(gradient, RowGradient):
        return gradient
    return np.tensordot(np.arange(gradient.table_rows)[:, None] == gradient.rows, gradient.values, 1)


def top_k(x, k):
    order = [sorted(range(len(row)), key=row.__getitem__, reverse=True)[:k] for row in x]
    indices = np.array(order, "int64").reshape(len(x), k)
    return np.take_along_axis(x, indices, 1), indices


def windows(tokens, positions, width, boundary, pad):
    rows = []
    for position in positions:
        start = max((i + 1 for i in range(position) if tokens[i] == boundary), default=0)
        rows.append(([pad] * width + list(tokens[start:position]))[-width:])
    return np.reshape(rows, (len(positions), width))


def systematic_sample(cumulative, size, clock, stream):
    points = (np.arange(size) + get_backend("numpy").uniform((1,), clock, stream).item()) * 2**24
    return np.minimum(np.searchsorted(cumulative, points, "right"), len(cumulative) - 1)


def embed(table, ids, mixing, mask):
    slots = table[ids] if mixing is None else np.einsum("sj,bjw->bsw", mixing, table[ids])
    return dropout(slots.reshape(len(ids), slots.shape[1] * slots.shape[2]), mask)


def embedding_bag(table, ids, weights, offsets):
    entries = np.arange(len(ids))
    return (weights * ((offsets[:-1, None] <= entries) & (entries < offsets[1:, None]))) @ table[ids]


def gather_bags(ids, weights, offsets, chosen, scales, capacity):
    entries, ends = [], [0]
    for bag, scale in zip(chosen, scales, strict=True):
        entries += [(ids[i], weights[i] * scale) for i in range(offsets[bag], offsets[bag + 1])]
        ends.append(min(len(entries), capacity))
    kept = np.reshape((entries + [(0, 0)] * capacity)[:capacity], (capacity, 2))
    return kept[:, 0], kept[:, 1], ends


def scatter_bags(table, ids, weights, offsets, values):
    return table + embedding_bag(np.eye(len(table)), ids, weights, offsets).T @ values


def projection_loss(hidden, weight, bias, targets, penalty, precision):
    z = hidden @ weight.T + bias
    return np.mean(logsumexp(z) - pick(z, targets) + penalty * logsumexp(z) ** 2)


def sampled_projection_loss(hidden, weight, bias, targets, samples, log_inclusion, penalty, precision):
    losses = []
    for z, y in zip(hidden @ weight.T + bias, targets, strict=True):
        log_z = np.logaddexp.reduce([z[y], *(z[s] - log_inclusion[s] for s in samples if s != y)])
        losses.append(log_z - z[y] + penalty * log_z**2)
    return np.mean(losses)


def sgd_step(updates, steps, rates, momentum, scale):
    for w, gradient, (v,), decay in updates:
        v = momentum * v + densify(gradient) * (scale or 1) + decay * w
        yield from (w - rates[min(steps, len(rates) - 1)] * v, v)


def adamw_step(updates, steps, rates, betas, epsilon, scale, sparse):
    for w, gradient, (m, v), decay in updates:
        g, rate, t = densify(gradient) * (scale or 1), rates[min(steps, len(rates) - 1)], steps + 1
        new_m, new_v = m + (1 - betas[0]) * (g - m), v + (1 - betas[1]) * (g**2 - v)
        change = new_m / (1 - betas[0] ** t) / (np.sqrt(new_v / (1 - betas[1] ** t)) + epsilon)
        for old, new in ((w, w * (1 - rate * decay) - rate * change), (m, new_m), (v, new_v)):
            if sparse and isinstance(gradient, RowGradient):
                untouched = np.setdiff1d(np.arange(len(w)), gradient.rows)
                new[untouched] = old[untouched]
            yield new


def adamw_mixed_step(update, ids, mixing, gradient, **options):
    rows, values, table_rows = update.gradient
    width = values.shape[1]
    mixed = np.einsum("sw,bsd->bwd", mixing, gradient.reshape(len(ids), len(mixing), width))
    whole = RowGradient(np.append(rows, ids), np.vstack([values, mixed.reshape(-1, width)]), table_rows)
    return list(adamw_step([update._replace(gradient=whole)], **options))


def perceptron_bag_pass(table, bias, ids, weights, offsets, longest, **options):
    examples = np.zeros((len(offsets) - 1, len(table)))
    for row, example in enumerate(examples):
        entries = np.arange(offsets[row], offsets[row + 1])[:longest]
        np.add.at(example, ids[entries], weights[entries])
    mistakes, weight, bias = perceptron_pass(table.T, bias, examples, **options)
    return mistakes, weight.T, bias


def perceptron_pass(weight, bias, examples, targets, rates, order, learns_bias):
    weight, bias, mistakes = weight.copy(), bias.copy(), np.zeros(len(bias))
    for row in order:
        for unit, y in enumerate(2 * targets[row] - 1):
            if (1 if weight[unit] @ examples[row] + bias[unit] > 0 else -1) != y:
                weight[unit] += rates[row] * y * examples[row]
                bias[unit] += rates[row] * y * learns_bias
                mistakes[unit] += 1
    return mistakes, weight, bias


def path_products(x, parents):
    out = x.copy()
    for node in reversed(range(len(parents))):
        if parents[node] > node:
            out[:, node] *= out[:, parents[node]]
    return out


def accumulate_slice(target, amount, axis, start):
    out = target.copy()
    np.moveaxis(out, axis, 0)[start : start + amount.shape[axis]] += np.moveaxis(amount, axis, 0)
    return out


FORMULAS = {
    "full": lambda shape, value, dtype: np.full(shape, value, dtype),
    "transpose": lambda x: x.T,
    "densify": densify,
    "pick": pick,
    "top_k": top_k,
    "accumulate": lambda target, amount: target + amount,
    "accumulate_slice": accumulate_slice,
    "sum_of_squares": lambda x: (x**2).sum(),
    "tick": lambda clock: (clock, np.add(clock, [0, 1])),
    "systematic_sample": systematic_sample,
    "windows": windows,
    "activate": lambda x, activation: ACTIVATIONS[activation](x),
    "logsumexp": logsumexp,
    "log_softmax": log_softmax,
    "softmax": lambda x: np.exp(log_softmax(x)),
    "dropout": dropout,
    "dense": lambda x, weight, bias, activation, mask, precision: dropout(
        ACTIVATIONS[activation](x @ weight + bias), mask
    ),
    "embed": embed,
    "gather_bags": gather_bags,
    "scatter_bags": scatter_bags,
    "embedding_bag": embedding_bag,
    "layer_norm": lambda x, weight, bias: ((x.T - x.mean(1)) / np.sqrt(x.var(1) + 1e-5)).T * weight + bias,
    "cross_entropy": lambda logits, targets: -pick(log_softmax(logits), targets),
    "binary_cross_entropy": lambda logits, targets: (
        targets * np.logaddexp(0, -logits) + (1 - targets) * np.logaddexp(0, logits)
    ),
    "project": lambda hidden, weight, bias, precision: hidden @ weight.T + bias,
    "projection_log_probs": lambda hidden, weight, bias, targets, precision: pick(
        log_softmax(hidden @ weight.T + bias), targets
    ),
    "projection_loss": projection_loss,
    "sampled_projection_loss": sampled_projection_loss,
    "clip_scale": lambda gradients, max_norm: min(
        1, max_norm / np.sqrt(np.sum([(densify(g) ** 2).sum() for g in gradients]))
    ),
    "sgd_step": lambda **arguments: list(sgd_step(**arguments)),
    "adamw_step": lambda **arguments: list(adamw_step(**arguments)),
    "adamw_mixed_step": adamw_mixed_step,
    "perceptron_bag_pass": perceptron_bag_pass,
    "perceptron_pass": perceptron_pass,
    "path_products": path_products,
}


def test_every_forward_composite_has_a_formula():
    assert FORMULAS.keys() | ROUNDED_FORMULAS.keys() == {
        op for op in OPS if not is_primitive(op) and not op.endswith("_backward")
    }


@pytest.mark.parametrize("op", FORMULAS)
def test_the_definition_matches_the_formula(op):
    ops, compared = get_backend("numpy"), 0
    for case in cases_of(OPS[op]):
        if case.large or case.manner != "called" or case.refusal or case.variant not in ("float64", "int64"):
            continue
        arguments = case.arguments()
        if not all(np.isfinite(x).all() for x in arrays_in(arguments).values()):
            continue
        trial = Trial(ops, OPS[op], arguments)
        trial.result = getattr(Definitions, op)(ops, **trial.arguments)
        with np.errstate(all="ignore"):
            expected = FORMULAS[op](**arguments)
        found = list(trial.outputs().values())
        if op.endswith("projection_loss"):
            found = found[:1]
        for value, wanted in zip(
            found, expected if isinstance(expected, list | tuple) else [expected], strict=True
        ):
            np.testing.assert_allclose(value, wanted, rtol=1e-10, atol=1e-10, err_msg=case.name)
            compared += 1
    assert compared > 0
