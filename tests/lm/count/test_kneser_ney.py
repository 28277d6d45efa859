import itertools
import math
from collections import Counter, defaultdict
from dataclasses import asdict, replace

import numpy as np
import pytest

from nncore import CountModel, InputError, SettingError
from nncore.lm.count.kneser_ney import FALLBACK_DISCOUNTS
from nncore.lm.count.settings import CountSettings
from tests.lm.count.texts import random_lines

LINES = random_lines(600)


def plain_kneser_ney(lines, order, discounts, prune, vocabulary_size):
    """The formula, over dictionaries."""
    counts = Counter()
    for line in lines:
        words = ("<s>", *line.split(), "</s>")
        counts.update(words[i:j] for j in range(2, len(words) + 1) for i in range(max(0, j - order), j))
    preceded, followers = Counter(ngram[1:] for ngram in counts), defaultdict(dict)
    for ngram, count in counts.items():
        is_plain = len(ngram) == order or ngram[0] == "<s>"
        followers[ngram[:-1]][ngram[-1]] = count if is_plain else preceded[ngram]

    def probability(context, word):
        lower = probability(context[1:], word) if context else 1 / vocabulary_size
        if not (adjusted := followers[context]):
            return lower
        remaining = {
            follower: count - discounts[len(context)][min(count, 3) - 1]
            for follower, count in adjusted.items()
            if counts[(*context, follower)] > prune[len(context)]
        }
        total = sum(adjusted.values())
        return remaining.get(word, 0) / total + (1 - sum(remaining.values()) / total) * lower

    return probability


@pytest.mark.parametrize("prune", [(0,), (0, 0), (0, 0, 0, 0, 0), (0, 1, 1, 2)])
def test_probabilities_follow_the_formula(prune):
    order, lines = len(prune), [*LINES, "w1 <unk> w2", "<unk> w2"]
    model = CountModel.estimate(lines, order=order, prune=prune)
    model.spelling = None
    probability = plain_kneser_ney(lines, order, model.discounts, prune, len(model.vocabulary))
    for scores in model.token_scores([*LINES[:20], *random_lines(20, seed=1), "w1 new w2"]):
        words = ["<s>", *("<unk>" if oov else token for token, _, oov in scores)]
        expected = [
            probability(tuple(words[max(0, i - order + 1) : i]), words[i]) for i in range(1, len(words))
        ]
        assert [score.log_prob for score in scores] == pytest.approx(np.log(expected), abs=1e-5)


def test_discounts_are_those_that_lmplz_prints():
    printed = [
        (0.292929, 1.43506, 2.29697),
        (0.744108, 1.60053, 1.24916),
        (0.905031, 0.817188, 0.202633),
        (0.932203, 0.776483, 1.61501),
    ]
    assert np.array(CountModel.estimate(LINES, order=4).discounts) == pytest.approx(
        np.array(printed), abs=1e-5
    )


@pytest.mark.parametrize(
    ("lines", "settings"),
    [
        (LINES, {}),
        (LINES, {"prune": (0, 1), "min_count": 3}),
        (LINES, {"prune": (0, 1000)}),
        (LINES, {"tokenizer": "chars", "order": 8}),
        (LINES[:50], {"vocabulary": ["w1", "w2", "never"]}),
        (["a"], {}),
        (["a"], {"order": 1}),
        (["", "a a a a a a a a", ""] * 9, {"order": 32}),
        (["<s> a <unk> </s> b", "<unk>"], {}),
    ],
)
def test_next_word_probabilities_sum_to_one_and_ignore_what_follows(lines, settings):
    model = CountModel.estimate(lines, **settings)
    for line in [*lines[:6], "new w1 a"]:
        tokens = model.vocabulary.numbers([*model.tokenizer.split(line), "</s>"])
        for i, log_prob in enumerate(model.token_log_probs(tokens)):
            distribution = model.next_log_probs(tokens[:i])
            assert np.exp(distribution).sum() == pytest.approx(1, abs=1e-5)
            assert distribution[tokens[i]] == pytest.approx(log_prob, abs=1e-5)


def test_a_tiny_corpus_gets_the_fallback_discounts():
    model = CountModel.estimate(["a"], order=2)
    assert model.discounts == [FALLBACK_DISCOUNTS] * 2
    unigram = 0.5 / 2 + 0.5 / 3
    assert model.log_prob("a") == pytest.approx(2 * math.log(0.5 + 0.5 * unigram))


def test_pruning_makes_the_model_smaller():
    whole, pruned = CountModel.estimate(LINES, order=3), CountModel.estimate(LINES, order=3, prune=(0, 0, 1))
    assert pruned.trie.sizes[:2] == whole.trie.sizes[:2]
    assert 0 < pruned.trie.sizes[2] < whole.trie.sizes[2] / 2


def test_like_takes_over_the_tokenizer_and_the_vocabulary():
    first = CountModel.estimate(["A, b"], tokenizer="words", lowercase=True)
    second = CountModel.estimate(["B, c", "B, d"], like=first, order=2)
    assert (second.tokenizer, second.vocabulary.words) == (first.tokenizer, first.vocabulary.words)
    assert second.next_words("B,", k=1)[0].word == "<unk>"
    with pytest.raises(SettingError, match="only order, prune and holdout"):
        CountModel.estimate(["a"], like=first, min_count=2)
    with pytest.raises(InputError, match="no words"):
        CountModel.estimate(["", " "], like=first)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"order": 0}, "at least 1"),
        ({"prune": (1,)}, "min_count"),
        ({"prune": (0, 2, 1)}, "may not fall"),
        ({"prune": (0, 0, 1), "order": 2}, "order is only 2"),
    ],
)
def test_bad_settings_are_refused(settings, message):
    with pytest.raises(SettingError, match=message):
        CountModel.estimate(["a"], **settings)


@pytest.mark.parametrize(("limit", "order"), [(10_000, 1), (400_000, 9)])
def test_counts_that_cannot_fit_are_refused(monkeypatch, limit, order):
    lines = [" ".join(row) for row in np.random.default_rng(0).integers(0, 500, (100, 40)).astype(str)]
    monkeypatch.setattr("nncore.lm.count.kneser_ney.memory_limit", lambda: 400_000)
    CountModel.estimate(lines, order=2)
    monkeypatch.setattr("nncore.lm.count.kneser_ney.memory_limit", lambda: limit)
    with pytest.raises(InputError, match="GB of memory"):
        CountModel.estimate(lines, order=order)


def test_a_count_model_is_not_trained():
    with pytest.raises(SettingError, match="estimate"):
        CountModel.train(["a b"])


def test_an_endless_text_is_refused_while_it_is_read(monkeypatch):
    monkeypatch.setattr("nncore.lm.count.kneser_ney.memory_limit", lambda: 10**6)
    monkeypatch.setattr("nncore.text.token_file.CHUNK_TOKENS", 1000)
    with pytest.raises(InputError, match="GB of memory"):
        CountModel.estimate(itertools.repeat("a b c " * 100))


def test_the_declared_defaults_are_the_ones_used():
    lines = random_lines(40)
    model, declared = CountModel.estimate(lines), CountSettings()
    assert model.settings == replace(declared, tokenizer="whitespace")
    assert model.trie.order == declared.order
    assert set(model.vocabulary.words[2:]) == set(" ".join(lines).split())
    np.testing.assert_equal(model.trie.arrays, CountModel.estimate(lines, **asdict(declared)).trie.arrays)


@pytest.mark.parametrize("name", ["model.nnc", "model.arpa"])
def test_gibberish_ranks_below_text_though_unknown_words_are_common(tmp_path, name):
    lines = [f"rare{i} odd{i} new{i}" for i in range(200)] + random_lines(50)
    CountModel.estimate(lines, order=3, min_count=2).save(tmp_path / name)
    model, real, junk = CountModel.load(tmp_path / name), lines[-1], "xqzv wkrj plmq"
    assert model.evaluate([junk]).perplexity < model.evaluate([real]).perplexity
    real_score, junk_score = model.scores([real, junk])
    assert junk_score.perplexity > real_score.perplexity
    assert model.log_prob(junk) == pytest.approx(junk_score.log_prob)
