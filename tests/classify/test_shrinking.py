from pathlib import Path

import numpy as np
import pytest

import nncore
from nncore import SettingError, TextClassifier
from nncore.classify.features.known import KnownFeatures
from nncore.classify.settings import FeatureSettings
from nncore.io.quantised import Quantised
from tests.classify.examples import pairs

TEST = pairs(60, seed=1)


def with_noise(examples):
    """The noise words are commoner than the telling ones."""
    random = np.random.default_rng(0)
    return [(" ".join([text, *(f"n{n}" for n in random.integers(0, 40, 20))]), own) for text, own in examples]


@pytest.fixture(scope="module")
def whole():
    return TextClassifier.train(with_noise(pairs(300)), hidden=[33], epochs=4, backend="numpy")


@pytest.mark.parametrize("bits", [4, 8])
def test_quantising_errs_by_half_a_step_and_only_once(bits):
    matrix = (np.random.default_rng(0).normal(size=(6, 7)) * np.c_[[0, 1e-9, 1e-3, 1, 50, 1e4]]).astype("f4")
    quantised = Quantised.of(matrix, bits)
    restored = quantised.restored(7)
    assert (abs(restored - matrix) <= 0.501 * quantised.scales[:, None].astype(float)).all()
    np.testing.assert_array_equal(Quantised.of(restored, bits).restored(7), restored)
    assert quantised.codes.nbytes == 6 * {4: 4, 8: 7}[bits]


@pytest.mark.parametrize("budget", [8_000, 20_000])
def test_a_budget_is_met_and_nearly_filled_and_the_file_predicts_alike(whole, budget, tmp_path):
    small = whole.shrunk(budget)
    small.save(tmp_path / "model")
    assert budget - 300 < (tmp_path / "model").stat().st_size <= budget
    assert (small.settings.bits, whole.settings.bits) == (4, 8)
    assert small.evaluate(TEST).precision_at_1 > 0.95
    texts = [text for text, _ in TEST]
    loaded = nncore.load(tmp_path / "model", "numpy")
    np.testing.assert_array_equal(loaded.probabilities(texts), small.probabilities(texts))


def test_a_budget_with_room_to_spare_changes_nothing(whole):
    texts = [text for text, _ in TEST]
    np.testing.assert_array_equal(whole.shrunk("1MB").probabilities(texts), whole.probabilities(texts))


def test_training_keeps_the_features_that_matter_and_not_the_commonest(tmp_path):
    small = TextClassifier.train(with_noise(pairs(300)), max_features=30, epochs=4)
    assert len(small.features) == 30
    assert small.evaluate(TEST).precision_at_1 > 0.95
    TextClassifier.train(pairs(), max_size="6kB", epochs=1).save(tmp_path / "model")
    assert 5_500 < (tmp_path / "model").stat().st_size <= 6_000


def test_a_file_of_the_first_release_shrinks():
    old = nncore.load(Path(__file__).parents[1] / "formats/version-1/classifier.nnc")
    texts = ["the cat sat", "a dog"]
    np.testing.assert_allclose(old.shrunk(bits=8).probabilities(texts), old.probabilities(texts), atol=0.01)
    assert len(old.shrunk(max_features=5).features) == 5


def test_of_two_features_with_one_short_key_the_earlier_stays():
    keys = np.array([7, 9, 7 + 2**32], np.uint64)
    features = KnownFeatures(keys, np.ones(3, np.float32), FeatureSettings())
    assert features.distinct_when_short(np.array([2, 0, 1])).tolist() == [2, 1]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"max_size": "1kB"}, "needs at least"),
        ({"max_size": "big"}, "such as 2MB"),
        ({"bits": 3}, "4, 8 or 16"),
    ],
)
def test_impossible_limits_are_refused(whole, settings, message):
    with pytest.raises(SettingError, match=message):
        TextClassifier.train(pairs(), **settings)
    with pytest.raises(SettingError, match=message):
        whole.shrunk(**settings)
