"""Estimators with scikit-learn's interface that train on nncore's backends. They need the `sklearn` extra."""

try:
    import sklearn  # noqa: F401
except ImportError as error:
    raise ImportError("nncore.sklearn needs scikit-learn; install nncore with its `sklearn` extra") from error

from nncore.sklearn.mlp import MLPClassifier
from nncore.sklearn.perceptron import Perceptron
from nncore.sklearn.text import TextClassifier

__all__ = ["MLPClassifier", "Perceptron", "TextClassifier"]
