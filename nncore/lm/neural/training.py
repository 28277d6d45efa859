"""Trains a neural language model."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from itertools import chain
from pathlib import Path
from typing import Any

from numpy.typing import NDArray

from nncore import training
from nncore.errors import InputError, SettingError
from nncore.io.blocks import Reading, read_records
from nncore.io.formats import SUFFIXES, suffix_of
from nncore.io.lines import Text
from nncore.io.sources import Data, name_of, sources_of
from nncore.lm import tuning
from nncore.lm.filtering.calibration import MAX_CHARACTERS
from nncore.lm.neural import warm_start
from nncore.lm.neural.batch_loss import NextWordLoss
from nncore.lm.neural.cache import rarities_of
from nncore.lm.neural.cooccurrence import start_from_counts
from nncore.lm.neural.fitting import Fitting
from nncore.lm.neural.network import DenseInput, NgramNet
from nncore.lm.neural.parts import ModelParts
from nncore.lm.neural.presets import Preset, from_preset, with_resolved_softmax
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.neural.word_pairs import common_pairs
from nncore.text.corpus import Corpus, encode_like, first_blocks, has_words, read_corpus
from nncore.text.settings import with_implied_tokenizer
from nncore.text.spelling import SpellingModel
from nncore.text.vocabulary import END

PRESET_MARKS = "context", "skip_layers", "activation"
"""These tell the presets apart in every version, so that an older run refuses to resume with another."""


@dataclass(frozen=True)
class Sources:
    """Everything that training reads."""

    corpus: Data
    valid: Data | None
    vocabulary: Text | None
    sentencepiece: Path | None
    vectors: Path | None
    start_from: ModelParts | None
    reading: Reading


def train(
    sources: Sources, preset: Preset, changes: dict[str, Any], progress: training.ProgressCallback | bool
) -> tuple[ModelParts, Corpus]:
    """Read the text, and fit a net to it on the backend in force."""
    changes = _with_implied(sources, changes)
    outdated = training.outdated_recipe(LanguageModelSettings(), changes, since=3)
    changes = {name: value for name, value in outdated.items() if name not in PRESET_MARKS} | changes
    earlier = sources.start_from
    corpus = _read(sources, from_preset(preset, changes), lambda tokens: from_preset(preset, changes, tokens))
    changes, vectors = {**changes, "tokenizer": corpus.tokenizer.kind}, None
    if sources.vectors is not None:
        vectors = warm_start.vectors_for(corpus, sources.vectors, changes.get("embedding_size"))
        changes = {**changes, "embedding_size": vectors.matrix.shape[1]}
    words = len(corpus.vocabulary)
    line_length = 0 if corpus.tokenizer.kind == "chars" else len(corpus.tokens) / max(1, corpus.counts[END])
    settings = from_preset(preset, changes, len(corpus.tokens), earlier is not None, line_length)
    settings = training.with_resolved_precision(with_resolved_softmax(settings, words))
    pairs = None
    if settings.word_pairs and earlier is None:
        pairs = common_pairs(corpus.tokens, settings.word_pairs, settings.document)
        settings = replace(settings, word_pairs=len(pairs))

    net = training.build_if_it_fits(
        lambda: NgramNet(words, settings), settings, _batch_floats(settings, words, len(corpus.tokens))
    )
    loss = NextWordLoss(net, corpus, settings)
    if earlier is None:
        # The untrained net is then the unigram model, which saves the first few hundred steps.
        net.output_bias.assign(loss.log_frequencies)
        if net.cache is not None:
            net.cache.load_weights(
                {"mixing": tuning.CACHE_WEIGHTS, "rarities": rarities_of(loss.log_frequencies)}
            )
        spelling, pretrained = SpellingModel.estimate(corpus.seen_words), len(vectors.words) if vectors else 0
    else:
        warm_start.copy_weights(earlier.net, net)
        spelling, pretrained = earlier.spelling, earlier.pretrained_words
    if isinstance(net.input, DenseInput):
        net.input.embedding.table.requires_grad = not settings.freeze_embeddings
        if net.input.pairs is not None and pairs is not None:
            net.input.pairs.words.assign(pairs)
        if vectors is not None:
            warm_start.copy_vectors(vectors, net.input.embedding.table, corpus.vocabulary)
        elif earlier is None and settings.initial_embeddings == "counts":
            start_from_counts(net.input.embedding.table, corpus)

    fitting = Fitting(net, loss, settings, None if earlier is None else earlier.net)
    data = _fingerprinted(corpus, net if earlier or vectors else None)
    history = fitting.run(corpus.held_out, progress, data)
    return ModelParts(
        settings, corpus.tokenizer, corpus.vocabulary, spelling, net, history, pretrained
    ), corpus


def _fingerprinted(corpus: Corpus, pretrained: NgramNet | None) -> Iterator[NDArray[Any]]:
    """The arrays that a resumed run must share with its checkpoint, the weights of a warm start included."""
    yield corpus.tokens
    yield corpus.vocabulary.to_array()
    yield from corpus.tokenizer.to_arrays().values()
    if corpus.held_out is not None:
        yield corpus.held_out
    if pretrained is not None:
        yield from pretrained.weights().values()


def _with_implied(sources: Sources, changes: dict[str, Any]) -> dict[str, Any]:
    """The user's settings, and those that follow from the sources. Contradictions are refused."""
    if "word_classes" in changes:
        changes = {"softmax": "classes"} | changes
    if sources.start_from is not None:
        if any(given is not None for given in (sources.vocabulary, sources.sentencepiece, sources.vectors)):
            raise SettingError("a model to start from brings its own vocabulary, tokenizer and vectors")
        changes = warm_start.inherited(sources.start_from.settings, changes)
    elif changes.get("freeze_embeddings") and sources.vectors is None:
        raise SettingError("freeze_embeddings needs vectors, or a model, for the embeddings to start from")
    if changes.get("inputs") == "one-hot" and (
        sources.vectors is not None or changes.get("freeze_embeddings")
    ):
        raise SettingError("one-hot inputs have no embeddings to start from vectors or to freeze")
    return with_implied_tokenizer(changes, sources.sentencepiece)


def _batch_floats(settings: LanguageModelSettings, words: int, tokens: int) -> int:
    """About how many numbers the layers hold for one minibatch."""
    inputs = (settings.context + len(settings.decays)) * settings.embedding_size + 2 * settings.window
    hidden = (1 + 4 * settings.skip_layers) * settings.hidden_size
    return min(settings.batch_size, tokens) * (inputs + hidden + min(settings.samples or words, words))


def _read(
    sources: Sources, settings: LanguageModelSettings, resize: Callable[[int], LanguageModelSettings]
) -> Corpus:
    """The corpus, with the validation text as its held-out part if there is one."""
    reading, revision = replace(sources.reading, document=settings.document), training.current_job().revision
    valid, earlier = sources.valid, sources.start_from
    valid_blocks = (
        iter(()) if valid is None else read_records(*_as_of(revision, valid, reading), in_pieces=True)
    )
    text, reading = _as_of(revision, sources.corpus, reading)
    first = first_blocks(valid_blocks, MAX_CHARACTERS)  # A wrong name is noticed before the corpus is read.
    corpus = read_corpus(
        text,
        settings,
        reading,
        vocabulary=sources.vocabulary if earlier is None else earlier.vocabulary,
        sentencepiece=sources.sentencepiece if earlier is None else earlier.tokenizer.sentencepiece or None,
        holdout=settings.holdout if valid is None else 0,
        seed=settings.seed,
        resize=resize,
        whole_records=revision > 1,
    )
    if valid is None:
        return corpus
    held_out = encode_like(corpus.tokenizer, corpus.vocabulary, chain(first, valid_blocks), settings.document)
    if not has_words(held_out):
        raise InputError(f"{name_of(valid)} has no words to validate on")
    return replace(corpus, held_out=held_out, held_out_records=first)


def _as_of(revision: int, data: Data, reading: Reading) -> tuple[Data, Reading]:
    """For revision 1, a string from Python is one sentence, and any file but JSON Lines holds plain lines."""
    if revision > 1:
        return data, reading
    source = (sources := sources_of(data))[0]
    if source.path is None:
        return (text.replace("\n", " ") if isinstance(text, str) else text for text in source.values), reading
    is_json = reading.field is not None or SUFFIXES.get(suffix_of(source.path)) in ("json", "jsonl")
    return sources, reading if is_json or reading.format != "auto" else replace(reading, format="lines")
