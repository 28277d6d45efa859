"""Small training runs whose defaults, or whose reading of the data, have changed since an earlier version.

Version N itself wrote `version-N/NAME.checkpoint` with `train(NAME, path, stop_at=2)`, and `resumed.json`
from the `outcome` of each unbroken run. Changing a run here makes those files useless.
"""

import json
import random

import nncore


def words(generator, count, first=0):
    return " ".join(f"w{first + int(6 * generator.random())}" for _ in range(count))


def prose(seed=0):
    """Raw text, in strings of two lines."""
    generator = random.Random(seed)
    return [f"{words(generator, 5)}, w0.\n{words(generator, 4)}." for _ in range(210)]


def records():
    return [json.dumps({"text": text}) for text in prose()]


def texts(count, labels):
    generator = random.Random(0)
    return [(words(generator, 6, i % labels), i % labels) for i in range(count)]


def rows(with_text):
    generator = random.Random(0)
    table = [
        {"shop_id": i, "size": i % 2 + generator.random() if i % 9 else None, "label": i % 2}
        for i in range(240)
    ]
    return [row | {"review": words(generator, 6, row["label"])} for row in table] if with_text else table


LM = {"embedding_size": 2, "hidden_size": 2, "max_steps": 6}
CLASSIFIER = {"hidden": (2,), "max_steps": 6}
WORDS = {**CLASSIFIER, "word_ngrams": 1, "max_characters": 0}
RUNS = {
    "prose": (nncore.LanguageModel, prose, LM),
    "classes": (
        nncore.LanguageModel,
        prose,
        LM | {"softmax": "classes", "word_pairs": 9, "optimiser": "muon"},
    ),
    "records": (nncore.LanguageModel, records, LM | {"field": "text"}),
    "reviews": (nncore.TextClassifier, lambda: texts(1200, 3), CLASSIFIER | {"max_features": 20}),
    "numbered": (nncore.TextClassifier, lambda: texts(300, 12), WORDS),
    "extra-columns": (nncore.TextClassifier, lambda: rows(True), WORDS),
    "numbers": (nncore.TextClassifier, lambda: rows(False), CLASSIFIER | {"impute": True}),
}


def train(name, checkpoint, stop_at=None, data=None, **changes):
    """The model, and the first step that was taken for it."""
    kind, make_data, settings = RUNS[name]
    steps = []

    def progress(now):
        steps.append(now.step)
        job.stop_requested = now.step == stop_at

    with nncore.training.job(checkpoint, resume=True, checkpoint_seconds=0) as job:
        model = kind.train(data or make_data(), progress=progress, **settings | changes)
    return model, steps[0]


def outcome(model):
    last = model.history.epochs[-1]
    return [last.step, last.training_loss, last.validation_loss]
