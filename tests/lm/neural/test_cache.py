"""The cache model. `test_distributions.py` and `test_word_classes.py` also run on forms that have one."""

import functools
import tracemalloc

import numpy as np
import pytest

import nncore
from nncore import IncrementalScorer, MixedModel, ModelFileError
from nncore.io import model_file
from nncore.lm.neural.cache import Cache, fading_for, rarities_of
from nncore.lm.selection import select
from nncore.text.vocabulary import DOCUMENT_END, END, UNKNOWN
from tests.lm.filtering.prose import counted, records
from tests.lm.tiny import train, trained

WORDS = 9


def a_cache(size, weights=(0.1, 0.5, 2.0)):
    rarities = rarities_of(-np.arange(WORDS) - 3.0).astype(np.float32)
    return Cache(np.array(weights, np.float32), rarities, fading_for(size))


def by_the_formula(cache, prefix):
    """What each word's occurrences weigh."""
    weights, words = np.zeros(WORDS), [None, None, *(None if word <= END else word for word in prefix)]
    for distance in range(1, min(len(prefix), len(cache.fading)) + 1):
        two_before, before, word = words[len(words) - distance - 2 :][:3]
        pair = words[-1] is not None and before == words[-1]
        triple = pair and words[-2] is not None and two_before == words[-2]
        factor = cache.weights @ [1, *(cache.rarities[prefix[-1]] * match for match in (pair, triple))]
        weights[word or END] += cache.fading[-distance] * cache.rarities[word or END] * factor
    return weights


@pytest.mark.parametrize("size", [1, 3, 20, 70])
@pytest.mark.parametrize("boundary", [END, DOCUMENT_END])
def test_scores_and_boosts_follow_the_formula(size, boundary):
    random, cache = np.random.default_rng(size), a_cache(size)
    tokens = random.choice([DOCUMENT_END, END, UNKNOWN, 2, 3, 8], 300, p=[0.01, 0.02, 0.07, 0.5, 0.3, 0.1])
    tokens = np.abs(tokens) if boundary == END else tokens
    starts = np.maximum.accumulate(np.append(0, np.where(tokens == boundary, np.arange(1, 301), 0)))
    prefixes = [tokens[starts[i] : i].tolist() for i in range(300)]
    expected = np.array([by_the_formula(cache, prefix) for prefix in prefixes])
    log_probs = np.log(random.random(300)).astype(np.float32)

    own = expected[range(300), np.abs(tokens)]
    mixed = np.log((np.exp(log_probs) + own) / (1 + expected.sum(1)))
    assert cache.mixed_in(log_probs, tokens, boundary) == pytest.approx(mixed, abs=1e-5)
    boosts, totals = cache.boosts_after(prefixes)
    found = np.array([np.bincount(*row, WORDS) for row in zip(*boosts, strict=True)])
    assert found == pytest.approx(expected, abs=1e-5)
    assert totals == pytest.approx(1 + expected.sum(1), abs=1e-5)
    assert all(
        len(set(words[amounts > 0])) == (amounts > 0).sum() for words, amounts in zip(*boosts, strict=True)
    )


def test_a_word_that_the_net_all_but_rules_out_keeps_a_finite_score():
    tokens = np.array([2, 3, 4, 2, END])
    assert a_cache(5).mixed_in(np.full(5, -900, np.float32), tokens, END).round(-2).tolist() == [-900] * 3 + [
        0,
        -900,
    ]


def test_no_nearby_weights_are_likelier_than_the_fitted_ones():
    random, cache = np.random.default_rng(0), a_cache(12)
    sentences = random.integers(2, WORDS, (1000, 15))
    sentences[::3, 8:12], sentences[:, -1] = sentences[::3, 1:5], END
    tokens, log_probs = sentences.ravel(), np.full(sentences.size, -np.log(WORDS - 1), np.float32)

    def likelihood(weights):
        return a_cache(12, weights).mixed_in(log_probs, tokens, END).sum(dtype=np.float64)

    fitted = cache.fitted_weights(log_probs, tokens, END)
    assert likelihood(fitted) > likelihood(cache.weights)
    for factors in np.exp(0.4 * np.vstack([np.eye(3), -np.eye(3)])):
        assert likelihood(fitted) > likelihood(fitted * factors) - 2  # The prior accounts for the 2 nats.


def names(seed, count):
    """Lines in which a name of two words comes back, further on than the net looks."""
    pairs = np.random.default_rng(seed).integers(20, size=(count, 2))
    return [f"first{i} last{j} saw the barn and first{i} last{j} left" for i, j in pairs]


def test_the_cache_learns_that_names_recur_and_validation_sees_it():
    plain, cached = (train(names(0, 400), names(1, 200), cache=size) for size in (0, 10))
    perplexity = cached.evaluate(names(1, 200)).perplexity
    assert perplexity < 0.9 * plain.evaluate(names(1, 200)).perplexity
    assert cached.describe()["validation_perplexity"] == pytest.approx(perplexity, rel=1e-5)
    assert cached.next_words("first3 last7 saw the barn and first3", 1)[0].word == "last7"
    assert cached.generate("first3 last7 saw the barn and first3", temperature=0).endswith("last7 left")


@pytest.mark.parametrize("form", ["document", "cached classes"])
@pytest.mark.parametrize("bos", [True, False])
def test_a_decoder_gets_the_scores_of_a_text_longer_than_the_cache(form, bos):
    model, text = trained(form), "\nthe cat sees the cat sees a fish\n" + "a dog zebra likes the bird " * 4
    scorer, total = IncrementalScorer(model), 0
    text = text if model.reach else text.replace("\n", " ")
    state = scorer.start(bos)
    for word in [*text.replace("\n", " </s> ").split(), "</s>"]:
        log_prob, state, *_ = scorer.step(state, word)
        total += log_prob
    assert total == pytest.approx(model.log_prob(text, bos), abs=1e-3)


def test_a_decoder_s_long_states_count_towards_the_memory_that_it_keeps(monkeypatch):
    monkeypatch.setattr("nncore.lm.neural.inference.CACHED_LOG_PROBS", 1 << 14)
    monkeypatch.setattr("nncore.lm.neural.inference.CACHED_PREFIXES", 1)
    scorer = IncrementalScorer(train(cache=2000, max_steps=1))
    state = scorer.step(tuple(np.random.default_rng(0).integers(2, 9, 2000).tolist()), "cat").state
    tracemalloc.start()
    for _ in range(50):
        state = scorer.step(state, "cat").state
    held, _ = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert held < 300_000  # All the states take 800,000 bytes.


@pytest.mark.parametrize("name", ["mixing", "rarities"])
def test_a_file_with_a_negative_weight_is_refused(name, tmp_path):
    contents = trained("document").contents()
    contents.arrays[f"weights.cache.{name}"][2] = -1
    model_file.write(contents, tmp_path / "model.nnc")
    with pytest.raises(ModelFileError, match="cache"):
        nncore.load(tmp_path / "model.nnc")


@functools.cache
def with_mixing(*weights):
    """Left to itself, the cache would learn that this language's words do not recur."""
    model = train(records(150, sentences=6), cache=100, max_steps=100, hidden_size=32)
    model.net.cache.mixing.assign(weights)
    return type(model).from_contents(model.contents())


def stuffed(texts):
    draw = np.random.default_rng(0)
    return [" ".join(draw.choice(draw.choice(text.split(), 9), 70)) for text in texts]


def test_the_cache_plays_no_part_in_selection():
    texts = records(5, 2) + stuffed(records(5, 2, sentences=6))
    cached, uncached = (
        [kept.difference for kept in select(with_mixing(weight, weight, weight), counted(), texts, keep=10)]
        for weight in (0.3, 0)
    )
    assert len(cached) == 10
    assert cached == uncached


@pytest.mark.parametrize("is_mixed", [False, True])
def test_the_filter_drops_a_few_words_in_any_order_though_the_cache_likes_them(is_mixed):
    model, valid = with_mixing(0.3, 0.3, 0.3), records(100, 2, sentences=6)
    model = MixedModel([model, counted()], [999, 1]) if is_mixed else model
    assert list(model.verdicts(records(100, 3, sentences=6), valid=valid)).count("kept") > 90
    assert list(model.verdicts(stuffed(valid), valid=valid)).count("kept") < 5
