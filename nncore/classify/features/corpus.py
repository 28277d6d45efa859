"""Training texts on two levels: each text is a bag of terms, and each term a bag of features.

A term is a word or a word n-gram. It is a feature itself, and a word has its character n-grams too. These
are found and kept once for each distinct word, and not for each time that it occurs.
"""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Self

import numpy as np
from numpy.typing import NDArray

from nncore.classify.features.known import KnownFeatures
from nncore.classify.presets import LONGEST_OVER_MEAN, NEVER_THINNED
from nncore.classify.settings import FeatureSettings
from nncore.errors import InputError, warn
from nncore.text.array_types import Integers, Keys
from nncore.text.features import Terms, distinct_terms
from nncore.text.key_table import KeyTable
from nncore.text.ragged import GrowingRagged, Ragged
from nncore_jit.processors import memory_limit
from nncore_spec import Bags

BYTES_PER_TERM, BYTES_PER_PART, BYTES_PER_FEATURE = 16, 32, 120
"""Training's peak, for each term of the text, character n-gram of a distinct word, and distinct feature."""


@dataclass(frozen=True)
class FeatureCorpus:
    """Terms are numbered from 1. Term 0 has no features, so that it can pad a batch."""

    texts: Ragged
    """The terms of each text."""
    terms: Ragged
    """The features of each term."""
    keys: Keys
    """The key of each feature."""
    own_terms: Integers
    """(features,) the term that holds each feature: the feature itself, and a word's character n-grams."""
    is_word: NDArray[np.bool_]
    is_characters: NDArray[np.bool_]
    """Which features are words, and which are character n-grams."""

    def counts(self, examples: Integers) -> NDArray[np.float64]:
        """How often each feature occurs in these texts."""
        times = np.bincount(examples, minlength=len(self.texts)).astype(np.float64)
        return self.terms.counts(self.texts.counts(times, len(self.terms)), len(self.keys))

    def keeping(self, features: NDArray[np.bool_]) -> Self:
        """The corpus with only these features, numbered anew."""
        return replace(
            self,
            terms=self.terms.keeping(features[self.terms.ids]).renumbered(np.cumsum(features) - 1),
            keys=self.keys[features],
            own_terms=self.own_terms[features],
            is_word=self.is_word[features],
            is_characters=self.is_characters[features],
        )

    def levels(self, weights: NDArray[np.float32]) -> tuple[Bags, Bags]:
        """The bags of texts and terms, scaled so that the squares of a text's feature weights sum to 1."""
        terms = Bags(self.terms.ids, weights[self.terms.ids], self.terms.offsets)
        squares = self.terms.sums_of(np.square(weights))
        lengths = np.sqrt(self.texts.sums_of(squares))
        scales = (1 / np.where(lengths > 0, lengths, 1)).astype(np.float32)
        return Bags(self.texts.ids, self.texts.spread(scales), self.texts.offsets), terms


class CorpusBuilder:
    """Takes texts block by block. The features of `known` come first, without character n-grams."""

    def __init__(self, settings: FeatureSettings, known: KnownFeatures | None = None) -> None:
        self._settings, self._table = settings, KeyTable()
        self._texts, self._characters = GrowingRagged(), GrowingRagged()
        self._words: list[Integers] = []
        self._memory = memory_limit()
        self.terms = self.parts = 0
        """How many terms the texts so far have, and how many character n-grams their distinct words have."""
        self._key_mask = ~np.uint64(0) if known is None else known.key_mask
        if known is not None:
            self._table.add(known.keys)

    def split(self, texts: Sequence[str]) -> Terms:
        """What `add` takes. Several threads may call this at once."""
        settings = self._settings
        return distinct_terms(texts, settings.lowercase, settings.word_ngrams, settings.repeats)

    def add(self, terms: Terms) -> None:
        settings, before = self._settings, len(self._table)
        numbers = self._table.add(terms.keys & self._key_mask)
        self._texts.add(Ragged(numbers + 1, terms.offsets))

        places = np.empty(len(self._table) - before, np.int64)  # Where each new term occurs.
        new = np.flatnonzero(numbers >= before)
        places[numbers[new] - before] = new
        words = places[terms.spans[places, 1] > 0]
        keys, offsets = terms.character_keys(words, settings.min_characters, settings.max_characters)
        self._words.append(numbers[words])
        self._characters.add(Ragged(self._table.add(keys & self._key_mask), offsets))
        self.terms, self.parts = self.terms + len(numbers), self.parts + len(keys)
        needed = (
            BYTES_PER_TERM * self.terms + BYTES_PER_PART * self.parts + BYTES_PER_FEATURE * len(self._table)
        )
        if needed > self._memory:
            raise InputError(
                f"training on this text needs more than the {self._memory / 1e9:,.1f} GB of memory here; "
                "use fewer examples, or a lower --word-ngrams or --max-characters"
            )

    def finish(self, repeats: bool = True, thin: bool = True) -> FeatureCorpus:
        """Without `repeats`, which the labels may decide after reading, each term is in a text once.

        With `thin`, a huge text or word keeps only a sample of its features.
        """
        count, characters = len(self._table), self._characters.finish()
        is_word, sizes = np.zeros(count, bool), np.zeros(count, np.int64)
        is_word[np.concatenate(self._words)] = True
        sizes[is_word] = characters.sizes
        ids = np.insert(characters.ids, np.cumsum(sizes) - sizes, np.arange(count))
        terms = Ragged.of_sizes(ids, np.concatenate([[0], sizes + 1]))
        is_characters = np.bincount(characters.ids, minlength=count) > 0
        keys, self._table = self._table.keys, KeyTable()
        own_terms, texts = np.arange(1, count + 1), self._texts.finish()
        texts = texts if repeats else texts.distinct()
        if not thin:
            return FeatureCorpus(texts, terms, keys, own_terms, is_word, is_characters)
        sizes, texts = texts.sizes, _thinned(texts, len(texts.ids) / len(texts))
        if huge := np.count_nonzero(texts.sizes < sizes):
            warn(
                f"{huge:,} of the texts had over {LONGEST_OVER_MEAN} times the mean length; "
                "training uses an even sample of their words"
            )
        terms = _thinned(terms, texts.sums_of(terms.sizes).sum() / max(1, len(texts.ids)))
        return FeatureCorpus(texts, terms, keys, own_terms, is_word, is_characters)


def _thinned(lists: Ragged, mean: float) -> Ragged:
    """The lists, with an even sample in place of any huge one, since every batch is padded to hold it."""
    limit = int(max(NEVER_THINNED, LONGEST_OVER_MEAN * mean))
    if lists.sizes.max() <= limit:
        return lists
    return lists.keeping(lists.positions() % lists.spread(-(-lists.sizes // limit)) == 0)
