import numpy as np
import pytest

from nncore.linear.logistic_regression import LogisticRegression

pytestmark = pytest.mark.usefixtures("on_numpy")

CORNERS = [[0, 0], [0, 1], [1, 0], [1, 1]]


def test_plain_gradient_descent_takes_the_textbook_steps():
    generator = np.random.default_rng(0)
    x, y = generator.normal(size=(20, 3)), generator.integers(2, size=20)
    w, b = np.zeros(3), 0.0
    for _ in range(5):
        error = 1 / (1 + np.exp(-(x @ w + b))) - y
        w, b = w - 0.5 * error @ x / 20, b - 0.5 * error.mean()
    settings = {"optimiser": "sgd", "momentum": 0, "schedule": "constant", "learning_rate": 0.5, "epochs": 5}
    model = LogisticRegression(dtype="float64", **settings).fit(x, y)
    np.testing.assert_allclose([*model.weight, model.bias], [*w, b], rtol=1e-12)


def test_probabilities_reach_the_frequencies_of_the_classes():
    x, y = [[0]] * 4 + [[1]] * 4, list("aabc") + list("abcc")
    model = LogisticRegression().fit(x, y)
    np.testing.assert_allclose(
        model.probabilities([[0], [1]]), [[0.5, 0.25, 0.25], [0.25, 0.25, 0.5]], atol=0.01
    )
    assert model.predict([[0], [1]]).tolist() == ["a", "c"]


def test_it_learns_and_and_or_but_not_xor():
    labels = np.array([[0, 0, 0], [0, 1, 1], [0, 1, 1], [1, 1, 0]])
    model = LogisticRegression().fit(CORNERS, labels)
    assert (model.predict(CORNERS)[:, :2] == labels[:, :2]).all()
    np.testing.assert_allclose(model.probabilities(CORNERS)[:, 2], 0.5, atol=0.01)


@pytest.mark.parametrize("sampled_rows", [64, 20])
def test_the_scale_and_offset_of_a_feature_do_not_matter(sampled_rows, monkeypatch):
    monkeypatch.setattr("nncore.linear.logistic_regression.SAMPLED_ROWS", sampled_rows)
    x = np.random.default_rng(0).normal(size=(64, 2))
    y, skewed = x.sum(1) + np.sin(50 * x[:, 0]) > 0, np.insert(x * [1e-4, 1e4] + [0, 1e5], 2, 7, axis=1)
    found = [LogisticRegression(epochs=20).fit(rows, y).probabilities(rows) for rows in (x, skewed)]
    np.testing.assert_allclose(*found, atol=1e-3)


def test_quantities_are_not_taken_for_classes():
    with pytest.raises(ValueError, match="whole numbers"):
        LogisticRegression().fit(CORNERS, [0.1, 0.7, 1.3, 2.2])


def test_a_constant_feature_gets_no_weight_from_rounding_error():
    x = np.column_stack([np.linspace(-1, 3, 300), np.full(300, 0.1)])
    with_it, without = (LogisticRegression(dtype="float64").fit(part, x[:, 0] > 0) for part in (x, x[:, :1]))
    np.testing.assert_allclose(with_it.scores(x), without.scores(x[:, :1]), atol=1e-3)


def test_the_scale_of_a_feature_that_misses_the_sample_does_not_matter(monkeypatch):
    monkeypatch.setattr("nncore.linear.logistic_regression.SAMPLED_ROWS", 8)
    x = np.column_stack([np.linspace(-1, 1, 200), np.arange(200) == 100])
    small, large = (LogisticRegression().fit(z, x[:, 0] > 0).scores(z) for z in (x, x * [1, 1e6]))
    np.testing.assert_allclose(small, large, atol=1e-3)
