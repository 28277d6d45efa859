"""Feedforward NLP models, written once and run on any backend.

Each name is imported when it is first used, so that a program pays only for the parts that it needs.
"""

from importlib import import_module
from typing import TYPE_CHECKING

if TYPE_CHECKING:
    from nncore import losses as losses
    from nncore import nn as nn
    from nncore import optim as optim
    from nncore import training as training
    from nncore.autograd import Tensor as Tensor
    from nncore.autograd import no_grad as no_grad
    from nncore.classify.text_classifier import TextClassifier as TextClassifier
    from nncore.errors import DivergenceError as DivergenceError
    from nncore.errors import InputError as InputError
    from nncore.errors import ModelFileError as ModelFileError
    from nncore.errors import SettingError as SettingError
    from nncore.graph import draw_graph as draw_graph
    from nncore.graph import trace_graph as trace_graph
    from nncore.lm.count.model import CountModel as CountModel
    from nncore.lm.incremental import IncrementalScorer as IncrementalScorer
    from nncore.lm.mixture import MixedModel as MixedModel
    from nncore.lm.model import LanguageModel as LanguageModel
    from nncore.logistic_regression import LogisticRegression as LogisticRegression
    from nncore.model import load as load
    from nncore.parameter_counts import count_based_parameters as count_based_parameters
    from nncore.parameter_counts import ngram_shapes as ngram_shapes
    from nncore.perceptron import Perceptron as Perceptron
    from nncore.registry import get_backend as get_backend
    from nncore.registry import use_backend as use_backend
    from nncore.threshold_unit import mcculloch_pitts as mcculloch_pitts
    from nncore_spec import NncoreError as NncoreError
else:
    _MODULES = ("losses", "nn", "optim", "training")
    _NAMES = {
        "nncore.autograd": ("Tensor", "no_grad"),
        "nncore.classify.text_classifier": ("TextClassifier",),
        "nncore.errors": ("DivergenceError", "InputError", "ModelFileError", "SettingError"),
        "nncore.graph": ("draw_graph", "trace_graph"),
        "nncore.lm.count.model": ("CountModel",),
        "nncore.lm.incremental": ("IncrementalScorer",),
        "nncore.lm.mixture": ("MixedModel",),
        "nncore.lm.model": ("LanguageModel",),
        "nncore.logistic_regression": ("LogisticRegression",),
        "nncore.model": ("load",),
        "nncore.parameter_counts": ("count_based_parameters", "ngram_shapes"),
        "nncore.perceptron": ("Perceptron",),
        "nncore.registry": ("get_backend", "use_backend"),
        "nncore.threshold_unit": ("mcculloch_pitts",),
        "nncore_spec": ("NncoreError",),
    }
    _HOMES = {name: module for module, names in _NAMES.items() for name in names}
    __all__ = [*_MODULES, *_HOMES]

    def __getattr__(name):
        if name in _MODULES:
            return import_module(f"nncore.{name}")
        if name not in _HOMES:
            raise AttributeError(f"module 'nncore' has no attribute {name!r}")
        globals()[name] = value = getattr(import_module(_HOMES[name]), name)
        return value

    def __dir__():
        return sorted({*globals(), *__all__})
