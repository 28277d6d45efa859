"""The tagger beside python-crfsuite, and beside spaCy's small English pipeline where that is installed.

Run `python -m tests.benchmarks.taggers DATA`. DATA holds a folder for each set, with a file named `train.*`
and one named `test.*`, in any format that `nncore tag` reads. The first set is also the one for speed.
"""

import re
import statistics
import tempfile
import time
from importlib.util import find_spec
from itertools import chain
from pathlib import Path

import pycrfsuite
import typer

from nncore import Tagger
from nncore.tag.metrics import TagEvaluator
from nncore.tag.reading import Reader
from nncore.tag.settings import DataSettings

SETS = "ud_en_ewt,ud_de_gsd,uner_en_ewt,wnut17"
ROUNDS = 5
SPACY_MODEL = "en_core_web_sm"
RUN = re.compile(r"(.)\1+")


def shape(word):
    marks = ("X" if c.isupper() else "x" if c.isalpha() else "d" if c.isdigit() else c for c in word)
    return RUN.sub(r"\1", "".join(marks))


def features(words):
    """Words at ±2, shapes at ±1, prefixes to 3, suffixes to 4, the neighbours' endings, and two pairs."""
    lower, shapes = (
        ["<s>"] * 2 + [w.lower() for w in words] + ["</s>"] * 2,
        ["<s>", *map(shape, words), "</s>"],
    )
    return [
        [
            *("bias", "w-2=" + a, "w-1=" + b, "w=" + c, "w+1=" + d, "w+2=" + e),
            *("s-1=" + left, "s=" + own, "s+1=" + right),
            *("p1=" + c[:1], "p2=" + c[:2], "p3=" + c[:3]),
            *("e1=" + c[-1:], "e2=" + c[-2:], "e3=" + c[-3:], "e4=" + c[-4:]),
            *("e-1=" + b[-3:], "e+1=" + d[-3:], f"b-1={b}|{c}", f"b+1={c}|{d}"),
        ]
        for a, b, c, d, e, left, own, right in zip(
            *(lower[i:] for i in range(5)), *(shapes[i:] for i in range(3)), strict=False
        )
    ]


class Crf:
    def __init__(self, sentences):
        trainer = pycrfsuite.Trainer("lbfgs", {"c1": 0.1, "c2": 0.1, "max_iterations": 100}, verbose=False)
        for words, tags in sentences:
            trainer.append(features(words), tags)
        self._tagger = pycrfsuite.Tagger()
        with tempfile.TemporaryDirectory() as folder:
            trainer.train(f"{folder}/model")
            self._tagger.open(f"{folder}/model")

    def tag(self, sentences):
        return [self._tagger.tag(features(words)) for words in sentences]


class Spacy:
    """Only the components that parts of speech need, on the given words."""

    def __init__(self):
        import spacy

        self._nlp = spacy.load(
            SPACY_MODEL, exclude=["parser", "senter", "ner", "lemmatizer", "attribute_ruler"]
        )
        self._document = lambda words: spacy.tokens.Doc(self._nlp.vocab, words)

    def tag(self, sentences):
        return [[word.tag_ for word in found] for found in self._nlp.pipe(map(self._document, sentences))]


def read(folder, part):
    blocks = Reader(DataSettings()).read(next(folder.glob(f"{part}.*")))
    return [pair for block in blocks for pair in zip(block.words, block.tags, strict=True)]


def timed(work, *arguments):
    start = time.perf_counter()
    return work(*arguments), time.perf_counter() - start


def score(model, sentences, has_spans):
    words, tags = zip(*sentences, strict=True)
    evaluator = TagEvaluator((), has_spans)
    evaluator.add(words, tags, list(chain(*model.tag(list(words)))))
    return 100 * (evaluator.result().f1 if has_spans else evaluator.result().accuracy)


def print_rates(models, sentences):
    """The median of rounds in which the contenders take turns. spaCy gets a tenth of the sentences."""
    ways = {
        "lists": lambda model, own: model.tag(own),
        "one at a time": lambda m, own: [m.tag([s]) for s in own],
    }
    for way, work in ways.items():
        rates = {name: [] for name in models}
        for _ in range(ROUNDS):
            for name, model in models.items():
                own = sentences[::10] if name == "spaCy" else sentences
                rates[name].append(sum(map(len, own)) / timed(work, model, own)[1])
        medians = {name: statistics.median(found) for name, found in rates.items()}
        figures = ", ".join(f"{name} {rate:,.0f}" for name, rate in medians.items())
        print(f"  words a second, {way}: {figures}; {medians['nncore'] / medians['CRFsuite']:.1f}× CRFsuite")


def main(data: Path, sets: str = SETS, part: str = "test"):
    for number, name in enumerate(sets.split(",")):
        training, testing = read(data / name, "train"), read(data / name, part)
        Tagger.train(training[:500], epochs=1).warm_up()  # So that no time goes to compiling.
        (ours, own_seconds), (crf, seconds) = timed(Tagger.train, training), timed(Crf, training)
        has_spans = ours.scheme != "plain"
        print(
            f"{name}, {'F1' if has_spans else 'accuracy'}: nncore {score(ours, testing, has_spans):.2f} "
            f"in {own_seconds:.1f} s, CRFsuite {score(crf, testing, has_spans):.2f} in {seconds:.1f} s"
        )
        if number == 0:
            others = {"spaCy": Spacy()} if find_spec(SPACY_MODEL) else {}
            print_rates({"nncore": ours, "CRFsuite": crf, **others}, [words for words, _ in testing])


if __name__ == "__main__":
    typer.run(main)
