import gc
import multiprocessing
import pickle
import threading
import time
import weakref
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nncore
from nncore.lm.neural import model as neural
from nncore.lm.neural.inference import MAX_TOKENS
from nncore.text.sentences import Sentences
from nncore.text.vocabulary import START
from tests.lm.tiny import FORMS, SENTENCES, trained


def log_softmax(logits):
    return logits - np.log(np.exp(logits).sum())


@pytest.mark.parametrize("text", ["", "the the", "two cats see a"])
def test_the_one_hot_form_equals_the_explicit_one_hot_product(text):
    model = trained("one-hot")
    weights, prefix = model.net.weights(), model.vocabulary.numbers(text.split())
    x = np.eye(len(model.vocabulary))[[START] * 3 + prefix.tolist()][-3:].ravel()
    hidden = np.tanh(x @ weights["input.rows.table"] + weights["input.bias"])
    expected = log_softmax(hidden @ weights["output_weight"].T + weights["output_bias"])
    assert model.next_log_probs(prefix) == pytest.approx(expected, abs=1e-5)


def test_the_dense_form_is_the_lectures_formula():
    model = trained("dense")
    weights, prefix = model.net.weights(), model.vocabulary.numbers(["the", "cat"])
    x = weights["input.embedding.table"][[START, *prefix]].ravel()
    hidden = np.tanh(x @ weights["input.dense.weight"] + weights["input.dense.bias"])
    expected = log_softmax(hidden @ weights["output_weight"].T + weights["output_bias"])
    assert model.next_log_probs(prefix) == pytest.approx(expected, abs=1e-5)


@pytest.mark.usefixtures("on_numpy")
@pytest.mark.parametrize("form", FORMS)
def test_a_saved_or_pickled_model_is_the_same_model(form, tmp_path):
    model, texts = trained(form), [*SENTENCES[:3], "an unseen wörd"]
    model.next_words()
    model.save(tmp_path / "model")
    assert (tmp_path / "model").stat().st_size < 30_000
    for copy in (nncore.load(tmp_path / "model"), pickle.loads(pickle.dumps(model))):
        assert copy.log_probs(texts) == model.log_probs(texts)
        assert (copy.describe(), copy.reach) == (model.describe(), model.reach)


def test_scores_do_not_depend_on_how_many_rows_are_worked_on_at_once(monkeypatch):
    whole = trained("sums and skips").log_probs(SENTENCES)
    monkeypatch.setattr(type(trained("dense").backend), "scoring_rows", 5)
    assert trained("sums and skips").log_probs(SENTENCES) == pytest.approx(whole, abs=1e-4)


def test_threads_may_share_a_model():
    model, texts = trained("dense"), [sentence[:cut] for sentence in SENTENCES for cut in (3, 7, 12)]
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.next_words, texts)) == list(map(model.next_words, texts))


@pytest.mark.usefixtures("on_numpy")
def test_a_dropped_model_is_freed_at_once():
    model = pickle.loads(pickle.dumps(trained("dense")))
    gc.disable()
    try:
        model.next_words(), model.log_prob("the cat"), model.generate()
        net = weakref.ref(model.net)
        del model
        assert net() is None
    finally:
        gc.enable()


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_a_thread_scores_can_score(monkeypatch):
    model, started, words = trained("dense"), threading.Event(), Sentences.words
    monkeypatch.setattr(Sentences, "words", lambda *given: started.set() or time.sleep(0.1) or words(*given))

    def score():
        next(model.token_scores(["the cat"]))

    (thread := threading.Thread(target=score)).start()
    assert started.wait(30)
    child = multiprocessing.get_context("fork").Process(target=score, daemon=True)
    child.start()
    child.join(30)
    thread.join()
    assert child.exitcode == 0


@pytest.mark.parametrize("length", [0, 7, 8, MAX_TOKENS - 1, MAX_TOKENS])
def test_one_sentence_scores_as_it_does_among_many(length):
    model, words = trained("sums and skips"), " ".join(SENTENCES).split()
    texts = [" ".join(words[start : start + length]) for start in range(3)]
    for bos in (True, False):
        together = model.log_probs(texts + SENTENCES, bos)[:3]
        assert [model.log_prob(text, bos) for text in texts] == pytest.approx(together, abs=1e-3)


def test_few_next_words_are_the_first_of_many(monkeypatch):
    model = trained("sums and skips")
    few = model.next_words("the cat sees", k=3)
    monkeypatch.setattr(neural, "MAX_K", 0)
    assert dict(model.next_words("the cat sees", k=3)) == pytest.approx(dict(few), abs=1e-6)


def test_a_start_that_sentences_share_is_scored_once(monkeypatch):
    model, rows = trained("sums and skips"), []
    singly = [model.log_prob(text) for text in SENTENCES]
    score = model.net.log_probs
    monkeypatch.setattr(model.net, "log_probs", lambda *given: rows.append(len(given[0])) or score(*given))
    assert model.log_probs(SENTENCES * 2) == pytest.approx(singly * 2, abs=1e-4)
    sentences = [[*text.split(), "</s>"] for text in SENTENCES]
    assert sum(rows) == len({tuple(words[: i + 1]) for words in sentences for i in range(len(words))})
