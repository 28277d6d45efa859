from itertools import islice

import numpy as np
import pytest

from nncore import SettingError
from nncore.lm.generation import GenerationSettings, draw, likeliest
from tests.lm.tiny import SENTENCES, train, trained


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 0, 3, 2]),
        ({"temperature": 0.5}, [1, 16, 0, 9, 4]),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_p": 0.75}, [0, 4, 0, 3, 2]),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0, 0]),
    ],
)
def test_words_are_drawn_as_often_as_the_settings_say(settings, weights):
    log_probs = np.array([np.log(0.1), np.log(0.4), -np.inf, np.log(0.3), np.log(0.2)])
    chosen, generator = GenerationSettings(**settings), np.random.default_rng(0)
    shares = np.bincount([draw(log_probs, chosen, generator) for _ in range(2000)], minlength=5) / 2000
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.04)
    assert np.array_equal(shares == 0, np.equal(weights, 0))


def test_ties_go_to_the_earlier_word():
    assert likeliest(np.array([1.0, 2, 1, 2, 1]), 3).tolist() == [1, 3, 0]


def test_a_seed_repeats_its_sentences():
    first, again, other = (list(islice(trained("dense").sentences(seed=seed), 8)) for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) > 1


def test_a_prompt_is_kept_and_continued():
    model = trained("dense")
    assert model.generate("two cats", temperature=0) in SENTENCES
    assert model.generate("Unseen words", max_tokens=0) == "Unseen words"
    assert len(model.generate("two", max_tokens=2, temperature=0).split()) == 3


def test_the_unknown_word_is_never_drawn():
    model = train(["a <unk> <unk> <unk>"] * 30)
    assert model.next_words("a")[0].word == "<unk>"
    assert "<unk>" not in " ".join(islice(model.sentences(seed=0), 20))


def test_a_bad_setting_is_refused():
    with pytest.raises(SettingError, match="top_p must be"):
        trained("dense").generate(top_p=0)
