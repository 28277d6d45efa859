"""Arithmetic, comparison and conversion, one element at a time.

Kernels see broadcast operands as matrices, in which a lone row or column stands for all.
"""

import functools
import itertools
import math
from collections.abc import Callable
from typing import Any

import numpy as np

from nncore_backends.numba.machine.language import (
    Vector,
    convert,
    inline,
    item,
    kernel,
    lanes,
    load,
    select,
    share_range,
    splat,
    sqrt,
    store,
)
from nncore_backends.numba.machine.tape import launch, on_host
from nncore_backends.numba.ops.arrays import share_matrix, unaliased
from nncore_backends.numba.ops.base import (
    KernelOps,
    as_rows,
    empty,
    empty_like,
    flat,
    suits_numpy,
    tasks_for,
    writable,
)
from nncore_backends.numba.ops.functions import EXP_COST, exp, log
from nncore_spec import Array, DType, Operand, Shape

ADD, SUBTRACT, MULTIPLY, DIVIDE, LESS, EQUAL = range(6)
UFUNCS = np.add, np.subtract, np.multiply, np.divide, np.less, np.equal
EXP, LOG, SQRT = range(3)
WHERE_COST = 8
"""NumPy's `where` takes about as long as its arithmetic on this many elements."""


@inline
def _operand(x: Array, i: int, j: int, like: Vector) -> Vector:
    """As many of the broadcast elements from (i, j) on as `like` has lanes."""
    row = x[i if len(x) > 1 else 0]
    if len(row) == 1:
        return splat(like, item(row, 0))
    return load(row, j, like)


@kernel
def combine(task: int, tasks: int, out: Array, a: Array, b: Array, operation: int) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    like = splat(a, 0)
    for i in range(top, bottom):
        for j in range(left, right, lanes(a)):
            x, y = _operand(a, i, j, like), _operand(b, i, j, like)
            if operation == ADD:
                x = x + y
            elif operation == SUBTRACT:
                x = x - y
            elif operation == MULTIPLY:
                x = x * y
            else:
                x = x / y
            store(out[i], j, x)


@kernel
def compare(task: int, tasks: int, out: Array, a: Array, b: Array, operation: int) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    like = splat(a, 0)
    for i in range(top, bottom):
        for j in range(left, right, lanes(a)):
            x, y = _operand(a, i, j, like), _operand(b, i, j, like)
            store(out[i], j, convert(out, x < y) if operation == LESS else convert(out, x == y))


@kernel
def choose(task: int, tasks: int, out: Array, condition: Array, a: Array, b: Array) -> None:
    top, bottom, left, right = share_matrix(task, tasks, out)
    like = splat(a, 0)
    for i in range(top, bottom):
        for j in range(left, right, lanes(a)):
            is_zero = _operand(condition, i, j, convert(condition, like)) == 0
            store(out[i], j, select(is_zero, _operand(b, i, j, like), _operand(a, i, j, like)))


@kernel
def convert_all(task: int, tasks: int, out: Array, x: Array) -> None:
    for j in share_range(task, tasks, len(x), lanes(x)):
        store(out, j, convert(out, load(x, j)))


@kernel
def evaluate(task: int, tasks: int, out: Array, x: Array, function: int) -> None:
    for j in share_range(task, tasks, len(x), lanes(x)):
        some = load(x, j)
        store(out, j, exp(some) if function == EXP else log(some) if function == LOG else sqrt(some))


@functools.lru_cache(maxsize=1024)
def _layout(*shapes: Shape) -> tuple[Shape, list[Shape]]:
    """The broadcast shape, and then that and the given shapes in the fewest axes, though at least two.

    Neighbouring axes merge where each operand is repeated along both or along neither.

    >>> _layout((5, 7, 9), (9,))
    ((5, 7, 9), [(35, 9), (35, 9), (1, 9)])
    """
    whole = np.broadcast_shapes(*shapes)
    padded = [(1,) * (len(whole) - len(shape)) + shape for shape in shapes]
    axes = [sizes for sizes in zip(whole, *padded, strict=True) if sizes[0] != 1]
    runs = itertools.groupby(axes, lambda sizes: [size == 1 for size in sizes])
    merged = [[math.prod(sizes) for sizes in zip(*run, strict=True)] for _, run in runs]
    while len(merged) < 2:
        merged.insert(0, [1] * (1 + len(shapes)))
    return whole, list(zip(*merged, strict=True))


def _as_arrays(a: Operand, b: Operand) -> tuple[Array, Array]:
    """Both operands, with a number in the type of the array beside it."""
    if isinstance(a, np.ndarray) and isinstance(b, np.ndarray):
        return a, b
    dtype = next(x.dtype for x in (a, b) if hasattr(x, "dtype"))
    with np.errstate(over="ignore"):
        return np.asarray(a, dtype), np.asarray(b, dtype)


def _broadcast(
    elementwise: Callable[..., None],
    in_numpy: Callable[..., Array],
    dtype: Any,
    operands: tuple[Array, ...],
    *settings: int,
) -> Array:
    """The result of a kernel, or of its twin in NumPy if the operands cannot be seen as matrices."""
    shape, (as_matrix, *shapes) = _layout(*(x.shape for x in operands))
    if len(as_matrix) > 2:
        return on_host(in_numpy, *operands)
    out = empty(shape, dtype)
    matrices = map(np.ndarray.reshape, operands, shapes)
    launch(elementwise, tasks_for(out.size), out.reshape(as_matrix), *matrices, *settings)
    return out


def _evaluated(x: Array, function: int) -> Array:
    out = empty_like(x)
    launch(evaluate, tasks_for(x.size * EXP_COST), flat(out), flat(x), function)
    return out


def _elements(a: Operand, b: Operand) -> int:
    """The size of the larger operand."""
    return max(getattr(a, "size", 1), getattr(b, "size", 1))


class ElementwiseKernels(KernelOps):
    def cast(self, x: Array, dtype: DType) -> Array:
        if suits_numpy(x.size):
            return self._apply(x.astype, dtype)
        out = empty(x.shape, dtype)
        launch(convert_all, tasks_for(x.size), flat(out), flat(x))
        return out

    def add(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, ADD)

    def subtract(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, SUBTRACT)

    def multiply(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, MULTIPLY)

    def divide(self, a: Operand, b: Operand) -> Array:
        return self._combine(a, b, DIVIDE)

    def less(self, a: Operand, b: Operand) -> Array:
        return self._compare(a, b, LESS)

    def equal(self, a: Operand, b: Operand) -> Array:
        return self._compare(a, b, EQUAL)

    def accumulate(self, target: Array, amount: Operand) -> None:
        if suits_numpy(target.size):
            self._apply(np.add, target, amount, writable(target))
        else:
            total, term = (as_rows(x, 0) for x in _as_arrays(writable(target), amount))
            launch(combine, tasks_for(target.size), total, total, term, ADD)

    def accumulate_slice(self, target: Array, amount: Array, axis: int, start: int) -> None:
        term, left = as_rows(unaliased(target, amount), axis), start * math.prod(target.shape[axis + 1 :])
        total = as_rows(writable(target), axis)[:, left : left + term.shape[1]]
        launch(combine, tasks_for(term.size), total, total, term, ADD)

    def where(self, condition: Array, a: Operand, b: Operand) -> Array:
        if suits_numpy(WHERE_COST * max(condition.size, _elements(a, b))):
            return self._apply(np.where, condition, a, b)
        sides = _as_arrays(a, b)
        return _broadcast(
            choose, functools.partial(self._apply, np.where), sides[0].dtype, (condition, *sides)
        )

    def exp(self, x: Array) -> Array:
        return _evaluated(x, EXP)

    def log(self, x: Array) -> Array:
        return _evaluated(x, LOG)

    def sqrt(self, x: Array) -> Array:
        return self._apply(np.sqrt, x) if suits_numpy(2 * x.size) else _evaluated(x, SQRT)

    def _combine(self, a: Operand, b: Operand, operation: int) -> Array:
        if suits_numpy(_elements(a, b)):
            return self._apply(UFUNCS[operation], a, b)
        operands, in_numpy = _as_arrays(a, b), functools.partial(self._apply, UFUNCS[operation])
        return _broadcast(combine, in_numpy, operands[0].dtype, operands, operation)

    def _compare(self, a: Operand, b: Operand, operation: int) -> Array:
        def in_numpy(*operands: Operand) -> Array:
            return self._apply(UFUNCS[operation], *operands).astype(np.int64)

        if suits_numpy(_elements(a, b)):
            return in_numpy(a, b)
        return _broadcast(compare, in_numpy, np.int64, _as_arrays(a, b), operation)
