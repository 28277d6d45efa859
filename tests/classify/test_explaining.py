import math

import numpy as np
import pytest

from nncore import SettingError, TextClassifier
from nncore.text.features import split_terms, word_pattern
from tests.classify.examples import TOPICS, pairs


@pytest.fixture(scope="module")
def single():
    return TextClassifier.train(pairs(90), epochs=8, batch_size=16, backend="numpy")


def log_odds(probability):
    return math.log(probability / (1 - probability))


@pytest.mark.parametrize("shape", [{}, {"topics": ("food", "sport")}, {"several": 0.4}])
def test_a_weight_is_the_fall_in_log_odds_when_the_word_is_deleted(shape):
    classifier = TextClassifier.train(pairs(90, **shape), epochs=4, batch_size=16, holdout=0)
    found = classifier.explain("Soup, the goal and more SOUP __label__travel", "food")
    reasons = {reason.name: reason for reason in found.reasons}
    assert reasons.keys() == {"soup", ",", "the", "goal", "and", "more"}
    assert (found.supporting(1), found.opposing(1)) == ([reasons["soup"]], [reasons["goal"]])
    assert reasons["soup"].spans == ((0, 4), (24, 28))
    whole, without = classifier.probabilities([found.text, ", the goal and more"])[:, 0].tolist()
    assert (found.probability, reasons["soup"].probability_without) == pytest.approx(
        (whole, without), abs=1e-5
    )
    assert reasons["soup"].weight == pytest.approx(log_odds(whole) - log_odds(without), abs=1e-4)


def test_the_likeliest_label_is_explained_unless_another_is_named(single):
    found = single.explain(["a hotel", "", "tennis"])
    assert [one.label for one in found] == [row[0].label for row in single.predict(["a hotel", "", "tennis"])]
    assert single.explain("").reasons == []
    with pytest.raises(SettingError, match="did you mean 'food'"):
        single.explain("soup", "fod")


def test_the_words_that_count_are_found_among_thousands(single, monkeypatch):
    monkeypatch.setattr("nncore.classify.explaining.MOST_WORDS", 16)
    words = [f"q{number}" for number in range(3000)]
    words[700], words[1501], words[2002] = "cheese", "referee", "bread"
    found = single.explain(" ".join(words), "food")
    assert len(found.reasons) <= 16
    assert ({reason.name for reason in found.supporting(2)}, found.opposing()[0].name) == (
        {"bread", "cheese"},
        "referee",
    )


@pytest.mark.filterwarnings("ignore:the label follows from 'size' alone")
def test_a_column_is_explained_by_leaving_it_out():
    x = np.random.default_rng(0).normal(size=(80, 2))
    rows = [{"noise": a, "size": b, "label": "large" if b > 0 else "small"} for a, b in x]
    classifier = TextClassifier.train(rows, model="logistic", epochs=20, batch_size=8, holdout=0)
    first, second = classifier.explain({"noise": 2.0, "size": 2.0}).reasons
    assert (first.name, first.kind, second.name) == ("size", "column", "noise")
    assert first.weight > 3 * abs(second.weight)


def test_a_summary_gives_each_label_its_own_words(single):
    texts = [text for text, _ in pairs(90, seed=1)]
    telling = single.summarise(texts, 4)
    assert list(telling) == list(TOPICS)
    assert all(
        len(own) == 4 and {one.name for one in own} <= set(TOPICS[label]) for label, own in telling.items()
    )
    ((label, few),) = single.summarise(texts, label="sport", examples=1).items()
    assert (label, {one.examples for one in few}) == ("sport", {1})


def test_the_pattern_finds_the_words_that_the_features_have():
    text = "Don't pay $5.20! naïve «Ελλάδα» 我爱NLP。コーヒー हिन्दी भाषा। ok👍 a_b\xa0c x__label__c"
    terms = split_terms([text], False, 1)
    assert word_pattern().findall(text) == [terms.text[a:b].tobytes().decode() for a, b in terms.spans]
