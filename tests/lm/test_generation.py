from collections import Counter
from itertools import islice

import numpy as np
import pytest

from nncore import CountModel, SettingError
from nncore.lm.generation import GenerationSettings, draw
from nncore.text.top_k import highest
from tests.lm.tiny import CORPUS, SENTENCES, train, trained

SHARES = np.linspace(0, 1, 301).tolist()


@pytest.mark.parametrize(
    ("settings", "weights"),
    [
        ({}, [1, 4, 0, 3, 2]),
        ({"temperature": 0}, [0, 1, 0, 0, 0]),
        ({"temperature": 1e-320}, [0, 1, 0, 0, 0]),
        ({"top_k": 2}, [0, 4, 0, 3, 0]),
        ({"top_p": 0.75}, [0, 4, 0, 3, 2]),
        ({"top_k": 2, "top_p": 0.5}, [0, 1, 0, 0, 0]),
    ],
)
def test_words_are_drawn_as_often_as_the_settings_say(settings, weights):
    probabilities, chosen = np.float32([1, 4, 0, 3, 2]), GenerationSettings(**settings)
    shares = np.bincount([draw(probabilities, chosen, share) for share in SHARES], minlength=5) / len(SHARES)
    assert shares == pytest.approx(np.divide(weights, sum(weights)), abs=0.01)
    assert np.array_equal(shares == 0, np.equal(weights, 0))


def test_ties_go_to_the_earlier_word():
    assert highest(np.array([1.0, 2, 1, 2, 1]), 3).tolist() == [1, 3, 0]
    probabilities, chosen = np.float32([1, 2, 1, 2, 1]), GenerationSettings(top_k=4)
    assert {draw(probabilities, chosen, share) for share in SHARES} == {0, 1, 2, 3}


@pytest.mark.parametrize("temperature", [0.5, 2])
@pytest.mark.parametrize("kind", ["neural", "count"])
def test_sentences_made_side_by_side_follow_the_model(kind, temperature):
    model = trained("dense") if kind == "neural" else CountModel.estimate(CORPUS, order=2)

    def probabilities(text):
        found = {w: p ** (1 / temperature) for w, p in model.next_words(text, k=99) if w != "<unk>"}
        return {word: probability / sum(found.values()) for word, probability in found.items()}

    drawn = Counter(model.sentences(count=2000, seed=0, max_tokens=2, temperature=temperature))
    for first, second in (("the", "cat"), ("two", "cats"), ("a", "dog")):
        expected = probabilities("")[first] * probabilities(first)[second]
        assert drawn[f"{first} {second}"] / 2000 == pytest.approx(expected, abs=0.035)


def test_a_seed_repeats_its_sentences():
    first, again, other = (list(islice(trained("dense").sentences(seed=seed), 8)) for seed in (1, 1, 2))
    assert first == again != other
    assert len(set(first)) > 1
    assert first[:3] == list(trained("dense").sentences(count=3, seed=1))
    assert first[0] == trained("dense").generate(seed=1)


def test_a_count_may_be_of_any_size():
    assert next(trained("dense").sentences(count=10**30, temperature=0)) in SENTENCES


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
