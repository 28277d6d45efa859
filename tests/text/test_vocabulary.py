import itertools

import numpy as np
import pytest

from nncore import InputError
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import Vocabulary
from nncore.text.word_lists import read_vocabulary


def test_a_vocabulary_survives_storage():
    vocabulary = Vocabulary(["é", "\0", "\ud83d"])
    assert Vocabulary.from_array(vocabulary.to_array()).words == vocabulary.words


@pytest.mark.parametrize("stored", [b"a\na\n", b"<s>\n", b"a b\n", b"a\n\n", b"a\nb", b"\xff\n"])
def test_a_damaged_vocabulary_is_refused(stored):
    with pytest.raises(ValueError, match=r"vocabulary|decode"):
        Vocabulary.from_array(np.frombuffer(stored, np.uint8))


def test_a_word_list_keeps_its_order_and_is_normalised():
    listed = ["<s>", "zebra\t-3.5e-2", "", " e\u0301 12", "é", "42", "</s>"]
    assert read_vocabulary(listed).words == ("<unk>", "</s>", "zebra", "é", "42")


@pytest.mark.parametrize(("listed", "cause"), [(["a", "new york"], "line 2"), (["<unk>", ""], "no words")])
def test_a_bad_word_list_is_refused(listed, cause):
    with pytest.raises(InputError, match=cause):
        read_vocabulary(listed)


def test_spellings_share_at_most_all_the_probability_and_nearly_all_of_it():
    spelling = SpellingModel.estimate(["a", "b", "ab", "ba", "aab", "bb"] * 200)
    words = ["".join(letters) for size in range(1, 12) for letters in itertools.product("ab", repeat=size)]
    assert 0.98 < np.exp(spelling.log_probs(words)).sum() <= 1


def test_a_spelling_does_not_depend_on_its_neighbours():
    spelling, words = SpellingModel.estimate(["walking", "talked"]), ["walked", "a", "猫", "talking"]
    assert spelling.log_probs(words) == pytest.approx([spelling.log_probs([word])[0] for word in words])
