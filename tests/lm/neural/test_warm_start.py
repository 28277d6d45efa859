import numpy as np
import pytest

from nncore import InputError, LanguageModel, SettingError, training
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


def chain(lines, seed):
    """Text in which each of 60 words has its own three followers."""
    steps = np.random.default_rng(seed).integers(1, 4, (lines, 10))
    for index in range(1, 10):
        steps[:, index] = (7 * steps[:, index - 1] + steps[:, index]) % 60
    return [" ".join(row) for row in steps.astype(str)]


def test_a_little_new_text_does_not_spoil_a_model():
    earlier, unseen = train(chain(400, 0), max_steps=150), chain(200, 1)
    further = LanguageModel.train(chain(20, 2), start_from=earlier, backend="numpy")
    assert further.evaluate(unseen).perplexity < 1.02 * earlier.evaluate(unseen).perplexity


def test_the_starting_weights_win_if_the_new_text_only_harms():
    earlier = trained("fast")
    further = train(["bird the sees cat the"] * 20, SENTENCES, start_from=earlier)
    assert further.history.best.step == 0
    assert further.log_probs(SENTENCES) == earlier.log_probs(SENTENCES)


@pytest.mark.parametrize("source", ["start_from", "vectors", "corpus"])
def test_a_run_resumes_only_from_the_same_start(tmp_path, vectors, source):
    def crash(progress):
        if progress.step:
            raise KeyboardInterrupt

    def run(start, progress=False):
        with training.job(tmp_path / "checkpoint", resume=True, checkpoint_seconds=0):
            train(**{source: start}, max_steps=4, progress=progress)

    (tmp_path / "other.txt").write_text(vectors.read_text().replace("3", "4"))
    first, other = {
        "start_from": (trained("dense"), train(max_steps=1)),
        "vectors": (vectors, tmp_path / "other.txt"),
        "corpus": (["a a b"] * 9, ["x x y"] * 9),
    }[source]
    with pytest.raises(KeyboardInterrupt):
        run(first, crash)
    with pytest.raises(SettingError, match="other data"):
        run(other)
    run(first)


@pytest.mark.parametrize("change", [{"hidden_size": 17}, {"lowercase": True}, {"vocabulary": ["a"]}])
def test_what_is_built_into_a_model_cannot_change(change):
    with pytest.raises(SettingError, match="to start from"):
        train(start_from=trained("fast"), **change)
