"""Trains a neural language model."""

from dataclasses import replace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import losses
from nncore.autograd import Tensor
from nncore.errors import InputError
from nncore.lm.network import NgramNet
from nncore.lm.neural import NeuralModel
from nncore.lm.presets import Preset, from_preset
from nncore.lm.sampled_softmax import WordSampler
from nncore.lm.settings import LanguageModelSettings
from nncore.nn.training_step import Step
from nncore.registry import get_backend
from nncore.text.corpus import Corpus, encode, read_corpus
from nncore.text.reading import Text, name_of, read_lines
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, START, UNKNOWN
from nncore.training import History, ProgressCallback, fit
from nncore_spec import Array


def train(
    text: Text,
    valid: Text | None,
    preset: Preset,
    changes: dict[str, Any],
    encoding: str,
    progress: ProgressCallback | bool,
) -> NeuralModel:
    """Read the text, and fit a net to it on the backend in force."""
    settings = from_preset(preset, changes)
    tokenizer = Tokenizer(settings.tokenizer, settings.lowercase)
    valid_lines = None if valid is None else list(read_lines(valid, encoding))
    if valid is not None and not any(map(tokenizer.split, valid_lines or ())):
        raise InputError(f"{name_of(valid)} has no words to validate on")
    corpus = read_corpus(
        text,
        tokenizer,
        encoding=encoding,
        min_count=settings.min_count,
        max_vocabulary=settings.max_vocabulary,
        holdout=settings.holdout if valid is None else 0,
        seed=settings.seed,
    )
    held_out = (
        corpus.held_out if valid_lines is None else encode(valid_lines, tokenizer, corpus.vocabulary).tokens
    )

    settings = from_preset(preset, changes, len(corpus.tokens))
    settings = replace(settings, precision=get_backend().resolve_precision(settings.precision))
    net = NgramNet(len(corpus.vocabulary), settings)
    model = NeuralModel(
        settings, corpus.vocabulary, SpellingModel.estimate(corpus.seen_words), net, History(())
    )
    validate = (
        None if held_out is None else lambda: -float(model.token_log_probs(held_out).mean(dtype=np.float64))
    )
    model.history = fit(
        net, _BatchLoss(net, corpus, settings), len(corpus.tokens), settings, validate, progress
    )
    return model


def forgetting_rates(counts: NDArray[np.int64]) -> NDArray[np.float64]:
    """How often training shows each word as `<unk>`, so that `<unk>` gets the probability it deserves.

    By Good-Turing, new text has about as many unseen words as the training text has words seen once.
    Whatever share of that the `<unk>` tokens lack is taken from all words in equal amounts.

    >>> forgetting_rates(np.array([1, 9, 4, 2, 1, 1])).tolist()
    [0.0, 0.0, 0.125, 0.25, 0.5, 0.5]
    """
    words = counts[len(SPECIAL_WORDS) :]
    lacking = max(0, int((words == 1).sum()) + 1 - int(counts[UNKNOWN]))
    return np.concatenate(
        [np.zeros(len(SPECIAL_WORDS)), min(0.5, lacking / len(words)) / np.maximum(words, 1)]
    )


class _BatchLoss:
    """The loss of predicting the tokens at some positions of the corpus, which it keeps on the backend."""

    def __init__(self, net: NgramNet, corpus: Corpus, settings: LanguageModelSettings) -> None:
        self._net, self._settings = net, settings
        self._ops = ops = net.output_bias.backend
        self._tokens = ops.from_numpy(corpus.tokens, copy=False)

        rates = forgetting_rates(corpus.counts)
        self._forgetting = ops.from_numpy(rates.astype(np.float32)) if rates.any() else None
        counts = np.maximum(corpus.counts * (1 - rates), 0.5)
        counts[UNKNOWN] += corpus.counts @ rates
        # The untrained net is then the unigram model, which saves the first few hundred steps.
        ops.assign(net.output_bias.array, net.output_bias.like(np.log(counts / counts.sum())).array)
        self._sampler = (
            WordSampler(ops, counts, settings.samples) if 0 < settings.samples < len(counts) else None
        )

    def __call__(self, positions: Array, step: Step) -> Tensor:
        ops, net, penalty = self._ops, self._net, self._settings.self_normalisation
        windows = self._forget(ops.windows(self._tokens, positions, self._settings.window, END, START), step)
        targets = self._forget(ops.gather(self._tokens, positions), step)
        output = net(windows), net.output_weight, net.output_bias, targets
        if self._sampler is None:
            return losses.projection_cross_entropy(*output, penalty)
        return losses.sampled_cross_entropy(
            *output, self._sampler.draw(step), self._sampler.log_inclusion, penalty
        )

    def _forget(self, words: Array, step: Step) -> Tensor:
        ops = self._ops
        if self._forgetting is not None:
            chance = ops.uniform(words.shape, step.clock, step.new_stream())
            words = ops.where(ops.less(chance, ops.gather(self._forgetting, words)), UNKNOWN, words)
        return Tensor.wrap(ops, words)
