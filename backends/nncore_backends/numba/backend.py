"""The backend itself: the kernels' ops, NumPy for the few primitives without one, and record and replay."""

import functools
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore_backends.numba.machine.pool import POOL
from nncore_backends.numba.machine.tape import Tape, is_recording, on_host, recorded
from nncore_backends.numba.ops.activations import ActivationKernels
from nncore_backends.numba.ops.bags import BagKernels
from nncore_backends.numba.ops.base import empty_like
from nncore_backends.numba.ops.batches import BatchKernels
from nncore_backends.numba.ops.class_sampling import ClassSamplingKernels
from nncore_backends.numba.ops.elementwise import ElementwiseKernels
from nncore_backends.numba.ops.embeddings import EmbeddingKernels
from nncore_backends.numba.ops.layers import LayerKernels
from nncore_backends.numba.ops.optimisers import OptimiserKernels
from nncore_backends.numba.ops.perceptron import PerceptronKernels
from nncore_backends.numba.ops.projection import ProjectionKernels
from nncore_backends.numba.ops.reductions import ReductionKernels
from nncore_backends.numba.ops.trees import TreeKernels
from nncore_backends.numpy.backend import ArrayBackend
from nncore_jit import target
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
    ClassSamplingKernels,
    LayerKernels,
    EmbeddingKernels,
    OptimiserKernels,
    PerceptronKernels,
    ActivationKernels,
    BatchKernels,
    ElementwiseKernels,
    ReductionKernels,
    TreeKernels,
):
    """Tests may set `has_reduced_precision` anywhere: without the instructions, bfloat16 is emulated."""

    name = "numba"
    device = f"CPU, {target.INSTRUCTIONS}{' with bfloat16' if target.PAIR_DOT_IS_FASTER else ''}"
    has_reduced_precision = target.PAIR_DOT_IS_FASTER

    argsort = _left_to_numpy(ArrayBackend.argsort)
    cumsum = _left_to_numpy(ArrayBackend.cumsum)
    max = _left_to_numpy(ArrayBackend.max)

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        _refuse_while_recording("from_numpy")
        if not copy:
            return np.asarray(array, order="C")
        out = empty_like(array)
        np.copyto(out, array)
        return out

    def to_numpy(self, x: Array) -> NDArray[Any]:
        _refuse_while_recording("to_numpy")
        return np.array(x)

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        return Tape(step)

    def record_function(
        self, function: Callable[..., Sequence[Array]], *examples: NDArray[Any]
    ) -> Callable[..., list[NDArray[Any]]]:
        inputs = [self.from_numpy(example) for example in examples]
        run = self.record_shared(function, *inputs)

        def call(*values: ArrayLike) -> list[NDArray[Any]]:
            for array, value in zip(inputs, values, strict=True):
                if (given := np.asarray(value, array.dtype)).shape == array.shape:
                    array[...] = given
                else:
                    self.assign(array, given)  # This raises the specification's error.
            return [output.copy() for output in run()]

        return call

    def record_shared(
        self, function: Callable[..., Sequence[Array]], *inputs: NDArray[Any]
    ) -> Callable[[], Sequence[NDArray[Any]]]:
        outputs = list[Array]()
        parts = recorded(lambda: outputs.extend(function(*inputs)))

        def call() -> Sequence[NDArray[Any]]:
            _refuse_while_recording("a recorded function")
            for part in parts:
                part()
            return outputs

        return call

    def set_threads(self, count: int) -> None:
        POOL.threads = count
