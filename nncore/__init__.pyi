# The public names. Type checkers read this file, and so does `__init__.py`.

from . import losses as losses
from . import nn as nn
from . import optim as optim
from . import training as training
from .autograd import Tensor as Tensor
from .autograd import no_grad as no_grad
from .classify.text_classifier import TextClassifier as TextClassifier
from .errors import DivergenceError as DivergenceError
from .errors import InputError as InputError
from .errors import ModelFileError as ModelFileError
from .errors import NncoreError as NncoreError
from .errors import SettingError as SettingError
from .graph import draw_graph as draw_graph
from .graph import trace_graph as trace_graph
from .lm.count.model import CountModel as CountModel
from .lm.incremental import IncrementalScorer as IncrementalScorer
from .lm.mixture import MixedModel as MixedModel
from .lm.model import LanguageModel as LanguageModel
from .logistic_regression import LogisticRegression as LogisticRegression
from .model import load as load
from .parameter_counts import count_based_parameters as count_based_parameters
from .parameter_counts import ngram_shapes as ngram_shapes
from .perceptron import Perceptron as Perceptron
from .registry import get_backend as get_backend
from .registry import use_backend as use_backend
from .threshold_unit import mcculloch_pitts as mcculloch_pitts
