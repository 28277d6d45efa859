"""Spans, their schemes, decoding and the figures."""

import itertools
import random
import re

import numpy as np
import pytest

from nncore.tag.corpus import Numbering
from nncore.tag.decoding import viterbi
from nncore.tag.metrics import TagEvaluator
from nncore.tag.schemes import TagSet, scheme_of

SCHEMES = {
    "iob1": ["I-A I-A I-A B-A I-B O I-A", "I-A O I-B I-B"],
    "bio": ["B-A I-A I-A B-A B-B O B-A", "B-A O B-B I-B"],
    "bioes": ["B-A I-A E-A S-A S-B O S-A", "S-A O B-B E-B"],
    "bilou": ["B-A I-A L-A U-A U-B O U-A", "U-A O B-B L-B"],
    "bmes": ["B-A M-A E-A S-A S-B O S-A", "S-A O B-B E-B"],
}


def numbered(lines):
    numbering = Numbering()
    return numbering.of([line.split() for line in lines]), list(numbering)


@pytest.mark.parametrize(("source", "target"), list(itertools.product(SCHEMES, repeat=2)))
def test_each_scheme_is_recognised_and_converts_to_each(source, target):
    tags, names = numbered(SCHEMES[source])
    assert scheme_of(tags, names) == source
    tag_set = TagSet(target, ["A", "B"])
    classes = type(tags)(tag_set.classes(tags, names), tags.offsets)
    assert [" ".join(row) for row in classes.split(tag_set.tags(classes))] == SCHEMES[target]


@pytest.mark.parametrize(("line", "scheme"), [("B I O", "bio"), ("N V O S E", "plain"), ("S O", "plain")])
def test_bare_letters_mark_spans_only_if_all_of_them_can(line, scheme):
    assert scheme_of(*numbered([line])) == scheme


@pytest.mark.parametrize("bias", [0.0, 1.5])
def test_viterbi_finds_the_best_of_all_legal_sequences(bias):
    legal = re.compile("(0|12*3|4|56*7|8)*")
    paths = np.array(
        [p for p in itertools.product(range(9), repeat=4) if legal.fullmatch("".join(map(str, p)))]
    )
    scores = np.random.default_rng(0).normal(size=(200, 4, 9)).astype(np.float32)
    totals = scores[:, np.arange(4), paths].sum(2) - bias * (paths == 0).sum(1)
    found = np.empty(800, np.int64)
    viterbi(bias, scores.reshape(800, 9), np.append(0, np.arange(0, 801, 4)), np.empty((800, 3)), found)
    assert (found.reshape(200, 4) == paths[totals.argmax(1)]).all()


def evaluated(true, predicted, words=None, known=()):
    evaluator = TagEvaluator(known, has_spans=True)
    evaluator.add(words or true, true, list(itertools.chain(*predicted)))
    return evaluator.result()


def test_a_span_needs_its_type_and_both_ends():
    true, predicted = [["B-A", "I-A", "O", "B-B"], ["I-B", "B-A"]], [["B-A", "O", "O", "B-B"], ["B-B", "O"]]
    found = evaluated(true, predicted, [list("abcd"), list("ef")], known=set("abf"))
    assert (found.accuracy, found.unseen_words, found.unseen_accuracy) == (3 / 6, 3, 2 / 3)
    assert (found.precision, found.recall, found.f1) == (2 / 3, 2 / 4, 4 / 7)
    assert {name: (of.f1, of.examples) for name, of in found.types.items()} == {"A": (0, 2), "B": (1, 2)}


@pytest.mark.slow
@pytest.mark.parametrize("marks", ["BI", "BIES"])
def test_the_figures_equal_conllevals_on_random_tags(marks):
    conlleval, draw = pytest.importorskip("conlleval"), random.Random(0)
    names = ["O", "O", *(f"{mark}-{kind}" for mark in marks for kind in ("A", "B"))]
    true = [draw.choices(names, k=draw.randint(1, 9)) for _ in range(500)]
    predicted = [[draw.choice([tag, tag, draw.choice(names)]) for tag in row] for row in true]
    lines = [
        line for t, p in zip(true, predicted, strict=True) for line in [*map("w {} {}".format, t, p), ""]
    ]
    theirs, ours = conlleval.evaluate(lines), evaluated(true, predicted)
    assert ours.accuracy == pytest.approx(theirs["overall"]["tags"]["evals"]["prec"])
    for own, other in [
        (ours, theirs["overall"]["chunks"]),
        *((ours.types[k], theirs["slots"]["chunks"][k]) for k in "AB"),
    ]:
        assert {"prec": own.precision, "rec": own.recall, "f1": own.f1} == pytest.approx(other["evals"])
