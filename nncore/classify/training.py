"""Trains a classifier: fit, calibrate on the held-out examples, and then learn from those too."""

import math
from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import nn, training
from nncore.classify.calibration import Calibration
from nncore.classify.data.reader import name_of
from nncore.classify.data.settings import DataSettings
from nncore.classify.data.values import Data
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.features.known import KnownFeatures
from nncore.classify.features.pretrained import PretrainedWords
from nncore.classify.features.table import FeatureTable
from nncore.classify.fitting import Fitting
from nncore.classify.labels import class_weights
from nncore.classify.network import FIRST_BIAS, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.scaling import Scaling
from nncore.classify.settings import ClassifierSettings, FeatureSettings, for_data
from nncore.classify.text_classifier import Origin, TextClassifier
from nncore.classify.training_set import TrainingSet, read_training_set
from nncore.errors import InputError, SettingError
from nncore.registry import get_backend
from nncore.training import ProgressCallback
from nncore.training.jobs import current_job
from nncore_spec import Bags

INHERITED = (
    *(field.name for field in fields(FeatureSettings)),
    "model",
    "task",
    "hidden",
    "activation",
    "loss",
)
"""The settings that a model to start from decides."""
LOSS_ARRAYS = 8
MOST_SCORES, SIZE_EXAMPLES = 1 << 22, 1_000
NEGLIGIBLE_SHARE = 0.02
"""A held-out part this small is not worth a final round."""
FINAL_RATE_SHARE = 0.7


def train(
    data: Data,
    valid: Data | None,
    given: Mapping[str, Any],
    vectors: Path | None,
    start: TextClassifier | None,
    progress: ProgressCallback | bool,
) -> TextClassifier:
    """Read the data, and fit a net to it on the backend in force. `given` has settings of both kinds."""
    options, changes = _parted(given, start)
    wished = ClassifierSettings.from_mapping(changes)
    if vectors is not None and start is not None:
        raise SettingError("a model that starts from another cannot take pretrained vectors too")
    known = None if start is None else start.features
    texts = CorpusBuilder(wished, None if known is None else known.keys)
    examples = read_training_set(data, valid, options, wished, texts, start)
    has_text, pretrained = bool(examples.columns.text_columns), None
    if vectors is not None:
        if not has_text:
            raise SettingError(f"pretrained vectors are of no use here, since {name_of(data)} has no text")
        pretrained = PretrainedWords(vectors, wished)
        texts.add(pretrained.words)

    shape = len(examples.learnt), len(examples.names), has_text, examples.numbers is not None, start is None
    settings = training.with_resolved_precision(replace(for_data(changes, *shape), task=examples.task))
    table = None
    if has_text:
        width = (*settings.hidden, len(examples.names))[0]
        table = FeatureTable(texts.finish(), examples.everything, width, settings, known, pretrained)
        if not table.corpus.texts.sizes[: examples.examples].any() or not table:
            raise InputError(f"{name_of(data)} has labels, but no words")
    trainer = _Trainer(
        examples, table, settings, start, 0 if pretrained is None else pretrained.matrix.shape[1]
    )
    return trainer.run(progress)


def _parted(given: Mapping[str, Any], start: TextClassifier | None) -> tuple[dict[str, Any], dict[str, Any]]:
    """The settings for reading, and those of the classifier."""
    reading = {field.name for field in fields(DataSettings)}
    options = {name: value for name, value in given.items() if name in reading}
    changes = {name: value for name, value in given.items() if name not in reading}
    match changes.get("class_weights"):
        case str(wish):
            changes["class_weights"] = (wish,)
        case Mapping() as weights:
            changes["class_weights"] = tuple(f"{label}={weight}" for label, weight in weights.items())
    if start is not None:
        wished = ClassifierSettings.from_mapping(changes)
        for name in INHERITED:
            kept = getattr(start.settings, name)
            if name in changes and getattr(wished, name) != kept:
                raise SettingError(f"{name} cannot change: the model to start from has {kept!r}")
            changes[name] = kept
    return options, changes


class _Trainer:
    """The net that it trains reads the sums of pretrained vectors as `extra` columns after the numbers."""

    def __init__(
        self,
        examples: TrainingSet,
        table: FeatureTable | None,
        settings: ClassifierSettings,
        start: TextClassifier | None,
        extra: int,
    ) -> None:
        self._examples, self._table, self._settings, self._extra = examples, table, settings, extra
        names, own = examples.columns.number_columns, np.arange(examples.examples)
        self._columns, self._units = len(names), units_for(settings.task, len(examples.names))
        self._start, self._scaling = start, None
        if examples.numbers is not None:
            self._scaling = Scaling.of(examples.numbers[own], names) if start is None else start.scaling
        self._class_weights = class_weights(settings.class_weights, examples.names, examples.labels.take(own))
        net = training.build_if_it_fits(
            lambda: ClassifierNet(len(table or ()), self._columns + extra, self._units, settings),
            settings,
            settings.batch_size * (sum(settings.hidden) + LOSS_ARRAYS * self._units),
        )
        self._fitting = Fitting(net, examples.labels, self._class_weights, settings.task, settings)
        if start is None:
            self._fitting.start_from_priors(examples.learnt)
        else:
            weights = start.net.weights()
            if table is not None:
                rows = weights["bag.table"]
                weights["bag.table"] = np.pad(rows, ((0, len(table) - len(rows)), (0, 0)))
            net.load_weights(weights)
        if extra and net.dense is not None:
            weights = net.dense.weights()
            weights["weight"][self._columns :] = 0  # A random projection would be noise for unseen words.
            net.dense.load_weights(weights | {"bias": np.full_like(weights["bias"], FIRST_BIAS)})

    def run(self, progress: ProgressCallback | bool) -> TextClassifier:
        examples, fitting, settings = self._examples, self._fitting, self._settings
        self._read_inputs(examples.learnt)
        validate = (lambda: fitting.loss_on(examples.watched)) if len(examples.watched) else None
        history = fitting.fit(examples.learnt, settings, validate, progress, self._start is not None)
        calibration = Calibration.usual(settings.loss, settings.task)
        if validate is None and self._start is not None:
            calibration = self._start.calibration
        elif validate is not None:
            sample = self._sample(examples.watched, len(examples.watched))
            scores, labels = fitting.scores(sample), examples.labels.take(sample)
            calibration = calibration.fitted(scores, labels, settings.task, self._class_weights)
        is_worthwhile = settings.final_share and len(examples.withheld) > NEGLIGIBLE_SHARE * examples.examples
        if (
            is_worthwhile
            and history.best.step
            and not (current_job().interrupted or current_job().divergence)
        ):
            before = self._score_size()
            self._final_round(history.best.epoch)
            # The scores of learnt examples overstate how much those of new ones have grown.
            calibration = calibration.stretched(math.sqrt(self._score_size() / before))

        features, net = self._finished()
        origin = Origin(examples=examples.examples, validated=len(examples.watched), strays=examples.strays)
        parts = examples.names, examples.columns, features, self._scaling, net, calibration, origin, history
        return TextClassifier(settings, *parts)

    def _read_inputs(self, learnt: NDArray[np.int64]) -> None:
        """Weigh the features by the labels of these examples alone."""
        examples, columns = self._examples, []
        levels: tuple[Bags, ...] = () if self._table is None else self._table.weigh(examples.labels, learnt)
        if self._scaling is not None and examples.numbers is not None:
            columns.append(self._scaling.apply(examples.numbers))
        if self._table is not None and self._extra:
            columns.append(self._table.vector_sums(get_backend(), levels[0], len(examples.labels)))
        self._fitting.read(levels, np.hstack(columns) if columns else None)

    def _final_round(self, epochs: float) -> None:
        """Go on at lower rates, with the held-out examples too."""
        examples, settings, bag_rate = self._examples, self._settings, self._settings.bag_learning_rate
        gentler = replace(
            settings,
            epochs=settings.final_share * epochs,
            learning_rate=FINAL_RATE_SHARE * settings.learning_rate,
            bag_learning_rate=None if bag_rate is None else FINAL_RATE_SHARE * bag_rate,
        )
        self._read_inputs(examples.everything)
        # The round is short, so it needs no checkpoint, and each MPI rank may as well do all of it.
        outer = current_job()
        with training.job() as inner:
            inner.salvages = outer.salvages
            # The held-out examples come twice, since they have some catching up to do.
            self._fitting.fit(np.concatenate([examples.everything, examples.withheld]), gentler)
        outer.interrupted, outer.divergence = inner.interrupted, inner.divergence

    def _score_size(self) -> float:
        """The root mean square of a sample of scores. More training raises it, and with it the confidence."""
        scores = self._fitting.scores(self._sample(self._examples.learnt, SIZE_EXAMPLES))
        return float(np.sqrt(np.square(scores, dtype=np.float64).mean())) or 1.0

    def _sample(self, examples: NDArray[np.int64], most: int) -> NDArray[np.int64]:
        """Evenly spaced examples, few enough that all their scores fit in memory."""
        return examples[:: -(-len(examples) // min(most, MOST_SCORES // self._units))]

    def _finished(self) -> tuple[KnownFeatures | None, ClassifierNet]:
        """The features and the net to predict with."""
        trained, ops, projection = self._fitting.net, get_backend(), None
        if self._table is None or trained.bag is None:
            return None, trained
        weights = {name: w.numpy() for name, w in trained.named_weights().items() if name != "bag.table"}
        if self._extra:
            weights["dense.weight"], learnt = np.split(weights["dense.weight"], [self._columns])
            projection = ops.from_numpy(learnt)
            if not self._columns:
                weights["bias"] = weights.pop("dense.bias")
                del weights["dense.weight"]
        features, weights["bag.table"] = self._table.folded(ops, trained.bag.table.array, projection)
        with nn.shapes_only():
            net = ClassifierNet(len(features), self._columns, self._units, self._settings)
        net.load_weights(weights)
        return features, net
