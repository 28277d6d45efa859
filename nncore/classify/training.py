"""Reads the data for a classifier, and settles its settings and features."""

from collections.abc import Callable, Mapping
from dataclasses import fields, replace
from pathlib import Path
from typing import Any

from nncore import training
from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import name_of
from nncore.classify.data.settings import DataSettings
from nncore.classify.data.values import Data, refuse_labels_as_valid
from nncore.classify.features.corpus import CorpusBuilder
from nncore.classify.features.pretrained import PretrainedWords
from nncore.classify.features.table import FeatureTable
from nncore.classify.parts import ClassifierParts
from nncore.classify.presets import DataSummary
from nncore.classify.settings import ClassifierSettings, FeatureSettings
from nncore.classify.shrinking import require_room_for_labels
from nncore.classify.trainer import Trainer
from nncore.classify.training_set import read_training_set
from nncore.errors import InputError, SettingError
from nncore.io.cells import LABEL_PREFIX

INHERITED = (
    *(field.name for field in fields(FeatureSettings)),
    "model",
    "task",
    "hidden",
    "activation",
    "loss",
    "negatives",
    "bins",
    "idf_power",
    "skew_power",
    "ngram_weight",
)
"""The settings that a model to start from decides."""


def trainer_for(
    data: Data,
    valid: Data | None,
    given: Mapping[str, Any],
    vectors: Path | None = None,
    start: ClassifierParts | None = None,
    on_block: Callable[[Examples], None] = lambda _: None,
) -> Trainer:
    """Read the data, and show each block to `on_block`. `given` has settings of both kinds."""
    options, changes = _split_settings(given, start)
    refuse_labels_as_valid(data, valid, options.get("label_prefix", LABEL_PREFIX))
    recipe = training.outdated_recipe(ClassifierSettings.from_file({}), changes, since=2)
    # These two change what is read. Others, such as `max_characters`, were decided only after reading.
    for_reading = {name: recipe[name] for name in ("task", "repeats") if recipe}
    requested = ClassifierSettings.from_mapping(for_reading | changes)
    changes = recipe | changes
    if vectors is not None and start is not None:
        raise SettingError("a model that starts from another cannot take pretrained vectors too")
    known = None if start is None else start.features
    texts = CorpusBuilder(requested, known)
    examples = read_training_set(data, valid, options, requested, texts, start, on_block)
    has_text, pretrained = bool(examples.columns.text_columns), None
    texts_read = examples.examples + len(examples.validation) - len(examples.held_out)
    summary = DataSummary(
        examples=len(examples.training),
        labels=len(examples.names),
        terms=texts.terms / texts_read if has_text else None,
        words_repeat=texts.parts < texts.terms,
        columns=len(examples.columns.table_columns),
        is_multi_label=examples.task == "multi-label",
        is_text_minor=examples.is_text_minor,
    )
    if vectors is not None:
        if not has_text:
            raise SettingError(f"pretrained vectors are of no use here, since {name_of(data)} has no text")
        pretrained = PretrainedWords(vectors, requested)
        texts.add(texts.split(pretrained.words))

    if vectors is not None or start is not None:  # The examples do not show which of their features matter.
        changes.setdefault("kept_share", 1)
    settings = replace(ClassifierSettings.for_data(changes, summary, start is not None), task=examples.task)
    settings = training.with_resolved_precision(settings)
    require_room_for_labels(settings, examples.names)
    table, revision = None, training.current_job().revision
    if has_text:
        width = (*settings.hidden, len(examples.names))[0]
        table = FeatureTable(
            texts.finish(settings.repeats, thin=revision > 1),
            examples.everything,
            width,
            settings,
            known,
            pretrained,
        )
        if not table.corpus.texts.sizes[: examples.examples].any() or not table:
            raise InputError(f"{name_of(data)} has labels, but no words")
    vector_width = 0 if pretrained is None else pretrained.matrix.shape[1]
    return Trainer(examples, table, settings, start, vector_width)


def _split_settings(
    given: Mapping[str, Any], start: ClassifierParts | None
) -> tuple[dict[str, Any], dict[str, Any]]:
    """The user's `DataSettings` and `ClassifierSettings`, the latter with what `start` decides."""
    reading = {field.name for field in fields(DataSettings)}
    options = {name: value for name, value in given.items() if name in reading}
    changes = {name: value for name, value in given.items() if name not in reading}
    match changes.get("class_weights"):
        case str(text):
            changes["class_weights"] = (text,)
        case Mapping() as weights:
            changes["class_weights"] = tuple(f"{label}={weight}" for label, weight in weights.items())
    if type(changes.get("max_size")) is int:
        changes["max_size"] = str(changes["max_size"])
    if start is not None:
        requested = ClassifierSettings.from_mapping(changes)
        for name in INHERITED:
            kept = getattr(start.settings, name)
            if name in changes and getattr(requested, name) != kept:
                raise SettingError(f"{name} cannot change: the model to start from has {kept!r}")
            changes[name] = kept
    return options, changes
