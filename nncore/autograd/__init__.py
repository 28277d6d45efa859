"""Tensors, and reverse-mode differentiation over the specification's ops."""

from nncore.autograd.modes import no_grad
from nncore.autograd.tensor import Tensor, TensorLike

__all__ = ["Tensor", "TensorLike", "no_grad"]
