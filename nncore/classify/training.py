"""Trains a classifier: fit, calibrate on the held-out examples, and then learn from those too."""

from collections.abc import Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

import numpy as np

from nncore import training
from nncore.autograd import Tensor
from nncore.classify.calibration import Calibration
from nncore.classify.data.reader import Data, name_of
from nncore.classify.data.settings import DataSettings
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.features.pretrained import PretrainedWords
from nncore.classify.features.table import FeatureTable
from nncore.classify.fitting import Fitting
from nncore.classify.labels import class_weights
from nncore.classify.network import ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.scaling import Scaling
from nncore.classify.settings import ClassifierSettings, FeatureSettings, for_data
from nncore.classify.text_classifier import Origin, TextClassifier
from nncore.classify.training_set import TrainingSet, read_training_set
from nncore.errors import InputError, SettingError
from nncore.registry import get_backend
from nncore.training import ProgressCallback
from nncore.training.jobs import current_job

INHERITED = (
    *(field.name for field in fields(FeatureSettings)),
    "model",
    "task",
    "hidden",
    "activation",
    "loss",
)
"""The settings that a model to start from decides."""
WIDTH_FOR_NUMBERS, WIDEST_FOR_VECTORS = 64, 128
CALIBRATION_SCORES = 1 << 22
NEGLIGIBLE_SHARE = 0.02
"""A held-out part this small is not worth a final round."""
FINAL_REPEATS, FINAL_RATE_SHARE = 2, 0.5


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
    if vectors is not None and (start is not None or wished.model != "mlp"):
        raise SettingError("pretrained vectors are for an mlp that does not start from another model")
    known = None if start is None else start.features
    texts = CorpusBuilder(wished, None if known is None else known.keys)
    examples = read_training_set(data, valid, options, wished, texts, start)
    has_text, columns = bool(examples.columns.text_columns), examples.columns.number_columns
    pretrained = None if vectors is None else PretrainedWords(vectors, wished)
    least_width = WIDTH_FOR_NUMBERS if columns else 0
    if pretrained is not None:
        if not has_text:
            raise SettingError(f"pretrained vectors are of no use here, since {name_of(data)} has no text")
        texts.add(pretrained.words)
        least_width = max(least_width, min(pretrained.width, WIDEST_FOR_VECTORS))

    settings = for_data(changes, len(examples.learnt), len(examples.names), has_text, least_width)
    settings = training.with_resolved_precision(replace(settings, task=examples.task))
    units = units_for(settings.task, len(examples.names))
    table = scaling = None
    if has_text:
        everything, width = np.concatenate([examples.learnt, examples.withheld]), (*settings.hidden, units)[0]
        table = FeatureTable(texts.finish(), everything, width, settings, known, pretrained)
        if not table.corpus.texts.sizes[: examples.examples].any() or not table:
            raise InputError(f"{name_of(data)} has labels, but no words")
    if examples.numbers is not None:
        scaling = (
            Scaling.of(examples.numbers[: examples.examples], columns) if start is None else start.scaling
        )

    net = training.build_if_it_fits(
        lambda: ClassifierNet(len(table or ()), len(columns), units, settings),
        settings,
        settings.batch_size * (sum(settings.hidden) + 8 * units),
    )
    if start is not None:
        weights = start.net.weights()
        if table is not None and known is not None:
            weights["bag.table"] = np.pad(weights["bag.table"], ((0, len(table) - len(known)), (0, 0)))
        net.load_weights(weights)
    elif pretrained is not None and table is not None and net.bag is not None:
        net.bag.load_weights({"table": pretrained.rows(table.corpus.keys, width, settings.seed)})
    calibration, history = _fit(net, examples, table, scaling, settings, start is None, progress)

    features = None
    if table is not None and net.bag is not None:
        features, rows = table.folded(get_backend(), net.bag.table.array)
        net.bag.table = Tensor(rows, requires_grad=True)
    origin = Origin(examples=examples.examples, validated=len(examples.watched), strays=examples.strays)
    return TextClassifier(
        settings, examples.names, examples.columns, features, scaling, net, calibration, origin, history
    )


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


def _fit(
    net: ClassifierNet,
    examples: TrainingSet,
    table: FeatureTable | None,
    scaling: Scaling | None,
    settings: ClassifierSettings,
    is_new: bool,
    progress: ProgressCallback | bool,
) -> tuple[Calibration, training.History]:
    labels, learnt, withheld = examples.labels, examples.learnt, examples.withheld
    weights = class_weights(settings.class_weights, examples.names, labels.take(np.arange(examples.examples)))
    numbers = None if scaling is None or examples.numbers is None else scaling.apply(examples.numbers)
    fitting = Fitting(net, labels, weights, settings.task, settings)
    if is_new:
        fitting.start_from_priors(learnt)

    fitting.read(() if table is None else table.weigh(labels, learnt), numbers)
    validate = (lambda: fitting.loss_on(examples.watched)) if len(examples.watched) else None
    history = fitting.fit(learnt, settings, validate, progress)
    calibration = Calibration.usual(settings.loss)
    if validate is not None:
        sample = examples.watched[:: 1 + len(examples.watched) * len(weights) // CALIBRATION_SCORES]
        calibration = calibration.fitted(fitting.scores(sample), labels.take(sample), settings.task, weights)

    is_worthwhile = settings.final_share and len(withheld) > NEGLIGIBLE_SHARE * examples.examples
    if is_worthwhile and not current_job().interrupted:
        if table is not None:
            fitting.read(table.weigh(labels, np.concatenate([learnt, withheld])), numbers)
        # The round is short, so it needs no checkpoint, and each MPI rank may as well do all of it.
        with training.job():
            rows = np.concatenate([learnt, np.tile(withheld, FINAL_REPEATS)])
            fitting.fit(rows, _final_round(settings, history.best.epoch))
    return calibration, history


def _final_round(settings: ClassifierSettings, epochs: float) -> ClassifierSettings:
    bag_rate = settings.bag_learning_rate
    return replace(
        settings,
        epochs=settings.final_share * epochs,
        learning_rate=FINAL_RATE_SHARE * settings.learning_rate,
        bag_learning_rate=None if bag_rate is None else FINAL_RATE_SHARE * bag_rate,
    )
