"""The kinds of labelling task, and the losses that they are trained with."""

from typing import Literal, TypeAlias

Task: TypeAlias = Literal["auto", "binary", "multi-class", "multi-label"]
Loss: TypeAlias = Literal["hinge", "cross-entropy", "perceptron"]
