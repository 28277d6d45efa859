"""The neural n-gram net: x = the previous words side by side, h = g(xW₁ + b₁), P = softmax(hW₂ + b₂)."""

from contextvars import copy_context
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.autograd.modes import StepMode, step_mode
from nncore.lm import tuning
from nncore.lm.neural.cache import Cache, fading_for
from nncore.lm.neural.settings import NetworkSettings
from nncore.nn.module import uniform
from nncore_spec import Array, Backend, Shape, TopK
from nncore_spec.scoring_layers import Boosts, KnownPairs, Memo

PAIR_SIZE = 32
"""The width of a word pair's vector."""


class WordPairs(nn.Module):
    """What the last two words add to the hidden layer. Common pairs have vectors; the rest share one."""

    def __init__(self, settings: NetworkSettings, seed: nn.Seed) -> None:
        self.words = _fixed((settings.word_pairs, 2))
        self.embedding = nn.Embedding(
            settings.word_pairs + 1, PAIR_SIZE, deviation=tuning.PAIR_DEVIATION, seed=seed
        )
        self.dense, self._memo = nn.Dense(PAIR_SIZE, settings.hidden_size, seed=seed), Memo()

    @property
    def known(self) -> KnownPairs:
        """The pairs must not change once this has been used."""
        return KnownPairs(self.words.array, self._memo)

    def __call__(self, windows: Tensor) -> Tensor:
        ops = windows.backend
        return self.dense(self.embedding(Tensor.wrap(ops, ops.find_pairs(self.known, windows.array))))


def _fixed(shape: Shape) -> Tensor:
    """A weight that gradient descent leaves alone. Like all weights, it holds floats."""
    tensor = nn.parameter(shape, np.zeros)
    tensor.requires_grad = False
    return tensor


class DenseInput(nn.Module):
    """The hidden layer over embeddings: (batch, window) word numbers → (batch, hidden_size)."""

    def __init__(self, words: int, settings: NetworkSettings, seed: nn.Seed) -> None:
        width, slots = settings.embedding_size, settings.context + len(settings.decays)
        dropout = settings.dropout if settings.input_dropout is None else settings.input_dropout
        deviation = tuning.TIED_DEVIATION if settings.tied else tuning.EMBEDDING_DEVIATION
        self.embedding = nn.Embedding(words, width, dropout=dropout, deviation=deviation, seed=seed)
        if settings.word_pairs:
            self.dense = nn.Dense(slots * width, settings.hidden_size, seed=seed)
        else:
            self.dense = nn.Dense(
                slots * width, settings.hidden_size, settings.activation, dropout=settings.dropout, seed=seed
            )
        self.pairs = WordPairs(settings, seed) if settings.word_pairs else None
        self._activation, self._dropout = settings.activation, nn.Dropout(settings.dropout)
        self._mixing = self.dense.bias.backend.from_numpy(slot_weights(settings)) if settings.decays else None

    def slots(self, windows: Tensor) -> Tensor:
        """x: the context words' embeddings and then the decayed sums, side by side."""
        return self.embedding(windows, self._mixing)

    def hidden(self, windows: Tensor, x: Tensor) -> Tensor:
        if self.pairs is None:
            return self.dense(x)
        return self._dropout((self.dense(x) + self.pairs(windows)).activate(self._activation))

    def __call__(self, windows: Tensor) -> Tensor:
        return self.hidden(windows, self.slots(windows))


def slot_weights(settings: NetworkSettings) -> NDArray[np.float32]:
    """(slots, window): the weight of each word of the window, oldest first, in each input slot.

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


class WordClasses(nn.Module):
    """The upper level of a two-level softmax. `word_classes.py` fits it to the rest of the net."""

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        self.weight = _fixed((settings.word_classes, settings.output_size))
        self.bias, self.of_words = _fixed((settings.word_classes,)), _fixed((words,))
        self.weight.requires_grad = self.bias.requires_grad = settings.class_steps > 0

    def is_partition(self) -> bool:
        """Whether each word has a class, and each class a word."""
        return np.array_equal(np.unique(self.of_words.numpy()), np.arange(self.bias.shape[0]))


class CacheWeights(nn.Module):
    """The numbers of a `Cache`. They are kept among the net's weights, since they are fitted to those."""

    def __init__(self, words: int, size: int) -> None:
        self.mixing, self.rarities, self._size = _fixed((len(tuning.CACHE_WEIGHTS),)), _fixed((words,)), size

    def on_host(self) -> Cache:
        return Cache(self.mixing.numpy(), self.rarities.numpy(), fading_for(self._size))


class NgramNet(nn.Module):
    """Maps (batch, window) word numbers to the vectors h that the output layer turns into logits.

    The output layer is left to the caller, who fuses it with a loss or a softmax. Its weight is stored
    as W₂ᵀ, with a row for each word.
    """

    def __init__(self, words: int, settings: NetworkSettings) -> None:
        seed = np.random.default_rng(settings.seed)
        self.settings, self.words, self.window, width = settings, words, settings.window, settings.hidden_size
        self.input = (DenseInput if settings.inputs == "dense" else OneHotInput)(words, settings, seed)
        self.layers: list[nn.GatedSkip | nn.Dense] = [
            nn.GatedSkip(width, dropout=settings.dropout, seed=seed) for _ in range(settings.skip_layers)
        ]
        if settings.tied and isinstance(self.input, DenseInput):
            self.layers.append(nn.Dense(width, settings.embedding_size, seed=seed))
            self.output_weight = self.input.embedding.table
        else:
            self.output_weight = nn.parameter((words, width), uniform(tuning.OUTPUT_GAIN * width**-0.5, seed))
        self.output_bias = nn.parameter((words,), np.zeros)
        initial = partial(np.full, fill_value=tuning.DIRECT_WEIGHT)
        self.direct = nn.parameter((settings.embedding_size,), initial) if settings.direct else None
        self.classes = WordClasses(words, settings) if settings.softmax == "classes" else None
        self.cache = CacheWeights(words, settings.cache) if settings.cache else None

    @property
    def backend(self) -> Backend:
        return self.output_bias.backend

    def __call__(self, windows: Tensor) -> Tensor:
        if self.direct is None or not isinstance(self.input, DenseInput):
            return self._upper_layers(self.input(windows))
        # Words that have occurred tend to occur again, and this path lets them raise their own logits.
        x = self.input.slots(windows)
        last_sum = x.slice(1, x.shape[1] - self.direct.shape[0], x.shape[1])
        return self._upper_layers(self.input.hidden(windows, x)) + last_sum * self.direct

    def hidden(self, windows: Array) -> Array:
        """h as a backend array, for (batch, window) word numbers. No graph is kept."""
        context = copy_context()  # The caller may be training another net, whose step must not bring dropout.
        context.run(step_mode.set, StepMode())
        return context.run(self, Tensor.wrap(self.backend, windows)).array

    def log_probs(self, windows: Array, targets: Array) -> Array:
        """(batch,) log P(target | window) under the full softmax, for (batch,) targets."""
        output = self.output_weight.array, self.output_bias.array
        return self.backend.projection_log_probs(self.hidden(windows), *output, targets)

    def logits(self, windows: Array) -> Array:
        """(batch, words) logits."""
        return self.backend.project(self.hidden(windows), self.output_weight.array, self.output_bias.array)

    def log_softmax(self, windows: Array) -> Array:
        """(batch, words) log P(word | window)."""
        return self.backend.log_softmax(self.logits(windows))

    def likeliest(self, windows: Array, k: int, boosts: Boosts | None) -> TopK:
        """The probabilities, with any boosts added, and the numbers of each window's k likeliest words."""
        ops = self.backend
        if boosts is None:
            return ops.top_k(ops.softmax(self.logits(windows)), k)
        log_probs, words = ops.top_k(ops.boost(self.log_softmax(windows), boosts), k)
        return TopK(ops.exp(log_probs), words)

    def scaled_logits(self, windows: Array, scale: Array, bias: Array) -> Array:
        """(batch, words) scale · logits + bias, for one number `scale` and a (words,) `bias`."""
        ops = self.backend
        # The layer's input and bias are scaled, as they are far smaller than its output.
        hidden, own_bias = (ops.multiply(x, scale) for x in (self.hidden(windows), self.output_bias.array))
        return ops.project(hidden, self.output_weight.array, ops.add(own_bias, bias))

    def target_logits(self, windows: Array, targets: Array) -> Array:
        """(batch,) logits of the targets. It reads only their rows of the output layer."""
        ops = self.backend
        products = ops.multiply(self.hidden(windows), ops.gather(self.output_weight.array, targets))
        return ops.add(ops.sum(products, 1), ops.gather(self.output_bias.array, targets))

    def _upper_layers(self, hidden: Tensor) -> Tensor:
        for layer in self.layers:
            hidden = layer(hidden)
        return hidden
