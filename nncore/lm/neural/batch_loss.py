"""The loss of a neural language model on a minibatch."""

import math

import numpy as np
from numpy.typing import NDArray

from nncore import losses
from nncore.autograd import Tensor
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.sampled_softmax import WordSampler
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.tuning import ALONE_SHARE, CLASS_LOSS_SHARE
from nncore.nn.training_step import Step
from nncore.text.corpus import Corpus
from nncore.text.passages import seen_once
from nncore.text.vocabulary import DOCUMENT_END, END, SPECIAL_WORDS, START, UNKNOWN
from nncore_spec import Array, Shape


def word_dropout_rates(counts: NDArray[np.int64], seen_once: NDArray[np.bool_]) -> NDArray[np.float64]:
    """For each word, the probability that training replaces it by `<unk>`. Both arguments are (words,).

    By Good-Turing, new text has about as many unseen words as the training text has words seen once, less
    those that a fixed vocabulary lists with a count of 0. If the corpus has fewer `<unk>` tokens than that,
    each word supplies an equal part of the rest. `seen_once` ignores repeated lines, and `counts` does not.

    >>> counts = np.array([1, 9, 4, 2, 1, 1])
    >>> word_dropout_rates(counts, counts == 1).tolist()
    [0.0, 0.0, 0.125, 0.25, 0.5, 0.5]
    """
    words = counts[len(SPECIAL_WORDS) :]
    singletons = words[seen_once[len(SPECIAL_WORDS) :]]
    copies = singletons.mean() if len(singletons) else 1
    expected = copies * (max(0, len(singletons) - int((words == 0).sum())) + 1)
    from_each = min(copies / 2, max(0, expected - counts[UNKNOWN]) / len(words))
    return np.concatenate([np.zeros(len(SPECIAL_WORDS)), np.minimum(0.5, from_each / np.maximum(words, 1))])


class NextWordLoss:
    """The loss of predicting the tokens at some positions of the corpus, which it keeps on the backend."""

    def __init__(self, net: NgramNet, corpus: Corpus, settings: LanguageModelSettings) -> None:
        self._net, self._settings = net, settings
        self._ops = ops = net.backend
        self._tokens, self.tokens = ops.from_numpy(corpus.tokens, copy=False), len(corpus.tokens)

        rates = word_dropout_rates(corpus.counts, seen_once(corpus.tokens, corpus.counts))
        self._word_dropout = ops.from_numpy(rates.astype(np.float32)) if rates.any() else None
        counts = np.maximum(corpus.counts * (1 - rates), 0.5)
        counts[UNKNOWN] += corpus.counts @ rates
        self.log_frequencies = np.log(counts / counts.sum())
        self._sampler = (
            WordSampler(ops, counts, settings.samples) if 0 < settings.samples < len(counts) else None
        )

    def __call__(self, positions: Array, step: Step, class_of: Array | None = None) -> Tensor:
        """With each word's class, as int64 (words,), the loss is in part that of predicting the classes."""
        net, penalty = self._net, self._settings.self_normalisation
        windows, targets = (Tensor.wrap(self._ops, words) for words in self.examples(positions, step))
        hidden, sampler = net(windows), self._sampler
        output = hidden, net.output_weight, net.output_bias, targets
        if sampler is None:
            loss = losses.projection_cross_entropy(*output, penalty)
        else:
            loss = losses.sampled_cross_entropy(*output, sampler.draw(step), sampler.log_inclusion, penalty)
        if class_of is not None and net.classes is not None:
            classes = Tensor.wrap(self._ops, self._ops.gather(class_of, targets.array))
            of_classes = losses.projection_cross_entropy(
                hidden, net.classes.weight, net.classes.bias, classes
            )
            loss = loss * (1 - CLASS_LOSS_SHARE) + of_classes * CLASS_LOSS_SHARE
        if weight := self._settings.activation_penalty:
            loss += hidden.sum_of_squares() * (weight / hidden.shape[0])
        return loss

    def examples(self, positions: Array, step: Step) -> tuple[Array, Array]:
        """The (batch, window) words before each position, and the word at it. Some become `<unk>`."""
        windows, targets = self._words_at(positions, step)
        return self._drop_words(windows, step), self._drop_words(targets, step)

    def _words_at(self, positions: Array, step: Step) -> tuple[Array, Array]:
        ops, width = self._ops, self._settings.window
        alone, targets = (
            ops.windows(self._tokens, positions, width, END, START),
            ops.gather(self._tokens, positions),
        )
        if not self._settings.document:
            return alone, targets
        across = ops.windows(self._tokens, positions, width, DOCUMENT_END, START)
        is_alone = ops.less(self._uniform((positions.shape[0], 1), step), ALONE_SHARE)
        # `alone` does not stop at the end of a document, so only its padding is taken.
        windows = ops.where(is_alone, ops.where(ops.equal(alone, START), START, across), across)
        return windows, ops.where(ops.equal(targets, DOCUMENT_END), END, targets)

    def _drop_words(self, words: Array, step: Step) -> Array:
        ops = self._ops
        if self._word_dropout is not None:
            draws = self._uniform(words.shape, step)
            words = ops.where(ops.less(draws, ops.gather(self._word_dropout, words)), UNKNOWN, words)
        return words

    def _uniform(self, shape: Shape, step: Step) -> Array:
        """Random numbers for each example, which are the same however the batch is shared between ranks."""
        return self._ops.uniform(shape, step.clock, step.new_stream(), step.first_row * math.prod(shape[1:]))
