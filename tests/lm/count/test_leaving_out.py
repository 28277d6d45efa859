"""A count model's held-out scores, against those of a second model that has not seen the sample."""

import numpy as np
import pytest

from nncore import CountModel
from nncore.io.blocks import Reading
from nncore.lm.count.settings import CountSettings
from nncore.text.corpus import read_corpus
from tests.lm.filtering.prose import records

pytestmark = pytest.mark.usefixtures("on_numpy")

LINES = records(300, between="\n")


def both_ways(lines, monkeypatch, **settings):
    monkeypatch.setattr("nncore.lm.count.kneser_ney.discounts", lambda _: (0.7, 1.1, 1.4))
    model = CountModel.estimate(lines, holdout=0.2, **settings)
    rest = read_corpus(lines, CountSettings(**settings), Reading(), holdout=0.2)
    held_out = {line for block in rest.held_out_records for line in block.sentences}
    tokens = [" ".join(model.tokenizer.split(line)) for text in lines for line in text.split("\n")]
    assert held_out & set(tokens)
    kept = [text for text in lines if " ".join(model.tokenizer.split(text.split("\n")[0])) not in held_out]
    second = CountModel.estimate(kept, holdout=0, **settings)
    return model.calibration.measures, second.calibration_on(rest.held_out_records, rest.counts).measures


@pytest.mark.parametrize("settings", [{"order": 1}, {"order": 2}, {}, {"order": 4, "prune": (0, 0, 1)}])
@pytest.mark.parametrize("copies", [1, 2])
def test_subtracting_a_sample_gives_the_scores_of_a_model_without_it(settings, copies, monkeypatch):
    found, expected = both_ways(LINES + LINES[:100] * (copies - 1), monkeypatch, **settings)
    np.testing.assert_allclose(found, expected, atol=1e-4)


def test_a_word_that_only_the_sample_lifts_to_min_count_is_unknown(monkeypatch):
    found, expected = both_ways(LINES, monkeypatch, min_count=2)
    np.testing.assert_allclose(found.gain, expected.gain, atol=0.05)
    assert found.cross_entropy.mean() == pytest.approx(expected.cross_entropy.mean(), abs=0.05)


@pytest.mark.parametrize("tokenizer", ["words", "chars"])
def test_one_long_line_is_sampled_in_spans(tokenizer):
    model = CountModel.estimate([" ".join(records(600))], tokenizer=tokenizer)
    expected = np.median([score.perplexity for score in model.scores(records(20, seed=1, sentences=10))])
    assert model.describe()["held_out"]["perplexity"]["50%"] == pytest.approx(expected, rel=0.2)
