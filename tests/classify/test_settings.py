from dataclasses import fields, replace
from itertools import product

import pytest

from nncore import TextClassifier
from nncore.classify.presets import DataSummary
from nncore.classify.settings import FROM_DATA, ClassifierSettings
from nncore.settings import Varying
from tests.classify.examples import pairs

SHORT_TEXTS = DataSummary(examples=500, labels=6, terms=20, words_repeat=True, columns=0)
OTHER_DATA = [
    {"terms": 3000},
    {"labels": 2000},
    {"examples": 9},
    {"columns": 3},
    {"labels": 9000},
    {"examples": 5000, "labels": 3},
    {"examples": 5000, "labels": 99},
    {"examples": 5000, "is_multi_label": True},
    {"terms": None, "columns": 3},
]
DEFAULTS = {field.name: field.default for field in fields(ClassifierSettings)}


def changed(settings):
    return {name for name, value in vars(ClassifierSettings()).items() if getattr(settings, name) != value}


def test_an_mlp_on_short_texts_gets_each_declared_default_that_the_data_does_not_choose():
    found = changed(ClassifierSettings.for_data({}, SHORT_TEXTS, is_warm_start=False))
    assert {str(DEFAULTS[name]) for name in found} == {FROM_DATA}


def test_every_default_that_varies_is_declared_so():
    for model, change, is_warm in product(["mlp", "logistic", "perceptron"], OTHER_DATA, [False, True]):
        settings = ClassifierSettings.for_data({"model": model}, SHORT_TEXTS._replace(**change), is_warm)
        assert [
            name for name in changed(settings) - {"model"} if not isinstance(DEFAULTS[name], Varying)
        ] == []


@pytest.mark.usefixtures("on_numpy")
def test_a_file_that_omits_a_setting_means_the_plain_value():
    plain = {"dropout": 0, "loss": "cross-entropy", "beta2": 0.999, "warmup_steps": 0, "epochs": 10}
    plain |= {"learning_rate": 0.001, "bag_learning_rate": None, "batch_size": 32, "max_characters": 5}
    classifier = TextClassifier.train(pairs(9), epochs=1, holdout=0)
    contents = classifier.contents()
    for name in plain:
        del contents.header["settings"][name]
    assert TextClassifier.from_contents(contents).settings == replace(classifier.settings, **plain)
