import math

import numpy as np
import pytest

from nncore import DivergenceError, InputError, LanguageModel, SettingError
from nncore.io import lines as reading
from tests.lm.tiny import CORPUS, FORMS, SENTENCES, train, trained


def same_weights(first, second):
    return all(map(np.array_equal, first.net.weights().values(), second.net.weights().values()))


@pytest.mark.parametrize("form", FORMS)
def test_every_form_learns_the_grammar(form):
    model = train(**FORMS[form], max_steps=150)
    backwards = [" ".join(sentence.split()[::-1]) for sentence in SENTENCES]
    assert model.evaluate(SENTENCES).perplexity < (4 if form == "chars" else 2.5)
    assert all(np.greater(model.log_probs(SENTENCES), model.log_probs(backwards)))


def test_the_seed_decides_the_model():
    first, again, other = (train(**FORMS["sampled"], seed=seed, max_steps=5) for seed in (0, 0, 1))
    assert same_weights(first, again)
    assert not same_weights(first, other)


def test_sorted_text_trains_as_well_as_shuffled_text():
    shuffled = trained("dense").evaluate(SENTENCES).perplexity
    assert train(sorted(CORPUS)).evaluate(SENTENCES).perplexity == pytest.approx(shuffled, rel=0.05)


@pytest.mark.parametrize(
    ("corpus", "settings"),
    [(["a"], {}), (["ab"], {"tokenizer": "chars"}), (["<s> a </s> b <unk>", "", "</s>"], {"document": True})],
)
def test_tiny_and_odd_corpora_train_with_no_options(corpus, settings):
    model = LanguageModel.train(corpus, backend="numpy", max_steps=5, **settings)
    assert set(model.vocabulary) <= {"<unk>", "</s>", "a", "b"}
    assert -math.inf < model.log_prob("a b z") < 0
    assert all(0 <= probability <= 1 for _, probability in model.next_words("a", k=9))


@pytest.mark.parametrize("copies", [1, 3])
def test_the_unknown_word_gets_about_the_share_of_words_seen_once(copies):
    model = train(
        [f"see word{i}" if i % 4 == 0 else "see this" for i in range(400)] * copies, holdout=0, max_steps=60
    )
    assert 0.08 < dict(model.next_words("see"))["<unk>"] < 0.3


def test_the_best_epoch_is_kept_and_reported():
    valid = ["the bird sees the cat"]
    model = train(CORPUS, valid, max_steps=200, patience=2)
    assert model.history.best != model.history.epochs[-1]
    assert model.describe()["validation_perplexity"] == pytest.approx(
        model.evaluate(valid).perplexity, rel=1e-4
    )


def test_divergence_suggests_a_lower_rate():
    with pytest.raises(DivergenceError, match="learning rate below"):
        train(optimiser="sgd", activation="relu", learning_rate=1e6)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"corpus": "corpus.txt"}, TypeError, r"Path\(name\)"),
        ({"valid": [" "]}, InputError, "no words to validate"),
        ({"epoch": 1}, SettingError, "did you mean epochs"),
        ({"preset": "large"}, SettingError, "preset must be"),
        ({"freeze_embeddings": True}, SettingError, "needs vectors"),
        ({"hidden_size": 65_536, "skip_layers": 64}, SettingError, "parameters"),
    ],
)
def test_mistakes_name_their_cause(arguments, error, cause):
    with pytest.raises(error, match=cause):
        train(**arguments)


def test_validation_text_may_be_one_line_of_any_length(tmp_path, monkeypatch):
    (tmp_path / "valid.txt").write_text(" ".join(CORPUS))
    whole = train(valid=tmp_path / "valid.txt", max_steps=2).history
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 200)
    monkeypatch.setattr(reading, "MAX_LINE_CHARACTERS", 1000)
    assert train(valid=tmp_path / "valid.txt", max_steps=2).history == whole
