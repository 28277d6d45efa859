"""Pretrained word vectors."""

from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nncore.classify import presets
from nncore.classify.settings import ClassifierSettings
from nncore.errors import InputError
from nncore.text.array_types import Integers, Keys
from nncore.text.features import split_terms
from nncore.text.key_table import ABSENT, KeyTable
from nncore.text.vectors import read_vectors


class _FirstWords:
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
        vectors = read_vectors(path, _FirstWords(settings.vector_words), settings.lowercase)
        terms = split_terms(vectors.words, settings.lowercase, 1)
        whole = np.flatnonzero(np.diff(terms.offsets) == 1)  # Others, such as "u.s.", are never one word.
        if not len(whole):
            raise InputError(
                f"{path} has no vector for a single word; its entries are like {vectors.words[0]!r}"
            )
        self.words = [vectors.words[index] for index in whole]
        self._table = KeyTable()
        numbers = self._table.add(terms.keys[terms.offsets[whole]])
        matrix = (vectors.matrix - vectors.matrix.mean(0))[whole[np.unique(numbers, return_index=True)[1]]]
        lengths = np.maximum(np.linalg.norm(matrix, axis=1, keepdims=True), 1e-30)
        self.matrix: NDArray[np.float32] = matrix * (presets.VECTOR_LENGTH / lengths)

    def among(self, keys: Keys) -> tuple[Integers, Integers]:
        """Which of these features have a vector, and the row of each in `matrix`."""
        rows = self._table.find(keys)
        return np.flatnonzero(rows != ABSENT), rows[rows != ABSENT]
