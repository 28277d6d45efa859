"""The backend itself: the kernels' ops, NumPy for the few primitives without one, and record and replay."""

import functools
from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore_backends.numba.machine import target
from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import Tape, is_recording, on_host
from nncore_backends.numba.ops.activations import ActivationKernels
from nncore_backends.numba.ops.bags import BagKernels
from nncore_backends.numba.ops.base import empty_like
from nncore_backends.numba.ops.batches import BatchKernels
from nncore_backends.numba.ops.embeddings import EmbeddingKernels
from nncore_backends.numba.ops.layers import LayerKernels
from nncore_backends.numba.ops.optimisers import OptimiserKernels
from nncore_backends.numba.ops.perceptron import PerceptronKernels
from nncore_backends.numba.ops.projection import ProjectionKernels
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec import Array, NncoreError


def _left_to_numpy(op: Callable[..., Array]) -> Callable[..., Array]:
    @functools.wraps(op)
    def taped(*arguments: Any, **options: Any) -> Array:
        return on_host(op, *arguments, **options)

    return taped


def _refuse_while_recording(op: str) -> None:
    if is_recording():
        raise NncoreError(f"{op} cannot be part of a recorded step, because a replay would not repeat it")


class NumbaBackend(
    BagKernels,
    ProjectionKernels,
    LayerKernels,
    EmbeddingKernels,
    OptimiserKernels,
    PerceptronKernels,
    ActivationKernels,
    BatchKernels,
):
    """Tests may set `has_reduced_precision` anywhere: without the instructions, bfloat16 is emulated."""

    name = "numba"
    device = f"CPU, {target.INSTRUCTIONS}{' with bfloat16' if target.PAIR_DOT_IS_FASTER else ''}"
    has_reduced_precision = target.PAIR_DOT_IS_FASTER

    arange = _left_to_numpy(ArrayBackend.arange)
    argsort = _left_to_numpy(ArrayBackend.argsort)
    cumsum = _left_to_numpy(ArrayBackend.cumsum)
    equal = _left_to_numpy(ArrayBackend.equal)
    exp = _left_to_numpy(ArrayBackend.exp)
    less = _left_to_numpy(ArrayBackend.less)
    log = _left_to_numpy(ArrayBackend.log)
    max = _left_to_numpy(ArrayBackend.max)
    sqrt = _left_to_numpy(ArrayBackend.sqrt)
    transpose = _left_to_numpy(ArrayBackend.transpose)
    uniform = _left_to_numpy(ArrayBackend.uniform)
    where = _left_to_numpy(ArrayBackend.where)

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        _refuse_while_recording("from_numpy")
        if not copy:
            return super().from_numpy(array, copy)
        out = empty_like(array)
        np.copyto(out, array)
        return out

    def to_numpy(self, x: Array) -> NDArray[Any]:
        _refuse_while_recording("to_numpy")
        return super().to_numpy(x)

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        return Tape(step)

    def set_threads(self, count: int) -> None:
        POOL.threads = count
