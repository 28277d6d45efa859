"""Feedforward NLP models, written once and run on any backend."""

from nncore import losses, nn, optim, training
from nncore.autograd import Tensor
from nncore.errors import DivergenceError, InputError, ModelFileError, SettingError
from nncore.lm.model import LanguageModel
from nncore.model import load
from nncore.registry import get_backend, use_backend
from nncore_spec import NncoreError

__all__ = [
    "DivergenceError",
    "InputError",
    "LanguageModel",
    "ModelFileError",
    "NncoreError",
    "SettingError",
    "Tensor",
    "get_backend",
    "load",
    "losses",
    "nn",
    "optim",
    "training",
    "use_backend",
]
