import numpy as np
import pytest

from nncore import LanguageModel, SettingError
from nncore.lm import tuning
from nncore.lm.neural.presets import from_preset
from nncore.lm.neural.word_pairs import common_pairs
from nncore.text.vocabulary import DOCUMENT_END, END, START
from tests.lm.tiny import CORPUS, train, trained


def test_the_commonest_pairs_are_chosen_as_a_window_shows_them():
    tokens = np.array([5, 6, END] * 9 + [7, 8, END] * 5 + [9, 9, END] * 3)
    expected = [[START, START], [5, 6], [START, 5], [START, 7], [7, 8]]
    assert common_pairs(tokens, 99, False).tolist() == expected
    assert common_pairs(tokens, 2, False).tolist() == expected[:2]


def test_in_a_document_a_pair_reaches_across_lines_but_not_across_documents():
    tokens = np.array([5, END, 6, DOCUMENT_END] * 5)
    assert sorted(common_pairs(tokens, 99, True).tolist()) == [[START, START], [END, 5], [END, 6], [5, END]]


def test_a_pair_can_decide_what_a_linear_net_of_its_words_cannot():
    lines = ["a a yes", "b b yes", "a b no", "b a no"] * 100
    plain, paired = (train(lines, activation="linear", word_pairs=count) for count in (0, 99))
    assert plain.next_words("a b", 1)[0].probability < 0.7
    assert paired.next_words("a b", 1)[0] == ("no", pytest.approx(1, abs=0.1))


def test_a_text_with_no_common_pair_gets_none():
    assert train(["one two three"], word_pairs=9, max_steps=1).settings.word_pairs == 0


def test_larger_corpora_get_more_pairs_and_only_where_the_net_can_read_them():
    huge = tuning.HUGE_TOKENS + 1
    sizes = 100_000, 600_000, huge
    assert [from_preset("default", {}, size).word_pairs for size in sizes] == [0, 10_000, 250_000]
    assert from_preset("default", {"context": 1, "decays": ()}, huge).word_pairs == 0
    with pytest.raises(SettingError, match="word_pairs needs"):
        train(inputs="one-hot", word_pairs=9)


def test_fine_tuning_keeps_the_pairs():
    earlier = trained("classes")
    tuned = LanguageModel.train(CORPUS[:9], start_from=earlier, backend="numpy", max_steps=1)
    assert np.array_equal(tuned.net.input.pairs.words.numpy(), earlier.net.input.pairs.words.numpy())
