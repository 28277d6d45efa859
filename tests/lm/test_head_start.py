import numpy as np
import pytest

from nncore import InputError, LanguageModel, SettingError
from tests.lm.tiny import CORPUS, SENTENCES, train, trained

GIVEN = {"cat": [3, 0, 0, 0, 0, 0, 0, 1], "dog": [3, 0, 0, 0, 0, 0, 1, 0], "the": [0, 0, 0, 2, 2, 0, 0, 0]}


@pytest.fixture
def vectors(tmp_path):
    rows = {**GIVEN, "absent": [1] * 8}
    (tmp_path / "glove.txt").write_text(
        "".join(f"{word} {' '.join(map(str, row))}\n" for word, row in rows.items())
    )
    return tmp_path / "glove.txt"


def rows_of(model):
    return model.word_vectors().matrix[model.vocabulary.numbers(list(GIVEN))]


@pytest.mark.parametrize(
    "changes", [{}, {"tied": True}, {"tied": True, "samples": 6, "optimiser": "sparse-adamw"}]
)
def test_frozen_vectors_come_back_unchanged_while_the_rest_learns(vectors, changes):
    model = train(vectors=vectors, freeze_embeddings=True, **changes)
    assert rows_of(model).tolist() == list(GIVEN.values())
    assert model.evaluate(SENTENCES).perplexity < 3
    assert model.describe()["pretrained_words"] == 3


def test_other_vectors_start_there_and_move(vectors):
    model = LanguageModel.train(CORPUS, vectors=vectors, max_steps=3, learning_rate=0.01, backend="numpy")
    assert model.settings.embedding_size == 8
    assert 0 < np.abs(rows_of(model) - list(GIVEN.values())).max() < 0.1
    assert model.word_vectors().nearest("cat")[0].word == "dog"
    assert np.std(model.word_vectors().matrix) == pytest.approx(1.1, abs=0.2)


@pytest.mark.parametrize(
    ("arguments", "error", "cause"),
    [
        ({"embedding_size": 9}, SettingError, "have width 8"),
        ({"inputs": "one-hot"}, SettingError, "one-hot"),
        ({"corpus": ["autre langue"]}, InputError, "no word of the vocabulary"),
    ],
)
def test_vectors_that_do_not_fit_are_refused(vectors, arguments, error, cause):
    with pytest.raises(error, match=cause):
        train(vectors=vectors, **arguments)


def test_training_goes_on_from_a_finished_model(tmp_path):
    earlier, new_text = trained("fast"), ["the bird sees the cat", "a newt likes a dog"] * 20
    before = earlier.log_probs(SENTENCES)
    earlier.save(tmp_path / "earlier")
    barely = LanguageModel.train(
        new_text, start_from=tmp_path / "earlier", max_steps=1, learning_rate=1e-7, backend="numpy"
    )
    assert barely.log_probs(SENTENCES) == pytest.approx(before, abs=1e-3)

    further = train(new_text, start_from=earlier)
    assert further.evaluate(new_text).perplexity < earlier.evaluate(new_text).perplexity / 2
    assert further.vocabulary.words == earlier.vocabulary.words
    assert further.settings.self_normalisation == earlier.settings.self_normalisation
    assert earlier.log_probs(SENTENCES) == before


@pytest.mark.parametrize("change", [{"hidden_size": 17}, {"lowercase": True}, {"vocabulary": ["a"]}])
def test_what_is_built_into_a_model_cannot_change(change):
    with pytest.raises(SettingError, match="to start from"):
        train(start_from=trained("fast"), **change)
