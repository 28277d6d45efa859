import numpy as np

from nncore.classify.features.known import KnownFeatures, empty_bags
from nncore.classify.settings import FeatureSettings
from nncore.text.features import as_lines, split_terms
from tests.text.threads import map_in_threads, release_the_gil_in_bound_kernels


def test_threads_that_share_a_filler_get_their_own_bags(monkeypatch):
    release_the_gil_in_bound_kernels(monkeypatch)
    texts = [" ".join(map(str, row)) for row in np.random.default_rng(0).integers(1000, 9999, (200, 3000))]
    keys = np.unique(split_terms(texts[:1], True, 2).keys)
    known = KnownFeatures(keys, np.ones(len(keys), np.float32), FeatureSettings(word_ngrams=2))
    fill = known.filler(len(texts[0]) + 1)

    def rows(text):
        bags = empty_bags(len(keys), 1)
        return bags.ids[: fill(as_lines([text], True), bags)].tolist()

    assert map_in_threads(rows, texts) == [known.bags([text]).ids.tolist() for text in texts]
