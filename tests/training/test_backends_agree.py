"""One seed gives one training run, on every backend and when the step is recorded and replayed."""

import numpy as np
import pytest

import nncore
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec.records import OPS

LINES = ["the cat sat on the mat", "a dog ran", "the dog sat", "a cat ran to the old mat", "the mat"]
SMALL = {
    "epochs": 10,
    "batch_size": 8,
    "embedding_size": 4,
    "hidden_size": 6,
    "context": 2,
    "dropout": 0.25,
    "learning_rate": 0.05,
    "precision": "float32",
    "weight_decay": 0.01,
    "seed": 7,
}
FORMS = {
    "dense": {"preset": "lecture", "clip": 0.5},
    "one-hot": {"preset": "lecture", "inputs": "one-hot", "optimiser": "sgd", "learning_rate": 0.3},
    "sampled": {"preset": "default", "samples": 5, "history": 4, "self_normalisation": 0.1},
}


class Replaying(ArrayBackend):
    """Like a CUDA graph: it calls the step once, and from then on repeats its op calls on the same arrays."""

    name = "replaying"
    python_calls = 0

    def record(self, step):
        tape, depth = [], 0

        def taped(name, op):
            def call(*arguments, **options):
                nonlocal depth
                assert name not in ("from_numpy", "to_numpy"), "a step may not talk to the host"
                depth += 1
                result = op(*arguments, **options)
                depth -= 1
                if depth == 0:
                    tape.append((op, arguments, options, result))
                return result

            return call

        def run(times):
            if not tape:
                vars(self).update({name: taped(name, getattr(self, name)) for name in OPS})
                step()
                vars(self).clear()
                Replaying.python_calls += 1
                times -= 1
            for op, arguments, options, result in tape * times:
                overwrite(result, op(*arguments, **options))

        return run


def overwrite(old, new):
    if isinstance(old, np.ndarray):
        old[...] = new
    elif isinstance(old, tuple):
        for old_part, new_part in zip(old, new, strict=True):
            overwrite(old_part, new_part)


def train(form, backend, **changes):
    return nncore.LanguageModel.train(LINES, backend=backend, **(SMALL | FORMS[form] | changes))


def curve(model):
    return [epoch.training_loss for epoch in model.history.epochs]


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("backend", ["numpy", "numba"])
def test_the_loss_curve_is_the_references(form, backend):
    expected = curve(train(form, "reference"))
    assert sum(expected[-3:]) < sum(expected[:3])
    assert curve(train(form, backend)) == pytest.approx(expected, rel=1e-4)


@pytest.mark.parametrize("change", [{"seed": 8}, {"dropout": 0.0}])
def test_that_tolerance_tells_runs_apart(change):
    assert curve(train("dense", "numpy", **change)) != pytest.approx(curve(train("dense", "numpy")), rel=1e-2)


@pytest.mark.parametrize("form", FORMS)
def test_a_replayed_step_follows_the_same_curve(form):
    before = Replaying.python_calls
    assert curve(train(form, Replaying())) == curve(train(form, "numpy"))
    assert Replaying.python_calls == before + 1


@pytest.mark.parametrize("source", ["reference", "numpy", "numba"])
def test_a_saved_model_scores_the_same_on_every_backend(source, tmp_path):
    model, texts = train("sampled", source), [*LINES, "an unseen word", ""]
    model.save(tmp_path / "model.nnc")
    for backend in ("reference", "numpy", "numba"):
        loaded = nncore.load(tmp_path / "model.nnc", backend)
        assert loaded.backend.name == backend
        assert loaded.log_probs(texts) == pytest.approx(model.log_probs(texts), rel=1e-5)
