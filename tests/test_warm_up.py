"""After a model's first call, no other compiles anything."""

import os
import subprocess
import sys

import numpy as np
import pytest

from nncore import CountModel, LanguageModel, LogisticRegression, Perceptron, Tagger, TextClassifier
from nncore.classify.fasttext.classifier import FastTextClassifier
from nncore.lm.mixture import MixedModel
from tests.classify.fasttext.files import Sample

pytestmark = pytest.mark.slow

LINES = [" ".join(f"w{(7 * i + j) % 1500}" for j in range(9)) for i in range(600)] * 2
TEXTS = "['', 'w1', 'unseen é', 'w1 w2 ' * 30, 'w1 zorb, ' * 2500]"
LANGUAGE_MODEL = f"""
for text in {TEXTS}:
    model.log_prob(text), model.log_probs([text] * 3), list(model.token_scores([text]))
    model.next_words(text), model.next_words(text, 32), model.next_words(text, 500), model.generate(text[:50])
model.log_probs(['w1 w2 w3'] * 9000), model.evaluate({TEXTS})
for count in 2, 3, 9, 50:
    list(model.sentences(count=count, top_k=5, top_p=0.9, max_tokens=3))
    list(model.sentences(count=count, temperature=count / 6, max_tokens=3))
"""
CLASSIFIER = f"""
for text in {TEXTS}:
    model.predict([text]), model.predict([text], k=200), model.vectors([text])
for count in 2, 5, 50, 40_000:
    texts = ['w1'] * count
    model.predict(texts, k=2), model.predict(texts, k=200), model.probabilities(texts)
"""
TAGGER = f"""
for text in {TEXTS}:
    model.tag([text.split()]), model.tag([text.split()] * 50), model.spans([text])
[model.tag([['w1'] * count]) for count in range(130)]
"""
NUMBERS = "[model.predict([[1, 2]] * count, k=2) for count in (2, 5, 50, 40_000)]"


def neural(**settings):
    return LanguageModel.train(LINES, epochs=1, hidden_size=16, embedding_size=8, **settings)


def classifier(label, **settings):
    return TextClassifier.train([(line, label(i)) for i, line in enumerate(LINES)], epochs=1, **settings)


CASES = {
    "neural": (neural, "model.log_prob('w1')", LANGUAGE_MODEL),
    "words": (lambda: neural(preset="fast", tokenizer="words"), "model.next_words('w1')", LANGUAGE_MODEL),
    "classes": (lambda: neural(softmax="classes"), "model.log_prob('w1')", LANGUAGE_MODEL),
    "count": (lambda: CountModel.estimate(LINES), "model.log_prob('w1')", LANGUAGE_MODEL),
    "chars": (lambda: neural(tokenizer="chars", max_steps=9), "model.evaluate(['w1'])", LANGUAGE_MODEL),
    "unnormalised": (
        neural,
        "list(model.unnormalised_scores(['w1']))",
        f"{LANGUAGE_MODEL}[list(model.unnormalised_scores([text])) for text in {TEXTS}]",
    ),
    "numpy": (
        lambda: neural(backend="numpy"),
        "model = nncore.load(sys.argv[1], 'numpy'); model.log_prob('w1')",
        LANGUAGE_MODEL,
    ),
    "count of characters": (
        lambda: CountModel.estimate(LINES, tokenizer="chars"),
        "next(model.sentences())",
        LANGUAGE_MODEL,
    ),
    "mixture": (
        lambda: MixedModel([CountModel.estimate(LINES), neural()]),
        "model.log_probs(['w1'])",
        LANGUAGE_MODEL,
    ),
    **{
        f"incremental, {kind}": (
            train,
            "scorer = nncore.IncrementalScorer(model); scorer.step(scorer.start(), 'w1')",
            f"{LANGUAGE_MODEL}scorer.end(scorer.step_word(scorer.start(False), 'zorb').state)",
        )
        for kind, train in {"neural": neural, "count": lambda: CountModel.estimate(LINES)}.items()
    },
    **{
        f"{kind.kind}, {classes} classes": (
            lambda kind=kind, classes=classes: kind().fit(np.eye(6), np.arange(6) % classes),
            "model.predict([[1] * 6])",
            "[model.predict([[1] * 6] * count) for count in (2, 5, 50, 40_000)]",
        )
        for kind in (Perceptron, LogisticRegression)
        for classes in (2, 3)
    },
    **{
        f"tagger of {tags}": (
            lambda tags=tags: Tagger.train([(line.split()[:2], tags) for line in LINES], epochs=1),
            "model.tag([['w1']])",
            TAGGER,
        )
        for tags in (["X", "Y"], ["B-X", "O"])
    },
    "binary": (lambda: classifier(lambda i: str(i % 2)), "model.predict(['w1'])", CLASSIFIER),
    "evaluate": (lambda: classifier(lambda i: str(i % 2)), "model.evaluate([('w1', '0')])", CLASSIFIER),
    "fasttext": (
        lambda: classifier(lambda i: str(i % 2)),
        "from nncore.interop.fasttext import _FastText; _FastText(model).predict(['w1'])",
        CLASSIFIER,
    ),
    **{
        f"fastText's file, {name}": (
            lambda made=made: FastTextClassifier(np.frombuffer(Sample(**made).data, np.uint8)),
            "model.predict(['w1'])",
            CLASSIFIER + "[model.predict([f'{n} {i}x' for i in range(n)]) for n in (41, 44, 30_000)]",
        )
        for name, made in {
            "pruned": {"loss": "hs", "quantised": "input", "kept": 40},
            "few labels": {"dim": 20},
            "no characters": {"maxn": 0, "dim": 50},
        }.items()
    },
    "multi-label": (
        lambda: classifier(lambda i: [str(i % 7), str(i % 300)], task="multi-label"),
        "model.predict(['w1'])",
        CLASSIFIER,
    ),
    "numbers": (
        lambda: TextClassifier.train([([i % 3, i], str(i % 3)) for i in range(60)], epochs=1),
        "model.predict([[1, 2]])",
        NUMBERS,
    ),
}


@pytest.mark.parametrize("kind", CASES)
@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_the_first_call_loads_every_kernel(kind, tmp_path):
    """Kernels come from the usual cache, but the record of having compiled ahead does not."""
    train, first, later = CASES[kind]
    train().save(tmp_path / "model.nnc")
    script = f"""
import sys, nncore, nncore.model, nncore_jit.cache as cache
nncore.model.compile_ahead = lambda key, exercise: exercise()
model = nncore.load(sys.argv[1])
{first}
loaded = set(cache._addresses)
{later}
print(sorted(set(cache._addresses) - loaded))
"""
    command = [sys.executable, "-c", script, tmp_path / "model.nnc"]
    done = subprocess.run(command, env=os.environ | {"NNCORE_THREADS": "2"}, capture_output=True, text=True)
    assert done.stdout == "[]\n", done.stderr
