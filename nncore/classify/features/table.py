"""The embedding table of one training run: which features get a row, and what is kept of it afterwards."""

import numpy as np
from numpy.typing import NDArray

from nncore.classify import presets
from nncore.classify.features.corpus import FeatureCorpus
from nncore.classify.features.known import KnownFeatures
from nncore.classify.features.pretrained import PretrainedWords
from nncore.classify.features.weighting import feature_weights
from nncore.classify.settings import ClassifierSettings
from nncore.errors import DivergenceError
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged
from nncore.training.jobs import current_job
from nncore_spec import Array, Backend, Bags

FOLDED_AT_ONCE = 1 << 13


class FeatureTable:
    """Chooses and weighs the features. Those of a `known` model come first, and keep their weights.

    Pretrained vectors stay fixed, and the net learns a projection of each text's sum of them. So what it
    learns holds for the words that training lacks too. At the end, each word's projection joins its row.
    """

    def __init__(
        self,
        corpus: FeatureCorpus,
        examples: Integers,
        width: int,
        settings: ClassifierSettings,
        known: KnownFeatures | None,
        pretrained: PretrainedWords | None,
    ) -> None:
        counts = corpus.counts(examples)
        if not settings.max_characters:  # The data may have decided that after they were found.
            counts[corpus.is_characters] = 0
        min_count = settings.min_count or (
            1 if np.count_nonzero(counts) * width <= presets.SMALL_TABLE else 2
        )
        keep = counts >= np.where(corpus.is_word, 1, min_count)
        # Revision 1 chose its `max_features` before training, and later ones do so afterwards.
        most = max(settings.max_features, presets.MOST_FEATURES if current_job().revision > 1 else 0)
        if keep.sum() > most:
            keep[np.argsort(-counts * keep, kind="stable")[most:]] = False
        if pretrained is not None:
            keep[pretrained.among(corpus.keys)[0]] = True
        keep[: len(known or ())] = True
        self.corpus, self._settings = corpus.keeping(keep), settings
        self._known, self._pretrained = known, pretrained
        self._weights = np.zeros(len(self), np.float32)

    def __len__(self) -> int:
        return len(self.corpus.keys)

    def weigh(self, labels: Ragged, examples: Integers) -> tuple[Bags, Bags]:
        """Weigh the features by these examples, and return the two levels of bags of all texts."""
        self._weights = weights = feature_weights(self.corpus, labels, examples, self._settings)
        if self._pretrained is not None:
            seen = weights[self.corpus.is_word & (weights > 0)]
            words = self._pretrained.among(self.corpus.keys)[0]
            weights[words[weights[words] == 0]] = np.median(seen) if len(seen) else 1
        if self._known is not None:
            weights[: len(self._known)] = self._known.weights
        return self.corpus.levels(weights)

    def vector_sums(self, ops: Backend, texts: Bags, count: int) -> NDArray[np.float32]:
        """(count, dimensions) sums of the first texts' pretrained word vectors, weighted as in their bags."""
        assert self._pretrained is not None
        words, rows = self._pretrained.among(self.corpus.keys)
        term_rows = np.zeros(len(self.corpus.terms), np.int64)
        term_weights = np.zeros_like(term_rows, np.float32)
        terms = self.corpus.own_terms[words]
        term_rows[terms], term_weights[terms] = rows, self._weights[words]
        bags = term_rows[texts.ids], term_weights[texts.ids] * texts.weights, texts.offsets[: count + 1]
        return ops.to_numpy(ops.embedding_bag(*(ops.from_numpy(a) for a in (self._pretrained.matrix, *bags))))

    def usage(self) -> NDArray[np.float64]:
        """How often a text like those of training would use each of the `folded` features.

        Only an unknown word uses its character n-grams, and the words seen once stand for those.
        """
        corpus = self.corpus
        times = corpus.texts.counts(np.ones(len(corpus.texts)), len(corpus.terms))
        in_rare_words = corpus.terms.counts((times == 1).astype(np.float64), len(self))
        return np.where(corpus.is_characters, in_rare_words, times[corpus.own_terms])[self._weights > 0]

    def folded(
        self, ops: Backend, table: Array, projection: Array | None = None
    ) -> tuple[KnownFeatures, NDArray[np.float32]]:
        """The features and rows to predict with, in which a word's row includes its character n-grams."""
        if self._pretrained is not None:
            words, rows = self._pretrained.among(self.corpus.keys)
            vectors = ops.from_numpy(self._pretrained.matrix[rows], copy=False)
            ops.scatter_add(table, ops.from_numpy(words), ops.matmul(vectors, projection))
        used = self._weights > 0
        terms, width = self.corpus.own_terms[used], table.shape[1]
        lengths = np.sqrt(self.corpus.terms.sums_of(np.square(self._weights)))[terms]
        folded = np.empty((len(terms), width), np.float32)
        for start in range(0, len(terms), FOLDED_AT_ONCE):
            block = slice(start, start + FOLDED_AT_ONCE)
            parts = self.corpus.terms.take(terms[block])
            bags = parts.ids, self._weights[parts.ids] / parts.spread(lengths[block]), parts.offsets
            sums = ops.to_numpy(ops.embedding_bag(table, *(ops.from_numpy(a, copy=False) for a in bags)))
            if max(sums.max(), -sums.min()) > np.finfo(np.float16).max:
                raise DivergenceError(
                    "training diverged: the embeddings blew up; try a lower bag learning rate"
                )
            folded[block] = sums
        return KnownFeatures(self.corpus.keys[used], lengths, self._settings), folded
