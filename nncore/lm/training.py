"""Trains a neural language model."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from itertools import chain, islice
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import losses
from nncore.autograd import Tensor
from nncore.errors import InputError, SettingError
from nncore.lm.network import DenseInput, NgramNet
from nncore.lm.neural import NeuralModel
from nncore.lm.presets import Preset, from_preset
from nncore.lm.sampled_softmax import WordSampler
from nncore.lm.settings import LanguageModelSettings
from nncore.nn.training_step import Step
from nncore.registry import get_backend
from nncore.text.blocks import Reading, read_records
from nncore.text.corpus import Corpus, encode_like, read_corpus
from nncore.text.reading import Text, name_of
from nncore.text.spelling import SpellingModel
from nncore.text.vectors import Vectors, read_vectors
from nncore.text.vocabulary import DOCUMENT_END, END, SPECIAL_WORDS, START, UNKNOWN, Vocabulary
from nncore.training import History, ProgressCallback, fit
from nncore_spec import Array

ALONE_SHARE = 0.05
"""The share of a document's examples whose earlier lines are hidden, so that a lone line scores well too."""


@dataclass(frozen=True)
class Sources:
    """Everything that training reads."""

    corpus: Text
    valid: Text | None
    vocabulary: Text | None
    sentencepiece: Path | None
    vectors: Path | None
    reading: Reading


def train(
    sources: Sources, preset: Preset, changes: dict[str, Any], progress: ProgressCallback | bool
) -> NeuralModel:
    """Read the text, and fit a net to it on the backend in force."""
    if sources.sentencepiece is not None:
        changes = {"tokenizer": "sentencepiece", **changes}
    settings = from_preset(preset, changes)
    if sources.vectors is not None and settings.inputs == "one-hot":
        raise SettingError("one-hot inputs have no embeddings, so they cannot start from vectors")
    if sources.vectors is None and settings.freeze_embeddings:
        raise SettingError("freeze_embeddings needs vectors for the embeddings to start from")

    corpus = _read(sources, settings, lambda tokens: from_preset(preset, changes, tokens))
    vectors = None if sources.vectors is None else _vectors(sources.vectors, corpus, changes)
    if vectors is not None:
        changes = {**changes, "embedding_size": vectors.matrix.shape[1]}
    settings = from_preset(preset, changes, len(corpus.tokens))
    settings = replace(settings, precision=get_backend().resolve_precision(settings.precision))

    net = NgramNet(len(corpus.vocabulary), settings)
    if vectors is not None and isinstance(net.input, DenseInput):
        _start_from(vectors, net.input.embedding.table, corpus.vocabulary)
        net.input.embedding.table.requires_grad = not settings.freeze_embeddings
    spelling, pretrained = SpellingModel.estimate(corpus.seen_words), len(vectors.words) if vectors else 0
    model = NeuralModel(settings, corpus.tokenizer, corpus.vocabulary, spelling, net, History(()), pretrained)

    held_out, boundary = corpus.held_out, DOCUMENT_END if settings.document else END
    validate = (
        None
        if held_out is None
        else lambda: -float(model.window_log_probs(held_out, boundary, START).mean(dtype=np.float64))
    )
    loss = _BatchLoss(net, corpus, settings)
    model.history = fit(net, loss, len(corpus.tokens), settings, validate, progress)
    return model


def _read(
    sources: Sources, settings: LanguageModelSettings, resize: Callable[[int], LanguageModelSettings]
) -> Corpus:
    """The corpus, with the validation text as its held-out part if there is one."""
    reading, valid = replace(sources.reading, document=settings.document), sources.valid
    valid_blocks = iter(()) if valid is None else read_records(valid, reading)
    first = list(islice(valid_blocks, 1))  # A wrong name is noticed before the corpus is read.
    corpus = read_corpus(
        sources.corpus,
        settings,
        reading,
        vocabulary=sources.vocabulary,
        sentencepiece=sources.sentencepiece,
        holdout=settings.holdout if valid is None else 0,
        seed=settings.seed,
        resize=resize,
    )
    if valid is None:
        return corpus
    held_out = encode_like(corpus, chain(first, valid_blocks), settings.document)
    if (np.abs(held_out) == END).all():
        raise InputError(f"{name_of(valid)} has no words to validate on")
    return replace(corpus, held_out=held_out)


def _vectors(path: Path, corpus: Corpus, changes: dict[str, Any]) -> Vectors:
    vectors = read_vectors(path, set(corpus.vocabulary), corpus.tokenizer.lowercase)
    if set(vectors.words) <= set(SPECIAL_WORDS):
        raise InputError(f"{name_of(path)} has a vector for no word of the vocabulary")
    if (width := vectors.matrix.shape[1]) != changes.get("embedding_size", width):
        raise SettingError(f"the vectors in {name_of(path)} have width {width}; leave out embedding_size")
    return vectors


def _start_from(vectors: Vectors, table: Tensor, vocabulary: Vocabulary) -> None:
    """Words with no vector keep their random ones, scaled to be about as long as the others."""
    values = table.numpy()
    values *= np.sqrt(np.mean(vectors.matrix**2) / np.mean(values**2))
    values[vocabulary.numbers(vectors.words)] = vectors.matrix
    table.backend.assign(table.array, table.like(values).array)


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
        net, penalty = self._net, self._settings.self_normalisation
        windows, targets = (self._forget(words, step) for words in self._examples(positions, step))
        output = net(windows), net.output_weight, net.output_bias, targets
        if self._sampler is None:
            return losses.projection_cross_entropy(*output, penalty)
        return losses.sampled_cross_entropy(
            *output, self._sampler.draw(step), self._sampler.log_inclusion, penalty
        )

    def _examples(self, positions: Array, step: Step) -> tuple[Array, Array]:
        """The (batch, window) words before each position, and the word at it."""
        ops, width = self._ops, self._settings.window
        alone, targets = (
            ops.windows(self._tokens, positions, width, END, START),
            ops.gather(self._tokens, positions),
        )
        if not self._settings.document:
            return alone, targets
        across = ops.windows(self._tokens, positions, width, DOCUMENT_END, START)
        is_alone = ops.less(ops.uniform((positions.shape[0], 1), step.clock, step.new_stream()), ALONE_SHARE)
        # `alone` does not stop at the end of a document, so only its padding is taken.
        windows = ops.where(is_alone, ops.where(ops.equal(alone, START), START, across), across)
        return windows, ops.where(ops.equal(targets, DOCUMENT_END), END, targets)

    def _forget(self, words: Array, step: Step) -> Tensor:
        ops = self._ops
        if self._forgetting is not None:
            chance = ops.uniform(words.shape, step.clock, step.new_stream())
            words = ops.where(ops.less(chance, ops.gather(self._forgetting, words)), UNKNOWN, words)
        return Tensor.wrap(ops, words)
