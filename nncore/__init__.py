"""Feedforward NLP models, written once and run on any backend."""

from nncore import losses, nn, optim, training
from nncore.autograd import Tensor
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import DivergenceError, InputError, ModelFileError, SettingError
from nncore.graph import draw_graph, trace_graph
from nncore.lm.count.model import CountModel
from nncore.lm.incremental import IncrementalScorer
from nncore.lm.mixture import MixedModel
from nncore.lm.model import LanguageModel
from nncore.logistic_regression import LogisticRegression
from nncore.model import load
from nncore.parameter_counts import count_based_parameters, ngram_shapes
from nncore.perceptron import Perceptron
from nncore.registry import get_backend, use_backend
from nncore.threshold_unit import mcculloch_pitts
from nncore_spec import NncoreError

__all__ = [
    "CountModel",
    "DivergenceError",
    "IncrementalScorer",
    "InputError",
    "LanguageModel",
    "LogisticRegression",
    "MixedModel",
    "ModelFileError",
    "NncoreError",
    "Perceptron",
    "SettingError",
    "Tensor",
    "TextClassifier",
    "count_based_parameters",
    "draw_graph",
    "get_backend",
    "load",
    "losses",
    "mcculloch_pitts",
    "ngram_shapes",
    "nn",
    "optim",
    "trace_graph",
    "training",
    "use_backend",
]
