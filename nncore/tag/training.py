"""Trains a tagger: a softmax for each word, on rows of consecutive words that stay on the backend."""

from collections.abc import Mapping, Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from nncore import losses, training
from nncore.autograd import Tensor
from nncore.errors import InputError
from nncore.io.float16 import narrowed, widened
from nncore.io.sources import Data, name_of
from nncore.labels.holdout import held_out
from nncore.nn.training_step import Step, new_mask
from nncore.tag.corpus import TaggedCorpus
from nncore.tag.inference import Predictor
from nncore.tag.lexicon import Lexicon, bags_of
from nncore.tag.metrics import TagEvaluator
from nncore.tag.network import TaggerNet, windows_of
from nncore.tag.parts import TaggerParts
from nncore.tag.reading import Reader
from nncore.tag.schemes import TagSet
from nncore.tag.settings import DICTIONARY_FOLDS, ROW_WORDS, USUAL_SCALE, DataSettings, TaggerSettings
from nncore.text.array_types import Integers
from nncore.text.hashing import hash_factors
from nncore.text.ragged import Ragged
from nncore.training import ProgressCallback
from nncore_spec import Array, Bags

IGNORED = -1
MARGIN = 2
"""A row has this many more words on either side, which are only read."""
PLACES = 1 + MARGIN + ROW_WORDS + MARGIN
SPARE_DEVIATIONS = 6
"""A batch has room for this many standard deviations more entries than the mean. Any beyond are dropped."""
SCALES = np.geomspace(0.25, 2, 37)
"""The inverse temperatures that calibration chooses from."""


def train(
    data: Data, valid: Data | None, options: Mapping[str, Any], progress: ProgressCallback | bool
) -> TaggerParts:
    """`options` are the settings of `TaggerSettings` and `DataSettings`."""
    reading = {name: value for name, value in options.items() if name in DataSettings.__dataclass_fields__}
    settings = TaggerSettings.from_mapping({name: options[name] for name in options.keys() - reading.keys()})
    reader = Reader(DataSettings(**reading))
    corpus = TaggedCorpus.read(reader.read(data), name_of(data))
    tag_set = corpus.tag_set(settings.scheme, name_of(data))
    validation = None if valid is None else TaggedCorpus.read(reader.read(valid), name_of(valid))
    if validation is None and settings.holdout:
        corpus, validation = _split(corpus, settings)
    settings = replace(settings, scheme=tag_set.scheme).for_data(len(corpus.words.ids), options)
    settings = training.with_resolved_precision(settings)

    lexicon, classes = Lexicon(corpus.vocabulary, len(tag_set)), tag_set.classes(corpus.tags, corpus.names)
    counts = np.bincount(corpus.words.ids)
    counts[0] += len(corpus.words)
    lexicon.features.add(lexicon.choose_features(counts, settings.min_count))
    batch_floats = settings.batch_size * PLACES * (len(tag_set) + 5 * settings.width * settings.layers)
    net = training.build_if_it_fits(
        lambda: TaggerNet(lexicon.rows, len(tag_set), settings), settings, batch_floats
    )
    rows, seen = _Rows(net, lexicon, corpus.words, classes, settings), _counted(corpus.words.ids, classes)

    def predictor() -> Predictor:
        return Predictor(net, lexicon, seen, tag_set, settings.recall_bias)

    validate, arrays = None, rows.arrays
    if validation is not None:
        validate = lambda: _error(predictor(), tag_set, *validation.sentences())  # noqa: E731
        arrays = [*arrays, *validation.words.arrays, validation.tags.ids]
    history = training.fit(net, rows.loss, rows.count, settings, validate, progress, arrays)
    net.features.table.assign(widened(narrowed(net.features.table.numpy())))  # As a model file holds it.
    scale = USUAL_SCALE
    if validation is not None:
        truth = tag_set.classes(validation.tags, validation.names)
        scale = _best_scale(predictor(), validation.sentences()[0], truth)
    for tensor in net.output.parameters():  # Temperature scaling, as the trained net is overconfident.
        tensor.assign(tensor.detach() * scale)
    return TaggerParts(settings, reader.settings.columns, tag_set, lexicon, seen, net, history)


class _Rows:
    """The shuffled sentences, joined and cut into rows of `PLACES`: the boundary, and then words."""

    def __init__(
        self, net: TaggerNet, lexicon: Lexicon, words: Ragged, classes: Integers, settings: TaggerSettings
    ) -> None:
        bags, numbers = _jackknifed_bags(lexicon, words.ids, classes)
        order = np.random.default_rng(settings.seed).permutation(len(words))
        shuffled, total = Ragged(np.arange(len(numbers)), words.offsets).take(order), len(numbers)
        laps, places = np.divmod(
            np.arange(0, total, ROW_WORDS)[:, None] + np.arange(PLACES) - 1 - MARGIN, total
        )
        sentences = shuffled.spread(np.arange(len(words)))[places] + (laps + 2 + MARGIN) * len(words)
        numbers, targets = numbers[shuffled.ids[places]], classes[shuffled.ids[places]]
        sentences[:, 0] = numbers[:, 0] = 0
        targets[:, : 1 + MARGIN] = targets[:, -MARGIN:] = IGNORED

        self._net, self._ops, self._dropout = net, net.output.bias.backend, settings.feature_dropout
        self.count, self.arrays = len(places), [*bags, numbers, targets, windows_of(sentences)]
        on_backend = [self._ops.from_numpy(array, copy=False) for array in self.arrays]
        self._bags, (self._numbers, self._targets, self._windows) = Bags(*on_backend[:3]), on_backend[3:]
        entries = np.diff(bags.offsets)[numbers].sum(1)
        self._mean_entries, self._deviation = entries.mean(), entries.std()

    def loss(self, batch: Array, _: Step) -> Tensor:
        ops, (rows,) = self._ops, batch.shape
        capacity = int(rows * self._mean_entries + SPARE_DEVIATIONS * rows**0.5 * self._deviation) + 1
        numbers = ops.reshape(ops.gather(self._numbers, batch), (rows * PLACES,))
        ids, weights, offsets = ops.gather_bags(*self._bags, numbers, ops.full(numbers.shape, 1), capacity)
        if (mask := new_mask(self._dropout, capacity)) is not None:
            weights = ops.dropout(weights, mask)
        vectors = self._net.features(*(Tensor.wrap(ops, array) for array in (ids, weights, offsets)))
        row_starts = ops.reshape(ops.multiply(ops.arange(rows), PLACES), (rows, 1))
        windows = ops.add(ops.reshape(ops.gather(self._windows, batch), (rows, 3 * PLACES)), row_starts)
        logits = self._net(vectors.reshape(rows, PLACES, -1), Tensor.wrap(ops, windows).reshape(-1, 3))
        targets = Tensor.wrap(ops, ops.gather(self._targets, batch))
        return losses.cross_entropy(logits, targets, ignore_index=IGNORED)


def _jackknifed_bags(lexicon: Lexicon, words: Integers, classes: Integers) -> tuple[Bags, Integers]:
    """Bags, of which the first is the boundary's, and the number of each word's bag.

    Each stretch of the text is looked up in a dictionary of the other stretches. With its own tags in the
    dictionary, the net would learn to copy them, and would never meet an unknown word.
    """
    parts, numbers, first = [], np.empty(len(words), np.int64), 0
    folds = np.arange(len(words)) * DICTIONARY_FOLDS // len(words)
    for fold in range(DICTIONARY_FOLDS):
        is_own = folds == fold
        own, places = np.unique(np.append(0, words[is_own]), return_inverse=True)
        tables = lexicon.tables(_counted(words[~is_own], classes[~is_own]))
        parts.append(bags_of(tables, [lexicon.words[word] for word in own.tolist()]))
        numbers[is_own], first = first + places[1:], first + len(own)
    joined = Ragged.joined([Ragged(part.ids, part.offsets) for part in parts])
    return Bags(joined.ids, np.concatenate([part.weights for part in parts]), joined.offsets), numbers


def _counted(words: Integers, classes: Integers) -> Integers:
    """(n, 3): each word and class that go together, and how often."""
    width = int(classes.max(initial=0)) + 1
    pairs, counts = np.unique(words * width + classes, return_counts=True)
    return np.stack([*np.divmod(pairs, width), counts], 1)


def _split(corpus: TaggedCorpus, settings: TaggerSettings) -> tuple[TaggedCorpus, TaggedCorpus]:
    """The sentences to train on and those held out. Copies of a sentence stay together."""
    factors = hash_factors(len(corpus.vocabulary))[corpus.words.ids]
    fingerprints = corpus.words.sums(factors * (2 * corpus.words.positions() + 1).astype(np.uint64))
    is_held = held_out(corpus.tags, fingerprints, settings.holdout, settings.seed)
    if not is_held.any():
        raise InputError(f"{len(is_held):,} sentences are too few for a holdout of {settings.holdout:g}")
    return corpus.take(np.flatnonzero(~is_held)), corpus.take(np.flatnonzero(is_held))


def _error(predictor: Predictor, tag_set: TagSet, words: list[list[str]], tags: list[list[str]]) -> float:
    """1 − F1, or 1 − accuracy. The cross-entropy would stop too early: it rises while these still fall."""
    evaluator = TagEvaluator((), tag_set.has_spans)
    evaluator.add(words, tags, tag_set.tags(predictor.predict(words).classes).tolist())
    result = evaluator.result()
    return 1 - (result.accuracy if result.f1 is None else result.f1)


def _best_scale(predictor: Predictor, words: Sequence[Sequence[str]], classes: Integers) -> float:
    """The factor of the logits that gives these words the lowest cross-entropy."""
    totals = np.zeros(len(SCALES))
    for part, scores in predictor.scores(words):
        scaled = (Tensor(scores) * float(scale) for scale in SCALES)
        means = [losses.cross_entropy(z, classes[part], ignore_index=IGNORED).item() for z in scaled]
        totals += np.array(means) * len(scores)
    return float(SCALES[totals.argmin()])
