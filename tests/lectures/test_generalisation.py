"""H27–28: words with similar vectors give similar predictions, even in a context never seen."""

import pytest

from nncore import LanguageModel

# Cats behave like dogs, and cars like vans, after every word but "my".
LINES = [
    f"{determiner} {noun} {verb}"
    for determiner in ("a", "the", "this", "that", "my")
    for noun, verb in [("cat", "sleeps"), ("dog", "sleeps"), ("car", "stops"), ("van", "stops")]
    if determiner != "my"
] + ["my cat purrs", "my car rusts"]


@pytest.mark.usefixtures("on_numpy")
@pytest.mark.parametrize("seed", range(3))
def test_dense_embeddings_generalise_to_an_unseen_context_of_similar_words(seed):
    sizes = {"context": 2, "embedding_size": 4, "hidden_size": 16}
    lm = LanguageModel.train(
        LINES, preset="lecture", epochs=150, learning_rate=0.05, dropout=0, holdout=0, seed=seed, **sizes
    )
    assert lm.next_words("my dog", k=1)[0].word == "purrs"
    assert lm.next_words("my van", k=1)[0].word == "rusts"
