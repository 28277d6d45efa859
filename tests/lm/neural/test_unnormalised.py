import json

import numpy as np
import pytest

from nncore import SettingError
from nncore.lm.neural import class_net
from nncore.lm.neural.unnormalised import Logits
from nncore.text.vocabulary import END
from tests.lm.tiny import FAST, SENTENCES, SUMS, train, trained


def random_tokens(model):
    return np.append(np.random.default_rng(0).integers(len(model.vocabulary), size=500), END)


def without_tables(model, monkeypatch):
    monkeypatch.setattr(class_net, "MAX_TABLE_BYTES", 1000)
    scorer = Logits(model.net, model.reach)
    assert not scorer.has_tables
    return scorer


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
@pytest.mark.parametrize(
    "changes", [{}, {"tied": False}, {"document": True}, {"hidden_size": 183}, {"word_pairs": 20}], ids=str
)
def test_tables_give_the_nets_logits(changes, backend, monkeypatch):
    model = train(**{**FAST, **changes}, max_steps=15, backend=backend)
    tokens, tabulated = random_tokens(model), model.unnormalised()
    starts = np.append(0, np.flatnonzero(tokens == END)[:-1:3] + 1)
    assert tabulated.has_tables
    for bos in (True, False):
        expected = without_tables(model, monkeypatch).block_log_probs(tokens, starts, bos)
        assert tabulated.block_log_probs(tokens, starts, bos) == pytest.approx(expected, abs=0.02)


@pytest.mark.parametrize("backend", ["numpy", pytest.param("numba", marks=pytest.mark.slow)])
def test_no_sum_overflows_when_every_term_is_at_its_largest(backend, monkeypatch):
    model = train(**FAST, max_steps=1, hidden_size=300, backend=backend)
    model.net.load_weights({name: np.full_like(values, 0.5) for name, values in model.net.weights().items()})
    tokens = random_tokens(model)
    assert model.unnormalised().token_log_probs(tokens) == pytest.approx(
        without_tables(model, monkeypatch).token_log_probs(tokens), rel=0.01
    )


def test_a_logit_differs_from_the_log_probability_by_the_same_for_every_word():
    model = train(**FAST, **SUMS, max_steps=5)
    prefix, scorer = model.vocabulary.numbers(["the", "cat"]), model.unnormalised()
    logits = np.array(
        [scorer.token_log_probs(np.array([*prefix, word]))[2] for word in range(len(model.vocabulary))]
    )
    assert not scorer.has_tables
    assert logits - np.log(np.exp(logits).sum()) == pytest.approx(model.next_log_probs(prefix), abs=1e-4)


def test_scores_are_near_the_exact_ones_and_give_no_perplexity():
    model, texts = trained("fast"), [*SENTENCES, "the cat sees a xqzjw"]
    records = [json.dumps({"text": text}) for text in texts]
    for rough, exact in zip(
        model.unnormalised_scores(records, format="jsonl"), model.scores(texts), strict=True
    ):
        assert rough.log_prob == pytest.approx(exact.log_prob, abs=0.2 * exact.tokens)
        assert rough[1:] == exact[1:]
        assert not hasattr(rough, "perplexity")


def test_a_word_outside_the_vocabulary_is_never_read():
    with pytest.raises(IndexError):
        trained("fast").unnormalised().token_log_probs(np.array([999, END]))


def test_a_model_that_is_not_self_normalised_is_refused():
    with pytest.raises(SettingError, match="self-normalised"):
        trained("dense").unnormalised_scores([])
