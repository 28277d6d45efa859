import json
import math

import numpy as np
import pytest

from nncore import SettingError
from nncore.io import lines as reading
from nncore.lm.tuning import ALONE_SHARE
from tests.lm.tiny import SUMS, train, trained

TOPICS = ["cats", "dogs"]
DOCUMENTS = [[f"about {topic}", f"{topic} again"] for topic in np.random.default_rng(0).choice(TOPICS, 150)]
RECORDS = [json.dumps({"text": "\n".join(lines)}) for lines in DOCUMENTS]
LINES = [line for lines in DOCUMENTS for line in lines]


@pytest.fixture(scope="module")
def model():
    return train(RECORDS, format="jsonl", document=True, max_steps=150, **SUMS)


def topic_chances(token_scores):
    return [math.exp(token.log_prob) for tokens in token_scores for token in tokens if token.token in TOPICS]


def test_a_record_is_a_document_and_nothing_reaches_into_the_next(model):
    chances = topic_chances(model.token_scores(RECORDS, format="jsonl"))
    assert np.mean(chances[0::2]) == pytest.approx(0.5, abs=0.05)
    assert np.mean(chances[1::2]) > 0.9
    singly = [model.log_probs([record], format="jsonl")[0] for record in RECORDS[:9]]
    assert model.log_probs(RECORDS[:9], format="jsonl") == pytest.approx(singly, abs=1e-4)


def test_plain_text_is_a_document_only_on_request(model):
    assert model.log_probs(LINES[:4]) == pytest.approx([model.log_prob(line) for line in LINES[:4]], abs=1e-4)
    as_document = model.log_probs(LINES[:2], document=True)
    assert sum(as_document) == pytest.approx(model.log_probs(RECORDS[:1], format="jsonl")[0], abs=1e-4)
    assert as_document[1] > model.log_prob(LINES[1]) + 0.5


def test_a_line_that_never_began_a_document_still_scores_well_alone(model):
    assert model.log_prob("cats again") > math.log(0.5 * ALONE_SHARE) - 1


def test_a_file_trains_as_one_document():
    model = train(LINES, LINES[:40], document=True, **SUMS)
    assert np.mean(topic_chances(model.token_scores(LINES, document=True))[1::2]) > 0.9
    validation = model.describe()["validation_perplexity"]
    assert validation == pytest.approx(model.evaluate(LINES[:40], document=True).perplexity, rel=1e-4)


def test_without_the_setting_no_line_learns_from_another():
    model = train(RECORDS, format="jsonl", **SUMS)
    assert np.mean(topic_chances(model.token_scores(RECORDS, format="jsonl"))[1::2]) < 0.3


@pytest.mark.parametrize("size", [1, 40])
def test_a_document_reaches_across_blocks(model, monkeypatch, size):
    whole = model.log_probs(LINES[:40], document=True)
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", size)
    assert model.log_probs(LINES[:40], document=True) == pytest.approx(whole, abs=1e-4)


def test_a_model_of_sentences_refuses_to_read_a_document():
    with pytest.raises(SettingError, match="train a model with it"):
        trained("sums and skips").evaluate(LINES, document=True)
