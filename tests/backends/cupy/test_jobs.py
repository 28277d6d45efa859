"""Users' jobs from start to finish, against the NumPy backend."""

from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nncore
import nncore_spec
from nncore_backends.cupy import optimisers

pytestmark = pytest.mark.slow

NUMPY = nncore.get_backend("numpy")
LINES = [" ".join(f"w{n}" for n in row) for row in np.random.default_rng(0).zipf(1.3, (40, 6)) % 60]
SHORT_RUN = {"precision": "float32", "max_steps": 21, "holdout": 0}
SMALL = {"embedding_size": 8, "hidden_size": 10, "batch_size": 9, "warmup_steps": 0, "epochs": 1, **SHORT_RUN}
LANGUAGE_MODELS = {
    "lecture": {"preset": "lecture"},
    "one-hot": {"preset": "lecture", "inputs": "one-hot", "optimiser": "sgd"},
    "clipped": {"preset": "default", "samples": 8, "clip": 0.5},
    "documents": {"preset": "best", "samples": 8, "document": True, "optimiser": "sparse-adamw"},
}
TASKS = {
    "binary": lambda i: "ab"[i % 2],
    "multi-class": lambda i: "abc"[i % 3],
    "multi-label": lambda i: ["abc"[i % 3], "de"[i % 2]],
}


def assert_same_weights(found, exact, tolerance):
    for name, weights in exact.net.weights().items():
        np.testing.assert_allclose(found.net.weights()[name], weights, atol=tolerance)


def assert_same_rankings(found, exact):
    (names, chances), (exact_names, exact_chances) = zip(*found, strict=True), zip(*exact, strict=True)
    assert names == exact_names
    np.testing.assert_allclose(chances, exact_chances, atol=1e-5)


def on_cpu(model, folder):
    model.save(folder / "model.nnc")
    with nncore.use_backend(NUMPY):
        return nncore.load(folder / "model.nnc")


@pytest.mark.parametrize("recipe", LANGUAGE_MODELS)
def test_a_language_model_trains_alike_in_graphs_in_plain_calls_and_on_numpy(backend, monkeypatch, recipe):
    monkeypatch.setattr(optimisers, "ALONE_FROM", 200)

    def train(ops):
        return nncore.LanguageModel.train(LINES, backend=ops, **SMALL, **LANGUAGE_MODELS[recipe])

    recorded = train(backend)
    assert_same_weights(recorded, train(NUMPY), 1e-4)
    monkeypatch.setattr(backend, "record", lambda step: nncore_spec.Backend.record(backend, step))
    assert_same_weights(recorded, train(backend), 2e-5)


@pytest.mark.parametrize("recipe", LANGUAGE_MODELS)
def test_a_language_model_answers_alike_from_several_threads(backend, tmp_path, recipe):
    model = nncore.LanguageModel.train(LINES, backend=backend, **SMALL, **LANGUAGE_MODELS[recipe])
    exact = on_cpu(model, tmp_path)

    def check(text):
        assert model.log_prob(text) == pytest.approx(exact.log_prob(text), rel=1e-5)
        for k in (3, 35):
            assert_same_rankings(model.next_words(text, k), exact.next_words(text, k))

    with ThreadPoolExecutor(3) as pool:
        list(pool.map(check, ["", "unseen", *LINES[:4], " ".join(LINES[:3]), " ".join(LINES)]))
    assert model.evaluate(LINES).perplexity == pytest.approx(exact.evaluate(LINES).perplexity, rel=1e-5)
    options = {"count": 3, "seed": 0, "max_tokens": 5, "temperature": 0.7}
    assert list(model.sentences(**options)) == list(exact.sentences(**options))


@pytest.mark.parametrize(
    ("task", "kind"), [("binary", "logistic"), ("multi-class", "mlp"), ("multi-label", "mlp")]
)
def test_a_classifier_trains_and_predicts_alike(backend, tmp_path, task, kind):
    examples = [(line, TASKS[task](i)) for i, line in enumerate(LINES[:18])]
    model, trained_on_cpu = (
        nncore.TextClassifier.train(examples, backend=ops, model=kind, batch_size=4, **SHORT_RUN)
        for ops in (backend, NUMPY)
    )
    assert model.task == task
    assert_same_weights(model, trained_on_cpu, 1e-3)
    exact = on_cpu(model, tmp_path)
    for texts in (LINES[:1], LINES[1:2], [" ".join(LINES)], LINES):
        for rankings in zip(model.predict(texts, k=2), exact.predict(texts, k=2), strict=True):
            assert_same_rankings(*rankings)


@pytest.mark.parametrize("kind", ["Perceptron", "LogisticRegression"])
def test_a_linear_classifier_learns_alike(backend, kind):
    x = np.random.default_rng(0).integers(-3, 4, (30, 200))
    found, exact = (
        getattr(nncore, kind)(backend=ops, dtype="float64", epochs=3).fit(x, x[:, :3].argmax(1))
        for ops in (backend, NUMPY)
    )
    np.testing.assert_allclose(found.weight, exact.weight, atol=1e-6)
    np.testing.assert_array_equal(found.predict(x), exact.predict(x))
