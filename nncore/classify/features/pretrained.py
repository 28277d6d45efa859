"""Starts the rows of words from pretrained vectors."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nncore.classify.features.key_table import ABSENT, KeyTable
from nncore.classify.features.keys import Keys, split_terms
from nncore.classify.settings import ClassifierSettings
from nncore.text.vectors import read_vectors

LENGTH = 4.0
"""Of a word's row at the start."""


class _First:
    """Holds the first `count` words that it is asked about."""

    def __init__(self, count: int) -> None:
        self._count = count
        self._words: set[object] = set()

    def __contains__(self, word: object) -> bool:
        if len(self._words) < self._count:
            self._words.add(word)
        return word in self._words


class PretrainedWords:
    """The first words of a vector file, which are its commonest, centred and brought to one length."""

    def __init__(self, path: Path, settings: ClassifierSettings) -> None:
        vectors = read_vectors(path, _First(settings.vector_words), settings.lowercase)
        terms = split_terms(vectors.words, settings.lowercase, 1)
        whole = np.flatnonzero(
            np.diff(terms.offsets) == 1
        )  # Others, such as "u.s.", never occur as one word.
        self.words = [vectors.words[index] for index in whole]
        self._table = KeyTable()
        numbers = self._table.add(terms.keys[terms.offsets[whole]])
        matrix = (vectors.matrix - vectors.matrix.mean(0))[whole[np.unique(numbers, return_index=True)[1]]]
        self._matrix = matrix * (LENGTH / np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30))
        self.width: int = matrix.shape[1]

    def among(self, keys: Keys) -> NDArray[np.bool_]:
        """Which of these features have a vector."""
        has_vector: NDArray[np.bool_] = self._table.find(keys) != ABSENT
        return has_vector

    def rows(self, keys: Keys, width: int, seed: int) -> NDArray[np.float32]:
        """A table for these features. A random projection keeps the vectors' angles at any width."""
        projection = np.random.default_rng(seed).standard_normal((self.width, width), np.float32) / width**0.5
        table, numbers = np.zeros((len(keys), width), np.float32), self._table.find(keys)
        table[numbers != ABSENT] = self._matrix[numbers[numbers != ABSENT]] @ projection
        return table
