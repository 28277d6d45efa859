"""A small model of each kind. `python -m tests.formats.samples` stores them for a new format version.

Files of a released version are never rewritten: they prove that users' models still open.
"""

import json
from itertools import chain
from pathlib import Path

import numpy as np

import nncore
from nncore import losses, nn, training
from nncore.classify.fasttext.classifier import FastTextClassifier
from nncore.io import model_file
from tests.classify.fasttext.files import SAMPLES
from tests.lm.filtering.prose import records

LINES = ["the cat sat on the mat", "a dog ran", "the dog sat", "a café cat ran to the old mat"] * 3
LABELLED = [("a fine film", "good"), ("a dull film", "bad"), ("fine acting", "good"), ("so dull", "bad")]
NUMBERED = [(text, 10 - 3 * i) for i, (text, _) in enumerate(LABELLED)]
ROWS = [{"size": i % 5, "note": f"n{i % 2}", "label": ["low", "mid", "high"][i % 3]} for i in range(12)]
CUSTOMERS = [
    {
        "age": 20 + i % 7 if i % 9 else None,
        "tariff": i % 4,
        "joined": f"{1 + i % 28}/{1 + i % 12}/2020",
        "plan": ["Basic", "café", None][i % 3],
        "label": i % 2 == (i % 3 == 0),
    }
    for i in range(240)
]
NAMED = [
    [(word.title(), "B-PET") if word in ("cat", "dog") else (word, "O") for word in line.split()]
    for line in LINES
]
POINTS = [[0, 0], [0, 1], [2, 0], [1, 1], [-1, 3]]
PROBES = ["the café dog sat", "an unseen fine word", ""]
REPEATS = "the old dog sat on the old dog"
SMALL = {"embedding_size": 4, "hidden_size": 5, "epochs": 20, "learning_rate": 0.05, "weight_decay": 0.0}


def train_all():
    neural = nncore.LanguageModel.train(LINES, history=4, **SMALL)
    count = nncore.CountModel.estimate(LINES, order=3)
    tagged = [(text, [label, *text.split()[-1:]]) for text, label in LABELLED]
    return {
        "neural": neural,
        "one-hot": nncore.LanguageModel.train(
            LINES, preset="lecture", inputs="one-hot", tokenizer="chars", **SMALL
        ),
        "classes": nncore.LanguageModel.train(
            LINES * 2, history=4, softmax="classes", class_steps=0.5, word_pairs=8, **SMALL
        ),
        "fast": nncore.LanguageModel.train(LINES, preset="fast", softmax="classes", **SMALL),
        "cached": nncore.LanguageModel.train(LINES, [REPEATS] * 9, history=4, cache=6, max_steps=2, **SMALL),
        "count": count,
        "calibrated": nncore.CountModel.estimate(records(120, sentences=1), order=2, holdout=0.5),
        "mixed": nncore.MixedModel([neural, count], [0.7, 0.3]),
        "classifier": nncore.TextClassifier.train(LABELLED, hidden=(4,)),
        "multi-label": nncore.TextClassifier.train(tagged, hidden=(4,)),
        "four-bits": nncore.TextClassifier.train(NUMBERED, hidden=(4,), bits=4),
        "sampled": nncore.TextClassifier.train(NUMBERED, hidden=(4,), negatives=2),
        "table": nncore.TextClassifier.train(
            ROWS, hidden=(4,), text_columns=["note"], number_columns=["size"]
        ),
        "columns": nncore.TextClassifier.train(CUSTOMERS, hidden=(4,), bins=4, epochs=5),
        "fasttext": FastTextClassifier(np.frombuffer(SAMPLES["pruned"].data, np.uint8)),
        "tagger": nncore.Tagger.train(NAMED, width=4, epochs=40),
        "perceptron": nncore.Perceptron(bias="constant-input", epochs=5).fit(POINTS, list("abcab")),
        "logistic": nncore.LogisticRegression(epochs=5).fit(POINTS, [0, 1, 1, 0, 1]),
    }


def outputs(name, model):
    if isinstance(model, nncore.Perceptron | nncore.LogisticRegression):
        return model.scores(POINTS).tolist()
    if name == "calibrated":
        return [int(verdict == "kept") for verdict in model.verdicts(records(20, 1, 1), keep_fraction=0.5)]
    if name == "cached":
        return [model.log_prob(REPEATS), *(word.probability for word in model.next_words(REPEATS[:-3]))]
    if isinstance(model, nncore.LanguageModel):
        return model.log_probs(PROBES)
    if isinstance(model, nncore.Tagger):
        spans = model.spans(["the Café Cat sat", "an unseen Dogs ran", "McCat's 42 mats", "the dog"])
        return [number for span in chain(*spans) for number in (span.start, span.end, span.confidence)]
    return model.probabilities({"table": ROWS[:3], "columns": CUSTOMERS[:3]}.get(name, PROBES)).tolist()


def train_net(checkpoint, stop_at=None):
    """Train a small net from its checkpoint, if there is one, and return its weights."""

    def progress(now):
        job.stop_requested = now.step == stop_at

    x = np.linspace(-1, 1, 16).reshape(8, 2)
    net = nn.Dense(2, 1, seed=0)
    with training.job(checkpoint, resume=True, checkpoint_seconds=0) as job:
        training.fit_arrays(net, losses.squared_error, x, x.sum(1), valid=(x, x.sum(1)), progress=progress)
    return net.weight.numpy().tolist()


if __name__ == "__main__":
    folder = Path(__file__).parent / f"version-{model_file.FORMAT_VERSION}"
    folder.mkdir()
    expected = {}
    with nncore.use_backend("numpy"):
        for name, model in train_all().items():
            model.save(folder / f"{name}.nnc")
            expected[name] = outputs(name, model)
        expected["checkpoint"] = train_net(folder / "run.checkpoint")
        train_net(folder / "run.checkpoint", stop_at=3)
    (folder / "expected.json").write_text(json.dumps(expected, indent=1) + "\n")
