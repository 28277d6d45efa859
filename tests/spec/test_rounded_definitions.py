"""The 8-bit and 16-bit composites against formulas in floats that share no code with them."""

from operator import itemgetter

import numpy as np
import pytest

from nncore import get_backend
from nncore.conformance.trees import converted
from nncore_spec.cases import Case
from nncore_spec.records import OPS
from nncore_spec.scoring_layers import Memo


def rounded(x):
    step = np.abs(x).max(1, keepdims=True) / 127
    return np.rint(x / step) * step


def linear(layer, x):
    return x @ layer.weight.T + layer.bias


def look_up(layer, words):
    return layer.embeddings[words].reshape(len(words), -1) @ layer.weight + layer.bias


def find_pairs(known, windows):
    rows = {tuple(pair): row for row, pair in enumerate(known.words.tolist(), 1)}
    return np.array([rows.get(tuple(window[-2:]), 0) for window in windows.tolist()])


def look_up_pairs(pairs, windows):
    return look_up(pairs.table, find_pairs(pairs.known, windows)[:, None])


def window_hidden(net, windows):
    embeddings = net.context.embeddings
    sums = np.einsum("sw,bwe->bse", net.sums.mixing, embeddings[windows])
    hidden = look_up(net.context, windows[:, -len(net.context.weight) // embeddings.shape[1] :])
    hidden += look_up_pairs(net.pairs, windows)
    hidden = np.maximum(hidden + linear(net.sums.layer, sums.reshape(len(sums), -1)), 0)
    for layer in net.skips:
        value, gate = np.hsplit(linear(layer, hidden / np.sqrt(hidden.var(1, keepdims=True) + 1e-5)), 2)
        hidden = hidden + value / (1 + np.exp(-gate))
    return linear(net.projection, hidden) + sums[:, -1] * net.sums.direct


def table_logits(context, pairs, output, bias, windows, targets):
    hidden = np.maximum(look_up(context, windows) + look_up_pairs(pairs, windows), 0)
    return (hidden * look_up(output, targets[:, None])).sum(1) + bias[targets]


def two_levels(output, hidden):
    """P(class), and P(word | its class)."""
    of_classes, of_words = (np.exp(rounded(hidden) @ rounded(x.weight).T + x.bias) for x in output[:2])
    is_sibling = output.class_of[:, None] == output.class_of
    return of_classes / of_classes.sum(1, keepdims=True), of_words / (of_words @ is_sibling)


def class_log_softmax(output, hidden):
    of_classes, within = two_levels(output, hidden)
    return np.log(of_classes[:, output.class_of] * within)


def boost(log_probs, boosts):
    probabilities = np.exp(log_probs)
    np.add.at(probabilities, (np.arange(len(log_probs))[:, None], boosts.words), boosts.amounts)
    return np.log(probabilities)


def class_top_k(output, hidden, k, boosts):
    log_probs = boost(class_log_softmax(output, hidden), boosts)
    return -np.sort(-log_probs)[:, :k], np.argsort(-log_probs)[:, :k]


def class_sample(output, hidden, fractions, excluded, power, top_p, boosts):
    words, rows = [], zip(*two_levels(output, hidden), fractions, *boosts, strict=True)
    for of_classes, within, (first, second), boosted, amounts in rows:
        weights = of_classes[output.class_of] * within
        sums = np.append(
            of_classes**power, (weights[boosted] + amounts) ** power - weights[boosted] ** power
        ).cumsum()
        if (choice := sums.searchsorted(first * sums[-1])) < len(of_classes):
            members = np.flatnonzero(output.class_of == choice)
            word = [*members, excluded][(within[members] ** power).cumsum().searchsorted(second)]
        else:
            word = boosted[choice - len(of_classes)]
        weights[boosted] += amounts
        weights **= power
        weights[excluded] = 0
        words.append(word if weights[weights > weights[word]].sum() < top_p * weights.sum() else excluded)
    return words


def class_log_probs(output, hidden, targets):
    return class_log_softmax(output, hidden)[range(len(targets)), targets]


def window_log_probs(net, output, windows, targets):
    hidden = get_backend("numpy").window_hidden(converted(net, lambda x: x.astype(np.float32)), windows)
    return class_log_probs(output, hidden.astype(np.float64), targets)


FORMULAS = {
    "window_hidden": (window_hidden, 0.08),
    "table_logits": (table_logits, 0.005),
    "window_log_probs": (window_log_probs, 1e-5),
    "find_pairs": (find_pairs, 0),
    "class_log_softmax": (class_log_softmax, 1e-5),
    "class_log_probs": (class_log_probs, 1e-5),
    "boost": (boost, 1e-5),
    "class_top_k": (class_top_k, 1e-5),
    "class_sample": (class_sample, 0),
}
"""Each with its allowance. The first two do not round the hidden layers. Results are of size 1 to 5."""


def sample_of(op):
    return Case(
        OPS[op], "float32", {"batch": 40} | ({} if op in ("find_pairs", "boost") else {"width": 24})
    ).arguments()


@pytest.mark.parametrize("op", FORMULAS)
def test_the_definition_matches_the_formula(op):
    arguments, (formula, allowance) = sample_of(op), FORMULAS[op]
    expected = formula(**converted(arguments, lambda x: x.astype(np.float64) if x.dtype.kind == "f" else x))
    np.testing.assert_allclose(
        getattr(get_backend("numpy"), op)(**arguments), expected, rtol=0, atol=allowance
    )


def with_memos(tree):
    if not hasattr(tree, "_fields"):
        return tree
    return tree._make(Memo() if name == "memo" else with_memos(x) for name, x in tree._asdict().items())


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize("op", FORMULAS)
def test_a_memo_changes_no_result(op, backend):
    call, arguments = getattr(get_backend(backend), op), sample_of(op)
    remembering = {name: with_memos(value) for name, value in arguments.items()}
    for rows in slice(3), slice(None), slice(20, 30):
        some = {name: x[rows] for name, x in arguments.items() if getattr(x, "shape", ())[:1] == (40,)}
        if "boosts" in arguments:
            some["boosts"] = converted(arguments["boosts"], itemgetter(rows))
        np.testing.assert_array_equal(call(**remembering | some), call(**arguments | some))
