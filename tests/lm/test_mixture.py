import json
import pickle

import numpy as np
import pytest

import nncore
from nncore import CountModel, InputError, MixedModel, SettingError
from tests.lm.count.models import HELD_OUT, TRAIN, model_of

pytestmark = pytest.mark.usefixtures("on_numpy")


def token_probs(model, lines, **reading):
    return np.exp([score.log_prob for scores in model.token_scores(lines, **reading) for score in scores])


@pytest.mark.parametrize(("kind", "document"), [("neural", False), ("document", False), ("document", True)])
def test_probabilities_are_the_weighted_average(kind, document):
    neural, lines = model_of(kind), TRAIN[:10]
    count = CountModel.estimate(TRAIN, like=neural)
    expected = 0.25 * token_probs(neural, lines, document=document) + 0.75 * token_probs(count, lines)
    mixed = MixedModel([neural, count], [1, 3])
    assert token_probs(mixed, lines, document=document) == pytest.approx(expected, rel=1e-5)


@pytest.mark.parametrize("kind", ["mixed", "mixed-counts", "mixed-document"])
def test_probabilities_sum_to_one_over_different_vocabularies(kind):
    mixed = model_of(kind)
    assert len(mixed.vocabulary) > len(mixed.models[0].vocabulary)
    tokens = mixed.vocabulary.numbers(["w1", mixed.vocabulary.words[-1], "new", "w7", "</s>"])
    for i, log_prob in enumerate(mixed.token_log_probs(tokens)):
        distribution = mixed.next_log_probs(tokens[:i])
        assert np.exp(distribution).sum() == pytest.approx(1, abs=1e-5)
        assert distribution[tokens[i]] == pytest.approx(log_prob, abs=1e-5)


def test_a_word_that_the_neural_model_lacks_costs_what_it_does_there():
    neural, count = model_of("neural"), model_of("count")
    word = next(word for word in count.vocabulary if word not in neural.vocabulary)
    assert MixedModel([neural, count], [1, 0]).log_prob(word) == pytest.approx(neural.log_prob(word))


def test_unseen_words_pay_for_their_spelling():
    assert model_of("mixed").log_prob("xqzzkj") < model_of("mixed").log_prob("<unk>") - 10


@pytest.mark.parametrize(("kind", "document"), [("neural", False), ("document", True)])
def test_the_fitted_weight_is_the_best(kind, document):
    models = [model_of(kind), model_of("count")]
    mixed = MixedModel.fit(models, iter(HELD_OUT), document=document)
    assert mixed.validation_perplexity == pytest.approx(
        mixed.evaluate(HELD_OUT, document=document).perplexity
    )
    for change in (-0.01, 0.01):
        other = MixedModel(models, np.add(mixed.weights, [change, -change]))
        assert other.evaluate(HELD_OUT, document=document).perplexity > mixed.validation_perplexity


def test_each_json_record_is_a_document():
    mixed, documents = model_of("mixed-document"), [HELD_OUT[:4], HELD_OUT[4:]]
    records = [json.dumps({"text": "\n".join(lines)}) for lines in documents]
    expected = [sum(mixed.log_probs(lines, document=True)) for lines in documents]
    assert mixed.log_probs(records, format="jsonl") == pytest.approx(expected)
    assert expected[0] != pytest.approx(sum(mixed.log_probs(documents[0])))


def test_saving_and_pickling_change_nothing(tmp_path):
    mixed = model_of("mixed-document")
    mixed.save(tmp_path / "model")
    for copy in (nncore.load(tmp_path / "model"), pickle.loads(pickle.dumps(mixed))):
        assert copy.log_probs(HELD_OUT, document=True) == pytest.approx(
            mixed.log_probs(HELD_OUT, document=True)
        )
        assert copy.describe() == mixed.describe()


def test_word_vectors_come_from_the_neural_model():
    assert model_of("mixed").word_vectors().words == list(model_of("neural").vocabulary)
    with pytest.raises(SettingError, match="no word vectors"):
        model_of("mixed-counts").word_vectors()


@pytest.mark.parametrize(
    ("kinds", "weights", "message"),
    [
        (["count"], None, "two or more"),
        (["count", "chars"], None, "split text differently"),
        (["count", "unigram"], [1], "need 2 weights"),
        (["count", "unigram"], [2, -1], "at least 0"),
        (["count", "unigram"], [0, 0], "not all 0"),
        (["count", "unigram"], [1, np.nan], "finite"),
    ],
)
def test_what_does_not_mix_is_refused(kinds, weights, message):
    with pytest.raises(SettingError, match=message):
        MixedModel([model_of(kind) for kind in kinds], weights)


@pytest.mark.parametrize("valid", [[], ["", "nothing known"]])
def test_fitting_needs_text(valid):
    with pytest.raises(InputError, match="no known words"):
        MixedModel.fit([model_of("count"), model_of("unigram")], valid)
