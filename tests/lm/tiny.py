"""A little grammar, and models of it that train in a moment."""

import functools
import itertools

import numpy as np

from nncore import LanguageModel

SENTENCES = [
    " ".join(words)
    for subjects, verbs in (
        (("the cat", "a dog"), ("sees", "likes")),
        (("two cats", "the dogs"), ("see", "like")),
    )
    for words in itertools.product(subjects, verbs, ("the bird", "a fish", "some mice in the barn"))
]
CORPUS = np.random.default_rng(0).choice(SENTENCES, 200).tolist()

PLAIN = {
    "preset": "lecture",
    "backend": "numpy",
    "context": 3,
    "embedding_size": 8,
    "hidden_size": 16,
    "batch_size": 64,
    "epochs": 100,
    "max_steps": 60,
    "learning_rate": 0.03,
    "dropout": 0.0,
}
FAST = {"activation": "relu", "tied": True, "self_normalisation": 1.0}
SUMS = {"decays": (0.5, 0.9), "history": 8}
FORMS = {
    "dense": {},
    "one-hot": {"inputs": "one-hot"},
    "fast": FAST,
    "sampled": {"tied": True, "samples": 6, "optimiser": "sparse-adamw", "dropout": 0.1},
    "sums and skips": {**SUMS, "skip_layers": 2},
    "document": {**SUMS, "document": True, "cache": 12},
    "classes": {**FAST, **SUMS, "direct": True, "skip_layers": 1, "softmax": "classes", "word_pairs": 20},
    "cached classes": {**FAST, "softmax": "classes", "class_steps": 0.5, "cache": 9},
    "classes over floats": {"softmax": "classes"},
    "chars": {"tokenizer": "chars"},
}


def train(corpus=CORPUS, valid=None, **changes):
    return LanguageModel.train(corpus, valid, **{**PLAIN, **changes})


@functools.cache
def trained(form):
    return train(**FORMS[form])
