import json
import math
import tracemalloc

import numpy as np
import pytest

from nncore import InputError, SettingError
from nncore.io import lines as reading
from tests.lm.tiny import SENTENCES, trained

AWKWARD = ["", "zzz qqq", "the <unk> </s> cat <s>", "the\u00a0cat\nsees", "\ud83d", *SENTENCES]


@pytest.fixture
def model():
    return trained("fast")


def test_each_text_gets_one_score_with_its_counts(model):
    counts = [(score.tokens, score.oov) for score in model.scores(AWKWARD[:5])]
    assert counts == [(1, 0), (3, 2), (4, 1), (5, 0), (2, 1)]
    assert model.log_probs([]) == []


@pytest.mark.parametrize("bos", [True, False])
@pytest.mark.parametrize("eos", [True, False])
def test_single_calls_batches_and_token_scores_agree(model, bos, eos):
    singly = [model.log_prob(text, bos, eos) for text in AWKWARD]
    details = list(model.token_scores(AWKWARD, bos, eos))
    assert model.log_probs(AWKWARD, bos, eos) == pytest.approx(singly, abs=1e-4)
    assert [sum(token.log_prob for token in tokens) for tokens in details] == pytest.approx(singly, abs=1e-4)
    assert list(map(len, details)) == [score.tokens for score in model.scores(AWKWARD, bos, eos)]


def test_a_long_stream_scores_as_a_short_one(model, monkeypatch):
    expected = list(model.scores(AWKWARD * 2))
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 30)
    assert np.array(list(model.scores(AWKWARD * 2))) == pytest.approx(np.array(expected), abs=1e-4)


def test_memory_does_not_grow_with_the_text(model, monkeypatch):
    def peak(lines):
        tracemalloc.start()
        model.evaluate("the cat sees a zebra " * 10 for _ in range(lines))
        _, most = tracemalloc.get_traced_memory()
        tracemalloc.stop()
        return most

    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 4000)
    peak(200)
    assert peak(1500) < 1.5 * peak(200)


def test_a_sentence_is_the_product_of_its_next_words(model):
    words, total = ["the", "cat", "sees", "</s>"], 0
    for i, word in enumerate(words):
        total += math.log(dict(model.next_words(" ".join(words[:i]), k=999))[word])
    assert model.log_prob("the cat sees") == pytest.approx(total, abs=1e-4)


def test_an_unseen_word_costs_its_class_and_its_spelling(model):
    as_class, plausible, gibberish = model.log_probs(["the <unk>", "the birds", "the xqzjw"])
    assert plausible == pytest.approx(as_class + model.spelling.log_probs(["birds"])[0], abs=1e-4)
    assert as_class > plausible > gibberish > -math.inf


def test_the_three_perplexities(model):
    texts = ["the zebra sees", "a dog"]
    found, tokens = model.evaluate(texts), [token for line in model.token_scores(texts) for token in line]
    assert (found.tokens, found.oov) == (7, 1)
    assert [token.token for token in tokens if token.oov] == ["zebra"]
    log_probs = {
        found.perplexity: sum(model.log_probs(["the <unk> sees", "a dog"])) / 7,
        found.perplexity_with_spelling: sum(model.log_probs(texts)) / 7,
        found.perplexity_excluding_oov: sum(token.log_prob for token in tokens if not token.oov) / 6,
    }
    assert list(log_probs) == pytest.approx([math.exp(-mean) for mean in log_probs.values()], rel=1e-4)


def test_a_record_scores_as_the_sum_of_its_lines(model):
    records = [json.dumps({"text": "\n".join(lines)}) for lines in (SENTENCES[:3], ["zzz", ""] * 2 + ["a"])]
    found = list(model.scores(records, format="jsonl"))
    for score, lines in zip(found, (SENTENCES[:3], ["zzz", ""] * 2 + ["a"]), strict=True):
        assert score == pytest.approx(np.sum(list(model.scores(lines)), axis=0), abs=1e-4)


def test_skipped_records_count_for_nothing(model):
    good, errors = ['{"text": "the cat"}', '{"text": "a dog"}'], []
    options = {"format": "jsonl", "on_error": errors.append}
    skipped = list(model.scores([good[0], "{", good[1]], **options))[1]
    assert math.isnan(skipped.log_prob)
    assert (skipped.tokens, len(errors)) == (0, 1)
    found, expected = model.evaluate(["{", *good], **options), model.evaluate(good, **options)
    assert (found.perplexity, found.tokens) == pytest.approx((expected.perplexity, expected.tokens))


def test_a_final_space_is_context_for_a_model_of_characters():
    model = trained("chars")
    assert model.next_words("the")[0].word == "▁"
    assert model.next_words("the ")[0].word.isalpha()


def test_mistakes_name_their_fix(model):
    for call in (model.log_probs, model.evaluate, model.scores):
        with pytest.raises(TypeError, match=r"Path\(name\)"):
            call("the cat")
    for call in (model.log_prob, model.next_words, model.generate):
        with pytest.raises(TypeError, match="must be a str"):
            call(["the cat"])
    with pytest.raises(InputError, match="no lines"):
        model.evaluate([])
    with pytest.raises(SettingError, match="k must be"):
        model.next_words(k=0)
