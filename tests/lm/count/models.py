"""Small language models of every kind, each made once."""

from functools import cache

from nncore import CountModel, LanguageModel, MixedModel
from tests.lm.count.texts import random_lines

TRAIN, HELD_OUT = random_lines(150), random_lines(12, seed=1)


def _neural(**settings):
    shape = {"hidden_size": 8, "embedding_size": 4, "context": 2, "decays": (0.7,), "history": 6}
    steps = {"max_steps": 12, "batch_size": 32, "learning_rate": 0.1, "holdout": 0}
    return LanguageModel.train(TRAIN[:100], backend="numpy", **shape | steps | settings)


MAKERS = {
    "count": lambda: CountModel.estimate(TRAIN[50:], order=4),
    "unigram": lambda: CountModel.estimate(TRAIN, order=1),
    "chars": lambda: CountModel.estimate(TRAIN, tokenizer="chars", lowercase=True),
    "neural": _neural,
    "document": lambda: _neural(document=True),
    "short-document": lambda: _neural(document=True, decays=()),
    "mixed": lambda: MixedModel([model_of("neural"), model_of("count")], [3, 2]),
    "mixed-counts": lambda: MixedModel([model_of("count"), model_of("unigram")]),
    "mixed-document": lambda: MixedModel([model_of("count"), model_of("document"), model_of("mixed")]),
    "mixed-short-document": lambda: MixedModel([model_of("short-document"), model_of("neural")]),
}


@cache
def model_of(kind):
    return MAKERS[kind]()
