import numpy as np
import pytest

from nncore import training
from nncore.io import model_file
from nncore.lm import tuning
from tests.lm.tiny import CORPUS, train

UNTRAINED = {"initial_embeddings": "counts", "max_steps": 1, "learning_rate": 1e-9, "holdout": 0}


@pytest.mark.parametrize("most_tokens", [10**6, 500], ids=["whole", "sampled"])
@pytest.mark.parametrize("document", [False, True])
def test_words_with_like_neighbours_start_close(monkeypatch, most_tokens, document):
    monkeypatch.setattr(tuning, "COOCCURRENCE_TOKENS", most_tokens)
    vectors = train(**UNTRAINED, document=document).word_vectors()
    assert [vectors.nearest(word, k=1)[0].word for word in ("sees", "see")] == ["likes", "like"]


@pytest.mark.parametrize("corpus", [["a"], ["a a a a"], ["", "", "a b"]])
def test_a_text_with_hardly_any_pairs_gives_finite_embeddings(corpus):
    table = train(corpus, **UNTRAINED, embedding_size=16).net.input.embedding.table.numpy()
    assert np.isfinite(table).all()
    assert len(np.unique(table, axis=0)) == len(table)


def test_a_run_from_before_the_setting_resumes_with_its_own_recipe(tmp_path):
    def stop(now):
        job.stop_requested = True

    path, old = tmp_path / "checkpoint", {"initial_embeddings": "random", "weight_decay": 0.5}
    unbroken = train(preset="fast", **old)
    with training.job(path, checkpoint_seconds=0) as job:
        train(preset="fast", progress=stop, **old)
    contents = model_file.read(path)
    del contents.header["settings"]["initial_embeddings"], contents.header["revision"]
    model_file.write(contents, path)
    with training.job(path, resume=True):
        resumed = train(CORPUS, preset="fast")
    np.testing.assert_equal(resumed.net.weights(), unbroken.net.weights())
