"""`tensor[key]`, with NumPy's meaning, in terms of slices and look-ups of rows."""

import math
from numbers import Integral
from typing import Any

import numpy as np

from nncore.autograd.graph_node import AnyTensor, GraphNode
from nncore_spec import DTypeError, IndexRangeError, Shape


def index(tensor: AnyTensor, key: Any) -> AnyTensor:
    """`tensor[key]`. Integers, slices without a step, and a lone int64 tensor need no work on the host."""
    parts = key if isinstance(key, tuple) else (key,)
    if any(isinstance(part, GraphNode) and part.dtype != "int64" for part in parts):
        raise DTypeError(
            "indices must be int64; for a mask, use Tensor.where or index with `mask.numpy() != 0`"
        )
    if isinstance(key, GraphNode):
        return tensor.apply("gather", tensor, tensor.like(key, "int64"))
    try:
        return (_sliced if all(map(_is_plain, parts)) else _picked)(tensor, parts)
    except IndexError as error:
        raise IndexRangeError(f"{error}, in a tensor of shape {tensor.shape}") from None


def _is_plain(part: Any) -> bool:
    if isinstance(part, slice):
        return part.step in (None, 1)
    return part is None or part is Ellipsis or (isinstance(part, Integral) and not isinstance(part, bool))


def _sliced(tensor: AnyTensor, parts: tuple[Any, ...]) -> AnyTensor:
    shape = np.broadcast_to(0, tensor.shape)[parts].shape  # NumPy also finds the mistakes.
    along_axes = [part for part in parts if part is not None]
    if Ellipsis in along_axes:
        position = along_axes.index(Ellipsis)
        along_axes[position : position + 1] = [slice(None)] * (tensor.ndim + 1 - len(along_axes))
    for axis, (part, size) in enumerate(zip(along_axes, tensor.shape, strict=False)):
        start, stop = part.indices(size)[:2] if isinstance(part, slice) else (part % size, part % size + 1)
        if stop - start != size:
            tensor = tensor.apply("slice", tensor, axis=axis, start=int(start), stop=int(max(start, stop)))
    return tensor if tensor.shape == shape else _reshaped(tensor, shape)


def _picked(tensor: AnyTensor, parts: tuple[Any, ...]) -> AnyTensor:
    """Let NumPy work out where the chosen elements lie, and look them up."""
    parts = tuple(part.numpy() if isinstance(part, GraphNode) else part for part in parts)
    if len(parts) == 1 and np.asarray(parts[0]).dtype != bool:  # Whole rows, whose gradient stays sparse.
        table, grid = tensor, tensor.shape[:1]
    else:
        table, grid = _reshaped(tensor, (math.prod(tensor.shape),)), tensor.shape
    flat_indices = sum(
        np.broadcast_to(along * math.prod(grid[axis + 1 :]), grid)[parts]
        for axis, along in enumerate(np.indices(grid, sparse=True))
    )
    return tensor.apply("gather", table, tensor.like(flat_indices, "int64"))


def _reshaped(tensor: AnyTensor, shape: Shape) -> AnyTensor:
    return tensor.apply("reshape", tensor, shape=shape)
