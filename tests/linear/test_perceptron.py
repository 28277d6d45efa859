import pickle

import numpy as np
import pytest

from nncore import DivergenceError, InputError, SettingError, use_backend
from nncore.linear.perceptron import Perceptron

pytestmark = pytest.mark.usefixtures("on_numpy")

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def by_the_slide(x, y, rate, epochs):
    w, b, mistakes = np.zeros(x.shape[1]), 0.0, []
    for _ in range(epochs):
        mistakes.append(0)
        for row, label in zip(x, y, strict=True):
            if (1 if w @ row + b > 0 else -1) != label:
                w, b = w + rate * label * row, b + rate * label
                mistakes[-1] += 1
    return w, b, mistakes


def noise(examples=25):
    """Small whole numbers, so that all sums are exact and many scores are exactly 0."""
    generator = np.random.default_rng(0)
    return generator.integers(-2, 3, (examples, 3)), generator.choice([-1, 1], examples)


@pytest.mark.parametrize("backend", ["reference", "numpy", "numba"])
@pytest.mark.parametrize("bias", ["explicit", "constant-input"])
def test_it_follows_the_online_rule_exactly(backend, bias):
    x, y = noise()
    w, b, mistakes = by_the_slide(x, y, 0.5, 3)
    perceptron = Perceptron(0.5, epochs=3, shuffle=False, bias=bias, backend=backend).fit(x, y)
    expected = ([*w], b) if bias == "explicit" else ([b, *w], 0)
    assert (perceptron.weight.tolist(), perceptron.bias) == expected
    assert perceptron.mistakes == mistakes
    assert perceptron.scores(x).tolist() == (x @ w + b).tolist()


def test_a_score_of_zero_gives_minus_one():
    perceptron = Perceptron().partial_fit([[3, 4]], [-1], classes=[-1, 1])
    assert perceptron.weight.tolist() == [0, 0]
    assert perceptron.predict([[3, 4]]).tolist() == [-1]
    assert perceptron.partial_fit([[3, 4]], [1]).weight.tolist() == [3, 4]


def test_it_converges_on_separable_data_within_the_mistake_bound():
    x = np.random.default_rng(1).uniform(-1, 1, (80, 3))
    extended = np.insert(x, 0, 1, axis=1)
    distances = extended @ [0.2, 0.4, -0.8, 0.4]  # A unit vector.
    keep, margin = abs(distances) > 0.1, 0.1
    perceptron = Perceptron().fit(x[keep], np.sign(distances[keep]))
    assert perceptron.converged
    assert (perceptron.predict(x[keep]) == np.sign(distances[keep])).all()
    assert 0 < sum(perceptron.mistakes) <= (extended**2).sum(1).max() / margin**2


def test_it_fails_on_xor():
    xor = [-1, 1, 1, -1]
    perceptron = Perceptron(epochs=50).fit(CORNERS, xor)
    assert not perceptron.converged
    assert len(perceptron.mistakes) == 50
    assert perceptron.predict(CORNERS).tolist() != xor


def test_each_class_is_learned_against_the_rest():
    x, _ = noise()
    y = np.random.default_rng(2).choice(["ant", "bee", "cat"], len(x))
    together = Perceptron(dtype="float64").partial_fit(x, y)
    for unit, name in enumerate(together.classes):
        w, b, _ = by_the_slide(x, np.where(y == name, 1, -1), 1, 1)
        assert (together.weight[:, unit].tolist(), together.bias[unit]) == (w.tolist(), b)
    assert (together.predict(x) == together.classes[together.scores(x).argmax(1)]).all()


def test_it_learns_a_matrix_of_labels():
    and_or = [[0, 0], [0, 1], [0, 1], [1, 1]]
    assert Perceptron().fit(CORNERS, and_or).predict(CORNERS).tolist() == and_or


def test_batches_that_lack_a_class_add_up_to_one_pass():
    x, y = noise()
    stepwise = Perceptron()
    for i in range(len(x)):
        stepwise.partial_fit(x[i : i + 1], y[i : i + 1], classes=[1, -1])
    assert stepwise.weight.tolist() == by_the_slide(x, y, 1, 1)[0].tolist()


def test_fit_starts_anew_and_the_seed_decides_the_order():
    x, y = noise()
    perceptron = Perceptron(epochs=2)
    first = perceptron.fit(x, y).weight.tolist()
    assert perceptron.fit(x, y).weight.tolist() == first
    assert Perceptron(epochs=2, seed=1).fit(x, y).weight.tolist() != first


def test_it_pickles_by_value_and_goes_on_learning():
    x, y = noise()
    with use_backend("reference") as backend:
        stored = pickle.dumps(Perceptron(backend=backend).partial_fit(x, y))
    restored = pickle.loads(stored).partial_fit(x, y)
    assert restored.layer.weight.backend.name == "numpy"
    assert restored.weight.tolist() == by_the_slide(x, y, 1, 2)[0].tolist()


@pytest.mark.parametrize(
    ("x", "y", "message"),
    [
        ([1, 2], [0, 1], r"must be \(examples, features\)"),
        ([[1], [2, 3]], [0, 1], "dense matrix of numbers"),
        ([["a"], ["b"]], [0, 1], "dense matrix of numbers"),
        ([[1], [np.nan]], [0, 1], "finite"),
        ([[1], [1e300]], [0, 1], "finite float32"),
        (np.zeros((0, 2)), [], "no examples"),
        ([[1], [2]], [0, 1, 1], "2 examples"),
        ([[1], [2]], [1, 1], "two classes"),
        ([[1], [2]], [None, "a"], "cannot be sorted"),
        ([[1], [2]], [[0, 1], [2, 0]], "label 2 is not 0 or 1"),
    ],
)
def test_bad_examples_are_refused(x, y, message):
    with pytest.raises(InputError, match=message):
        Perceptron().fit(x, y)


def test_later_calls_must_suit_the_training():
    perceptron = Perceptron(bias="constant-input")
    with pytest.raises(InputError, match="call fit first"):
        perceptron.predict(CORNERS)
    perceptron.fit(CORNERS, list("aaab"))
    assert perceptron.predict(np.zeros((0, 2))).shape == (0,)
    with pytest.raises(InputError, match=r"\(examples, 2\)"):
        perceptron.predict([[1, 2, 3]])
    with pytest.raises(InputError, match="finite"):
        perceptron.predict([[1, np.inf]])
    with pytest.raises(InputError, match="'c' is not one of the known classes"):
        perceptron.partial_fit([[1, 2]], ["c"])
    with pytest.raises(InputError, match="classes differ"):
        perceptron.partial_fit([[1, 2]], ["a"], classes=["a", "c"])
    with pytest.raises(InputError, match="earlier training needs"):
        perceptron.partial_fit([[1, 2]], [[0, 1]])


@pytest.mark.parametrize(
    "settings", [{"learning_rate": 0}, {"bias": "none"}, {"epoch": 3}, {"dtype": "int64"}]
)
def test_bad_settings_are_refused(settings):
    with pytest.raises(SettingError):
        Perceptron(**settings)


def test_overflow_is_an_error():
    with pytest.raises(DivergenceError, match="overflowed"):
        Perceptron(1e30).fit([[1e30], [-1e30]], [1, -1])
