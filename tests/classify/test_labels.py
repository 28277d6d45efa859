"""No label is lost, renamed or left unlearnt, and a model that learnt nothing says so."""

import pickle
import warnings

import numpy as np
import pytest

from nncore import NncoreWarning, SettingError, Tensor, TextClassifier, get_backend, nn
from nncore.classify.network import LabelRows
from nncore.classify.sampled_objective import SampledObjective
from nncore.classify.settings import NetSettings
from nncore.text.ragged import Ragged
from tests.classify.examples import TOPICS, lines, pairs, written

QUICK = {"epochs": 6, "batch_size": 16, "holdout": 0}


def test_a_label_that_only_ever_comes_second_is_learnt():
    data = pairs(400)
    data[::40] = [(f"{text} asap", [*labels, "urgent"]) for text, labels in data[::40]]
    classifier = TextClassifier.train(data)
    assert classifier.labels == (*TOPICS, "urgent")
    found = classifier.predict(["the soup and bread asap", "the soup and bread"])
    assert [{label for label, _ in row} for row in found] == [{"food", "urgent"}, {"food"}]


@pytest.mark.parametrize("others", [("sport", "travel"), ("sport",)])
def test_a_rare_class_is_found(others):
    random = np.random.default_rng(0)
    usual = [(f"{text} {random.choice(TOPICS['food'])}", label) for text, label in pairs(900, topics=others)]
    rare = [(f"{text} w{number % 3}", ["food"]) for number, (text, _) in enumerate(pairs(6, topics=["food"]))]
    boosted, plain = (
        TextClassifier.train(usual + rare, epochs=4, holdout=0, **more).evaluate(rare).precision_at_1
        for more in ({}, {"rare_boost": 0})
    )
    assert plain < 0.5 < boosted


@pytest.mark.parametrize(
    "values",
    [np.arange(-1, 11), [0.5, 2.0, 10.0], [False, True], ["10", "2"]],
    ids=lambda values: str(values[0]),
)
def test_labels_keep_their_type_and_order(values):
    texts, labels = [f"w{number} x" for number in range(len(values))][::-1] * 4, list(values)[::-1] * 4
    classifier = pickle.loads(pickle.dumps(TextClassifier.train(texts, labels=labels, max_characters=0)))
    expected = np.array(values).tolist()
    assert repr(classifier.labels) == repr(tuple(expected))
    assert [expected[column] for column in classifier.probabilities(texts).argmax(1)] == labels
    assert repr(classifier.predict(texts[:1])[0][0].label) == repr(expected[-1])
    assert classifier.evaluate(texts, labels=labels).precision_at_1 == 1
    assert classifier.label_counts == (4,) * len(values)


def test_two_spellings_of_a_number_are_one_label(tmp_path):
    rows = ["text,label", "fine,1", "good,1.0", "dull,0.0", "bad,0", "odd,2.0"]
    with pytest.warns(NncoreWarning, match="such as '1.0' and '1' count as one"):
        classifier = TextClassifier.train(written(tmp_path / "data.csv", rows), **QUICK)
    assert (classifier.labels, classifier.label_counts) == (("0", "1", "2.0"), (2, 2, 1))


@pytest.mark.parametrize(
    ("data", "advice"),
    [
        ([("a", f"{one} {other}") for one in "abcde" for other in "abcde"], "--label-separator ' '"),
        ([line.replace(" ", ",", 1) for line in lines(pairs(40))], "ends only at a space"),
    ],
)
def test_labels_that_hold_more_than_a_label_are_pointed_out(data, advice):
    with pytest.warns(NncoreWarning, match=advice):
        TextClassifier.train(data, max_steps=1, holdout=0)


@pytest.mark.parametrize("holdout", [0, 0.3])
def test_only_a_model_that_learnt_nothing_is_called_useless(holdout):
    def is_useless(**settings):
        with warnings.catch_warnings(record=True) as found:
            warnings.simplefilter("always")
            TextClassifier.train(pairs(300, noise=0.2), holdout=holdout, epochs=2, batch_size=16, **settings)
        return any("no better than guessing" in str(warning.message) for warning in found)

    assert is_useless(learning_rate=1e-9, bag_learning_rate=1e-9)
    assert not is_useless()


def test_the_sampled_loss_counts_own_labels_and_the_others_that_were_drawn():
    ops, random = get_backend(), np.random.default_rng(0)
    sets, weights = [[0, 3], [], [3], [5]], np.arange(1.0, 7)
    labels = Ragged.of_sizes([label for own in sets for label in own], list(map(len, sets)))
    objective = SampledObjective(ops, labels, weights, NetSettings(negatives=4, loss="cross-entropy"))
    hidden, output = Tensor(random.normal(size=(4, 3))), LabelRows(3, 6, random)
    with nn.Clock().step() as step:
        drawn = objective._sampler.draw(step).numpy()
    with nn.Clock().step() as step:
        found = objective(hidden, output, ops.arange(4), step).item()
    z, is_true = output(hidden).numpy(), labels.indicators(6)
    losses = np.where(is_true, weights * np.logaddexp(0, -z), np.isin(range(6), drawn) * np.logaddexp(0, z))
    assert found == pytest.approx(losses.sum() / 4, rel=1e-5)


def test_a_model_learns_from_sampled_labels_and_goes_on_from_its_file():
    texts, labels = [f"w{number} x" for number in range(40)] * 3, list(range(40)) * 3
    classifier = TextClassifier.train(texts, labels=labels, negatives=8, max_characters=0, **QUICK)
    again = TextClassifier.train(
        texts, labels=labels, start_from=pickle.loads(pickle.dumps(classifier)), epochs=1
    )
    assert min(model.evaluate(texts, labels=labels).precision_at_1 for model in (classifier, again)) > 0.9
    with pytest.raises(SettingError, match="too few to sample"):
        TextClassifier.train(pairs(9), negatives=3)
