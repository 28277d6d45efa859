from contextlib import nullcontext

import numpy as np
import pytest

import nncore
from nncore.classify.batches import Inputs
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.features.table import FeatureTable
from nncore.classify.features.weighting import feature_weights
from nncore.classify.settings import ClassifierSettings
from nncore.text.features import split_terms
from nncore.text.ragged import Ragged

TEXTS = ["the red apple", "", "the red red cherry", "the blue sea", "the blue sky!"]
LABELS = Ragged.of_sizes([0, 0, 0, 1, 1], [1] * 5)
EVERY = np.arange(5)


def corpus(settings):
    builder = CorpusBuilder(settings)
    builder.add(builder.split(TEXTS[:3]))
    builder.add(builder.split(TEXTS[3:]))
    return builder.finish()


def key(word):
    return split_terms([word], True, 1).keys[0]


def test_the_folded_table_gives_the_sums_that_training_saw():
    ops, settings = nncore.get_backend(), ClassifierSettings()
    table = FeatureTable(corpus(settings), EVERY, 4, settings, None, None)
    bags = Inputs(ops, table.weigh(LABELS, EVERY), None).exactly(EVERY).bags
    rows = np.random.default_rng(0).normal(size=(len(table), 4)).astype(np.float32)
    known, folded = table.folded(ops, rows)
    predicting = known.bags(TEXTS)
    np.testing.assert_allclose(
        ops.embedding_bag(folded, *predicting), ops.embedding_bag(rows, *bags), atol=3e-3
    )
    assert len(predicting.ids) < len(bags.ids) / 4


def test_weights_follow_their_formula():
    found = corpus(ClassifierSettings(word_ngrams=1, max_characters=0, repeats=False))
    weights = dict(zip(found.keys, feature_weights(found, LABELS, EVERY, ClassifierSettings()), strict=True))
    shares = np.array([9, 9]) / 18  # The distinct words of each label's texts, plus one for each text.
    for word, texts_by_label, occurrences in (("the", [2, 2], 4), ("red", [2, 0], 2), ("sea", [0, 1], 1)):
        total = sum(texts_by_label)
        skew = np.linalg.norm((texts_by_label + 2 * shares) / (total + 2) - shares)
        expected = (1 + np.log(6 / (1 + occurrences))) ** 0.5 * (0.01 + skew) ** 0.4
        np.testing.assert_allclose(weights[key(word)], expected, rtol=1e-5)


def test_examples_that_are_not_learnt_leave_no_trace_in_the_weights():
    found = corpus(ClassifierSettings())
    weights = feature_weights(found, LABELS, EVERY[:4], ClassifierSettings())
    relabelled = feature_weights(
        found, Ragged.of_sizes([0, 0, 0, 1, 0], [1] * 5), EVERY[:4], ClassifierSettings()
    )
    np.testing.assert_array_equal(weights, relabelled)
    assert weights[found.keys == key("sky")].tolist() == [0]


def test_limits_keep_the_commonest_features_and_min_count_spares_words(monkeypatch):
    def kept(**limits):
        settings = ClassifierSettings(max_characters=0, **limits)
        return set(FeatureTable(corpus(settings), EVERY, 4, settings, None, None).corpus.keys)

    assert kept(word_ngrams=1) < kept(min_count=2) < kept()
    monkeypatch.setattr("nncore.classify.presets.MOST_FEATURES", 2)
    assert kept(word_ngrams=1, max_features=1) == {key("the"), key("red")}


@pytest.mark.parametrize(
    "huge", [" ".join(map(str, range(20_000))), "".join(map(str, range(9_000)))], ids=len
)
def test_a_huge_text_or_word_does_not_decide_the_size_of_every_batch(huge):
    builder = CorpusBuilder(ClassifierSettings())
    builder.add(builder.split([*TEXTS * 400, huge]))
    with pytest.warns(nncore.NncoreWarning, match="times the mean length") if " " in huge else nullcontext():
        found = builder.finish()
    levels = found.levels(np.ones(len(found.keys), np.float32))
    assert max(Inputs(nncore.get_backend(), levels, None).usual_capacity(64)) < 60_000
