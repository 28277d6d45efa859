"""The primitives and nothing else. To start a backend, copy this and put your library in NumPy's place."""

import math
from collections.abc import Callable, Sequence
from typing import Any, NoReturn, get_args

import numpy as np
from numpy.typing import NDArray

from nncore_spec import Array, Backend, DType, IndexRangeError, Operand, Precision, Shape, random

DTYPE_NAMES: dict[np.dtype[Any], DType] = {np.dtype(name): name for name in get_args(DType)}


class Opaque:
    """An array that shows only its shape, so code that bypasses the ops fails at once."""

    __slots__ = ("_held", "shape")

    def __init__(self, values: Any) -> None:
        self._held = np.array(values, order="C")  # Always a copy, so no result shares memory.
        self.shape = self._held.shape

    def _refuse(self, *_: object, **__: object) -> NoReturn:
        raise TypeError("this array is opaque; use the backend's ops, and to_numpy to read it")

    __array__ = __bool__ = _refuse


def _run(function: Callable[..., Any], *arguments: Any, **options: Any) -> Opaque:
    """Call a NumPy function on what the arrays hold. Infinity and NaN are results, not warnings."""
    with np.errstate(all="ignore"):
        return Opaque(function(*(x._held if isinstance(x, Opaque) else x for x in arguments), **options))


def _in_range(indices: Opaque, rows: int) -> NDArray[np.int64]:
    outside = indices._held[(indices._held < 0) | (indices._held >= rows)]
    if outside.size:
        raise IndexRangeError(f"index {outside[0]} is out of range for {rows} rows")
    return indices._held


class MinimalBackend(Backend):
    """Shapes, dtypes and options are checked before any of these methods runs."""

    name = "minimal"

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Array:
        return Opaque(array)

    def to_numpy(self, x: Array) -> NDArray[Any]:
        return np.array(x._held)

    def dtype(self, x: Array) -> DType:
        return DTYPE_NAMES[x._held.dtype]

    def cast(self, x: Array, dtype: DType) -> Array:
        return _run(np.ndarray.astype, x, dtype)

    def arange(self, count: int) -> Array:
        return _run(np.arange, count, dtype="int64")

    def reshape(self, x: Array, shape: Shape) -> Array:
        return _run(np.reshape, x, shape)

    def concatenate(self, arrays: Sequence[Array], axis: int) -> Array:
        return _run(np.concatenate, [x._held for x in arrays], axis)

    def slice(self, x: Array, axis: int, start: int, stop: int) -> Array:
        return _run(np.take, x, np.arange(start, stop), axis)

    def assign(self, target: Array, source: Array) -> None:
        target._held[...] = source._held

    def add(self, a: Operand, b: Operand) -> Array:
        return _run(np.add, a, b)

    def subtract(self, a: Operand, b: Operand) -> Array:
        return _run(np.subtract, a, b)

    def multiply(self, a: Operand, b: Operand) -> Array:
        return _run(np.multiply, a, b)

    def divide(self, a: Operand, b: Operand) -> Array:
        return _run(np.divide, a, b)

    def less(self, a: Operand, b: Operand) -> Array:
        return _run(np.where, _run(np.less, a, b), 1, 0)

    def equal(self, a: Operand, b: Operand) -> Array:
        return _run(np.where, _run(np.equal, a, b), 1, 0)

    def where(self, condition: Array, a: Operand, b: Operand) -> Array:
        return _run(np.where, condition, a, b)

    def exp(self, x: Array) -> Array:
        return _run(np.exp, x)

    def log(self, x: Array) -> Array:
        return _run(np.log, x)

    def sqrt(self, x: Array) -> Array:
        return _run(np.sqrt, x)

    def tanh(self, x: Array) -> Array:
        return _run(np.tanh, x)

    def sum(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return _run(np.sum, x, axis, keepdims=keepdims)

    def max(self, x: Array, axis: int | None = None, keepdims: bool = False) -> Array:
        return _run(np.max, x, axis, keepdims=keepdims)

    def cumsum(self, x: Array) -> Array:
        return _run(np.cumsum, x, axis=-1)

    def argsort(self, x: Array) -> Array:
        return _run(np.argsort, x, kind="stable")

    def matmul(
        self,
        a: Array,
        b: Array,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Array:
        return _run(np.matmul, a._held.T if transpose_a else a, b._held.T if transpose_b else b)

    def gather(self, table: Array, indices: Array) -> Array:
        return Opaque(table._held[_in_range(indices, table.shape[0])])

    def scatter_add(self, target: Array, indices: Array, values: Array) -> None:
        _run(np.add.at, target, _in_range(indices, target.shape[0]), values)

    def uniform(self, shape: Shape, clock: Array, stream: int, offset: int = 0) -> Array:
        seed, step = clock._held.tolist()
        places = np.arange(math.prod(shape)) + offset
        integers = random.uniform_integer(*random.keys(seed, step, stream), places)
        return Opaque((integers / 2**random.UNIFORM_BITS).astype("float32").reshape(shape))

    def shuffled_batch(self, count: int, size: int, clock: Array, stream: int) -> Array:
        seed, step = clock._held.tolist()
        return Opaque(random.shuffled(seed, stream, step * size + np.arange(size), count))
