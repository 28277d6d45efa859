import random

import numpy as np
import pytest

from nncore.io.blocks import Reading
from nncore.lm.filtering.measures import Measurer
from tests.lm.filtering.prose import WORDS, counted


def measured(texts):
    model = counted()
    [scored] = model.scored_blocks(texts, Reading())
    return Measurer(model.tokenizer, model.vocabulary, model.calibration.unigram)(scored)


def plain_fresh_share(words):
    run, seen, repeated = max(1, min(5, len(words) // 4)), set(), set()
    for start in range(len(words) - run + 1):
        if (part := tuple(words[start : start + run])) in seen:
            repeated.update(range(start, start + run))
        seen.add(part)
    return 1 - len(repeated) / len(words)


def test_repeats_are_found_within_each_record_and_across_its_lines():
    draw = random.Random(0)
    lists = [
        draw.choices([*WORDS[:2], "unseen", "unheard"][: draw.randint(1, 4)], k=n) for n in range(1, 200)
    ]
    texts = ["".join(word + draw.choice([" ", " ", "\n\n"]) for word in words) for words in lists]
    assert measured(texts).fresh_share == pytest.approx(list(map(plain_fresh_share, lists)))


def test_letters_are_counted_in_known_and_unknown_words():
    shares = measured([f"{WORDS[0]} 1234", "été — 猫 😀 £", "<unk>"]).letter_share
    np.testing.assert_equal(shares, [0.5, 4 / 7, np.nan])


def test_only_known_words_that_follow_known_ones_and_a_space_gain():
    model, text = counted(), f"{WORDS[1]} {WORDS[7]}, {WORDS[2]} unseen {WORDS[3]}"
    [scores] = model.token_scores([text])
    gains = [min(2, p - model.calibration.unigram[model.vocabulary.number(word)]) for word, p, _ in scores]
    assert measured([text]).gain[0] == pytest.approx((sum(gains[i] for i in (0, 1, 3, 6)) - 0.25) / 7)
