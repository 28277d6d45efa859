"""The neural n-gram net: x = the previous words side by side, h = g(xW₁ + b₁), P = softmax(hW₂ + b₂)."""

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.lm.network_settings import NetworkSettings
from nncore.nn.module import uniform


class DenseInput(nn.Module):
    """The hidden layer over embeddings: (batch, window) word numbers → (batch, hidden_size)."""

    def __init__(self, words: int, settings: NetworkSettings, seed: nn.Seed) -> None:
        self.embedding = nn.Embedding(words, settings.embedding_size, dropout=settings.dropout, seed=seed)
        inputs = (settings.context + len(settings.decays)) * settings.embedding_size
        self.dense = nn.Dense(
            inputs, settings.hidden_size, settings.activation, dropout=settings.dropout, seed=seed
        )
        self._mixing = self.dense.bias.backend.from_numpy(_mixing(settings)) if settings.decays else None

    def __call__(self, windows: Tensor) -> Tensor:
        return self.dense(self.embedding(windows, self._mixing))


def _mixing(settings: NetworkSettings) -> NDArray[np.float32]:
    """The weight of each word of the window, oldest first, in each input slot.

    A decayed sum gives a word at distance d the weight αᵈ·√(1 − α²), which keeps the sum's variance near
    that of one embedding.
    """
    distance = np.arange(settings.window)[::-1]
    reached = distance < settings.history
    sums = [decay**distance * reached * np.sqrt(1 - decay**2) for decay in settings.decays]
    return np.vstack([np.eye(settings.window)[-settings.context :], *sums]).astype(np.float32)


class OneHotInput(nn.Module):
    """The hidden layer over one-hot vectors. Their product with W₁ is a sum of one row for each word."""

    def __init__(self, words: int, settings: NetworkSettings, seed: nn.Seed) -> None:
        self.rows = nn.EmbeddingBag(settings.context * words, settings.hidden_size, seed=seed)
        self.bias = nn.parameter((settings.hidden_size,), np.zeros)
        self.dropout = nn.Dropout(settings.dropout)
        self._words, self._activation = words, settings.activation

    def __call__(self, windows: Tensor) -> Tensor:
        ops, (batch, context) = windows.backend, windows.shape
        ids = ops.add(windows.array, ops.multiply(ops.arange(context), self._words))
        bags = (
            ops.reshape(ids, (batch * context,)),
            ops.full((batch * context,), 1, self.bias.dtype),
            ops.multiply(ops.arange(batch + 1), context),
        )
        product = self.rows(*(Tensor.wrap(ops, array) for array in bags))
        return self.dropout((product + self.bias).activate(self._activation))


class NgramNet(nn.Module):
    """Maps (batch, window) word numbers to the vectors h that the output layer turns into logits.

    The output layer is left to the caller, who fuses it with a loss or a softmax. Its weight is stored
    as W₂ᵀ, with a row for each word.
    """

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        seed = np.random.default_rng(settings.seed)
        width = settings.hidden_size
        self.input = (DenseInput if settings.inputs == "dense" else OneHotInput)(words, settings, seed)
        self.layers: list[nn.GatedSkip | nn.Dense] = [
            nn.GatedSkip(width, dropout=settings.dropout, seed=seed) for _ in range(settings.skip_layers)
        ]
        if settings.tied and isinstance(self.input, DenseInput):
            self.layers.append(nn.Dense(width, settings.embedding_size, seed=seed))
            self.output_weight = self.input.embedding.table
        else:
            self.output_weight = nn.parameter((words, width), uniform(0.5 * width**-0.5, seed))
        self.output_bias = nn.parameter((words,), np.zeros)

    def __call__(self, windows: Tensor) -> Tensor:
        hidden = self.input(windows)
        for layer in self.layers:
            hidden = layer(hidden)
        return hidden
