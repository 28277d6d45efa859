import itertools
import pickle
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest

import nncore
from nncore import CountModel, ModelFileError
from nncore.io import model_file
from nncore.lm.count.model import SENTENCE_BYTES
from nncore.lm.count.trie import LN_10
from nncore.lm.count.trie_kernels import ABSENT, TILE
from nncore.text.vocabulary import END
from tests.lm.count.texts import random_lines

LINES = random_lines(40)


@pytest.fixture(scope="module")
def model():
    return CountModel.estimate(LINES, order=3, lowercase=True)


def load_changed(model, path, name, change):
    """The checksum fits, so only the checks of the arrays stand between the file and the kernels."""
    contents, key = model.contents(), f"ngrams.{name}"
    model_file.write(replace(contents, arrays={**contents.arrays, key: change(contents.arrays[key])}), path)
    return nncore.load(path, "numpy")


def put(index, value):
    def change(array):
        changed = array.copy()
        changed[index] = value
        return changed

    return change


def test_the_stored_arrays_are_as_documented():
    arrays = CountModel.estimate(["a b", "a"], order=3).contents().section("ngrams")
    # <unk> </s> a b | <s> a, a </s>, a b, b </s> | <s> a </s>, <s> a b, a b </s>
    assert arrays["words"].tolist() == [0, 1, 2, 3, 2, 1, 3, 1, 1, 3, 1]
    assert arrays["fanouts"].tolist() == [0, 1, 2, 1, 2, 0, 1, 0]
    assert {name: (array.dtype.name, len(array)) for name, array in arrays.items()} == {
        "words": ("uint32", 11),
        "log10_probs": ("float32", 11),
        "fanouts": ("uint32", 8),
        "log10_backoffs": ("float32", 8),
    }


def test_saving_and_pickling_change_nothing(model, tmp_path):
    model.log_prob("w1")  # Searching rearranges the arrays.
    model.save(tmp_path / "model")
    for copy in (nncore.load(tmp_path / "model", "numpy"), pickle.loads(pickle.dumps(model))):
        assert copy.log_probs([*LINES, "W1 W7"]) == model.log_probs([*LINES, "w1 w7"])
        assert copy.describe() == model.describe()


@pytest.mark.parametrize(
    ("name", "change", "message"),
    [
        ("words", put(-1, 2**32 - 1), "not in the vocabulary"),
        ("words", put(3, 2), "not in order"),
        ("words", lambda array: array[:-1], "do not fit"),
        ("words", lambda array: array[:0], "do not fit"),
        ("words", lambda array: array.astype(np.int32), "not a vector of uint32"),
        ("fanouts", put(2, 2**32 - 1), "do not fit"),
        ("fanouts", put(-1, 9), "do not fit"),
        ("fanouts", lambda array: array[:0], "do not fit"),
        ("fanouts", lambda array: array[None], "not a vector"),
        ("log10_probs", lambda array: array[1:], "do not fit"),
        ("log10_probs", put(0, 0.5), "out of range"),
        ("log10_backoffs", lambda array: array[1:], "do not fit"),
        ("log10_backoffs", put(0, 3e38), "out of range"),
        ("log10_backoffs", put(slice(None), -1), "after </s>"),
    ],
)
def test_arrays_that_form_no_trie_are_refused(model, tmp_path, name, change, message):
    with pytest.raises(ModelFileError, match=message):
        load_changed(model, tmp_path / "model", name, change)


@pytest.mark.parametrize("order", [1, 2, 4])
def test_a_wrong_order_is_refused(model, order):
    contents = model.contents()
    contents.header["settings"]["order"] = order
    with pytest.raises(ValueError, match="do not fit"):
        CountModel.from_contents(contents)


@pytest.mark.parametrize("word", [-1, 10**6])
def test_a_word_number_outside_the_vocabulary_is_an_error(model, word):
    with pytest.raises(IndexError):
        model.token_log_probs(np.array([2, word, END]))
    with pytest.raises(IndexError):
        model.next_log_probs(np.array([word]))


def test_no_tokens_give_no_scores(model):
    assert model.token_log_probs(np.zeros(0, np.int64)).shape == (0,)


@pytest.mark.parametrize("words", [0, 5, 3 * TILE, SENTENCE_BYTES])
def test_one_sentence_scores_as_in_a_batch_and_step_by_step(model, words):
    tokens = (" ".join(LINES).split() * 400)[:words]
    line, state, total = "\t".join(tokens).upper() + " <s>\xa0é", ABSENT, 0
    for bos, eos in itertools.product([False, True], repeat=2):
        assert model.log_prob(line, bos, eos) == pytest.approx(model.log_probs([line], bos, eos)[0])
    for word in [*tokens, "é"]:
        log10_prob, state, *_ = model.trie.advance(state, model.vocabulary.number(word))
        total += log10_prob
    assert model.log_prob(line, False, False) == pytest.approx(
        total * LN_10 + model.spelling.log_probs(["é"])[0]
    )


def test_a_step_from_no_state_reads_nothing(model):
    assert np.isnan([model.trie.advance(10**9, END)[0], model.trie.advance(ABSENT, 10**9)[0]]).all()


def test_threads_that_share_a_model_get_their_own_scores():
    model = CountModel.estimate(LINES, order=3)
    words = np.random.default_rng(0).choice(model.vocabulary.words[2:], (200, 8000))
    lines = [" ".join(row) for row in words.tolist()]
    assert max(map(len, lines)) < SENTENCE_BYTES
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(model.log_prob, lines)) == [model.log_prob(line) for line in lines]
