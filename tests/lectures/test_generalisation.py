"""H27–28: words with similar vectors give similar predictions, even in a context never seen."""

import numpy as np
import pytest

from nncore import LanguageModel, nn
from nncore.training import fit_arrays

pytestmark = pytest.mark.usefixtures("on_numpy")


def accuracy_on_unseen_contexts(vectors):
    """Words 2k and 2k + 1 are a pair. Training sees the first of each pair, and the test the second."""
    embedding = nn.Embedding(*vectors.shape)
    embedding.load_weights({"table": vectors})
    embedding.table.requires_grad = False
    output = nn.MultiClassOutput(32, 16, seed=1)
    net = nn.Sequential(embedding, nn.Dense(2 * vectors.shape[1], 32, "tanh", seed=0), output)
    seen, next_words = np.array([[a, b] for a in (0, 2, 4, 6) for b in (8, 10, 12, 14)]), np.arange(16)
    fit_arrays(net, output.loss, seen, next_words, epochs=60, learning_rate=0.05)
    assert (output.predict(net(seen)) == next_words).all()
    return (output.predict(net(seen + 1)) == next_words).mean()


def test_dense_embeddings_generalise_to_similar_words_and_one_hot_vectors_do_not():
    generator = np.random.default_rng(0)
    similar = generator.normal(size=(8, 6)).repeat(2, axis=0) + generator.normal(0, 0.1, (16, 6))
    assert accuracy_on_unseen_contexts(similar) == 1
    assert accuracy_on_unseen_contexts(np.eye(16)) <= 0.25


def test_the_language_model_learns_which_words_are_similar():
    lines = [
        f"{determiner} {rest}"
        for determiner in ("a", "the", "this", "that")
        for rest in ("cat sleeps", "dog sleeps", "car stops", "van stops")
    ]
    sizes = {"context": 2, "embedding_size": 4, "hidden_size": 16}
    training = {"epochs": 150, "learning_rate": 0.05, "dropout": 0, "holdout": 0}
    lm = LanguageModel.train([*lines, "my cat purrs", "my car rusts"], preset="lecture", **sizes, **training)
    assert lm.next_words("my dog", k=1)[0].word == "purrs"
    assert lm.next_words("my van", k=1)[0].word == "rusts"
