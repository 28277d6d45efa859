from functools import partial

import numpy as np
import pytest

import nncore
from nncore.labels.metrics import Confusion, Evaluator, LabelFigures
from nncore.labels.ranking import rank


def ranked(probabilities, k, threshold):
    matrix = np.array(probabilities, np.float32)
    return rank(partial(nncore.get_backend().top_k, matrix), matrix.shape[1], k, threshold)


def test_figures_of_a_case_worked_by_hand():
    probabilities = [[0.9, 0.6, 0.1], [0.2, 0.7, 0.1], [0.1, 0.2, 0.3], [0.9, 0.1, 0.2]]
    truths = [("a", "c"), ("a",), ("c",), ("unseen",)]
    evaluator = Evaluator(["a", "b", "c"], 2, 0.5)
    for part in (slice(0, 1), slice(1, 4)):
        evaluator.add(truths[part], ranked(probabilities[part], 2, 0), ranked(probabilities[part], None, 0.5))
    found = evaluator.result()

    assert (found.examples, found.precision_at_1, found.precision_at_k, found.recall_at_k) == (
        4,
        0.5,
        3 / 8,
        3 / 5,
    )
    assert (found.micro_f1, found.macro_f1) == (2 / 9, 0.5 / 4)
    assert found.labels["a"] == LabelFigures(precision=0.5, recall=0.5, f1=0.5, examples=2)
    assert found.labels["unseen"] == LabelFigures(0, 0, 0, 1)
    assert found.calibration_error == pytest.approx((abs(1.8 - 1) + 0.7 + 0.7) / 4)
    assert found.confusions() == [Confusion("a", "b", 1), Confusion("unseen", "a", 1)]


def test_a_threshold_alone_finds_any_number_of_labels():
    assert ranked([[0.8] * 39 + [0.1], [0.1] * 40], None, 0.5).labels.sizes.tolist() == [39, 0]
