"""The tagger's net. Each layer reads a word and its two neighbours in the layer below."""

import numpy as np

from nncore import nn
from nncore.autograd import Tensor
from nncore.tag.settings import INITIAL_DEVIATION, TaggerSettings
from nncore.text.array_types import Integers


class TaggerNet(nn.Module):
    """h[i] = Σ weight·table[word i's feature]. Each layer adds relu([h[i−1], h[i], h[i+1]]·W + b)."""

    def __init__(self, rows: int, classes: int, settings: TaggerSettings) -> None:
        generator, width = np.random.default_rng(settings.seed), settings.width
        self.features = nn.EmbeddingBag(rows, width, deviation=INITIAL_DEVIATION, seed=generator)
        self.dropout = nn.Dropout(settings.dropout)
        self.layers = [
            nn.Dense(3 * width, width, "relu", dropout=settings.dropout, seed=generator)
            for _ in range(settings.layers)
        ]
        self.output = nn.MultiClassOutput(width, classes, seed=generator)

    def forward(self, vectors: Tensor, windows: Tensor) -> Tensor:
        """(rows, places, width) sums of `features` and (rows·places, 3) windows, to the classes' logits."""
        hidden = self.dropout(vectors)
        for layer in self.layers:
            side_by_side = hidden.apply("embed", hidden.as_matrix(), windows)
            hidden = hidden + layer(side_by_side.reshape(*hidden.shape[:-1], -1))
        return self.output(hidden)


def windows_of(sentences: Integers) -> Integers:
    """From the (..., places) number of each word's sentence, to the (..., places, 3) places in its window.

    Place 0 holds the boundary, in a sentence of its own, and stands in for each neighbour that is missing.

    >>> windows_of(np.array([-1, 0, 0, 1])).tolist()
    [[0, 0, 0], [0, 1, 2], [1, 2, 0], [0, 3, 0]]
    """
    places, windows = np.arange(sentences.shape[-1]), np.zeros((*sentences.shape, 3), np.int64)
    joined = sentences[..., 1:] == sentences[..., :-1]
    windows[..., 1:, 0] = joined * places[:-1]
    windows[..., 1] = places
    windows[..., :-1, 2] = joined * places[1:]
    return windows
