"""For every form of model, next-word probabilities sum to 1 and depend only on earlier words."""

from functools import partial

import numpy as np
import pytest

from nncore import CountModel, LanguageModel, MixedModel
from nncore.lm.tuning import PRESETS
from nncore.text.vocabulary import END, UNKNOWN
from tests.lm.tiny import CORPUS, FORMS, train, trained

NARROW = {"embedding_size": 8, "hidden_size": 16, "batch_size": 32, "max_steps": 3, "backend": "numpy"}
OTHER_FORMS = {
    **{f"preset {name}": partial(LanguageModel.train, CORPUS, preset=name, **NARROW) for name in PRESETS},
    "count": lambda: CountModel.estimate(CORPUS, order=3),
    "mixture": lambda: MixedModel([trained("document"), CountModel.estimate([*CORPUS, "a newt"], order=3)]),
    "fixed vocabulary": lambda: train(vocabulary=["the", "cat", "never"], max_steps=9),
    "sentencepiece": lambda: train(tokenizer="sentencepiece", pieces=40),
}


@pytest.fixture(
    scope="module",
    params=[
        pytest.param(form, marks=pytest.mark.slow if form == "sentencepiece" else ())
        for form in (*FORMS, *OTHER_FORMS)
    ],
)
def model(request):
    return trained(request.param) if request.param in FORMS else OTHER_FORMS[request.param]()


def random_words(model, size, seed):
    words = np.random.default_rng(seed).integers(1, len(model.vocabulary), size)
    return np.where(words == END, UNKNOWN, words)


def with_each_target(model, before, score):
    """The score of each word of the vocabulary, as the target after `before`."""
    texts = np.array([[*before, word, END] for word in range(len(model.vocabulary))])
    return score(texts.ravel()).reshape(texts.shape)[:, len(before)]


@pytest.mark.parametrize("length", [0, 2, 11])
def test_the_scores_of_all_possible_targets_are_the_next_word_distribution(model, length):
    prefix = random_words(model, length, seed=length)
    scored = with_each_target(model, prefix, model.token_log_probs)
    assert np.exp(scored).sum() == pytest.approx(1, abs=1e-5)
    assert scored == pytest.approx(model.next_log_probs(prefix), abs=1e-4)


@pytest.mark.parametrize("bos", [True, False])
def test_they_sum_to_one_after_earlier_lines_too(model, bos):
    before = [*random_words(model, 3, seed=0), END, *random_words(model, 1, seed=1)]
    starts = np.arange(len(model.vocabulary)) * (len(before) + 2)
    for score in (model.token_log_probs, lambda t, **o: model.block_log_probs(t, starts, **o)[0]):
        assert np.exp(with_each_target(model, before, partial(score, bos=bos))).sum() == pytest.approx(
            1, abs=1e-5
        )


def test_later_words_change_nothing(model):
    tokens, others = random_words(model, 16, seed=2), random_words(model, 16, seed=3)
    tokens[[5, 15]] = others[[9, 15]] = END
    for score in (model.token_log_probs, lambda t, **o: model.block_log_probs(t, np.zeros(1, int), **o)[0]):
        whole = score(tokens)
        for cut in (1, 2, 5, 6, 7, 10, 14):
            changed = np.concatenate([tokens[:cut], others[cut:]])
            assert np.array_equal(score(changed)[:cut], whole[:cut])


def test_earlier_sentences_change_nothing_unless_a_document_is_asked_for(model):
    first, second = ([*random_words(model, 4, seed), END] for seed in (4, 5))
    alone = model.token_log_probs(np.array(second))
    assert model.token_log_probs(np.array(first + second))[5:] == pytest.approx(alone, abs=1e-4)
    assert model.block_log_probs(np.array(first + second), np.array([0, 5]))[0, 5:] == pytest.approx(
        alone, abs=1e-4
    )
    together = model.block_log_probs(np.array(first + second), np.array([0]))[0, 5:]
    assert (together != pytest.approx(alone, abs=1e-4)) == bool(model.reach)
