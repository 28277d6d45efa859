"""The running error analysis of `nncore_spec.tolerances`, as a backend that any op can run on."""

import inspect
import math
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cache
from typing import Any, get_args

import numpy as np
from numpy.typing import NDArray

from nncore_spec.backend import Backend, Definitions
from nncore_spec.records import OPS
from nncore_spec.scoring_layers import TableLayer, WindowNet
from nncore_spec.tolerances import BFLOAT16_ROUNDOFF, MARGIN, UNIT_ROUNDOFF
from nncore_spec.types import Activation, DType, Precision, Shape

Numbers = NDArray[Any]
DTYPES: dict[np.dtype[Any], DType] = {np.dtype(name): name for name in get_args(DType)}


@dataclass
class Estimate:
    """What an array of `dtype` should hold, worked out in float64, and the spread of each element."""

    value: Numbers
    spread: Numbers
    dtype: DType

    @property
    def shape(self) -> Shape:
        return self.value.shape


Operand = Estimate | float


def exact(array: Numbers) -> Estimate:
    """An array that carries no error."""
    value = array if array.dtype == np.int64 else array.astype(np.float64)
    return Estimate(value, np.zeros(array.shape), DTYPES[array.dtype])


def finite_size(x: Numbers) -> Numbers:
    """|x|, with 0 for NaN and infinity, which are compared exactly and so pass on no error."""
    size: Numbers = np.abs(x)
    return size if size.max(initial=0) < math.inf else np.where(np.isfinite(x), size, 0.0)


class ErrorModel(Definitions):
    """Runs each composite as it is defined, and each primitive on `oracle` in float64.

    Call it with NumPy's floating-point warnings turned off.
    """

    def __init__(self, oracle: Backend, precision: Precision = "float32") -> None:
        self.oracle, self.precision = oracle, precision

    def from_numpy(self, array: Numbers, copy: bool = True) -> Estimate:
        return exact(array)

    def to_numpy(self, x: Estimate) -> Numbers:
        return x.value.astype(x.dtype)

    def dtype(self, x: Estimate) -> DType:
        return x.dtype

    def cast(self, x: Estimate, dtype: DType) -> Estimate:
        converted = exact(self._run("cast", x, dtype))
        return self._rounded("add", converted.value, x.spread, dtype) if x.spread.any() else converted

    def arange(self, count: int) -> Estimate:
        return exact(self._run("arange", count))

    def reshape(self, x: Estimate, shape: Shape) -> Estimate:
        return Estimate(self._run("reshape", x, shape), x.spread.reshape(shape), x.dtype)

    def concatenate(self, arrays: Sequence[Estimate], axis: int) -> Estimate:
        joined = self.oracle.concatenate([self.oracle.from_numpy(x.value) for x in arrays], axis)
        spread = np.concatenate([x.spread for x in arrays], axis)
        return Estimate(self.oracle.to_numpy(joined), spread, arrays[0].dtype)

    def slice(self, x: Estimate, axis: int, start: int, stop: int) -> Estimate:
        spread = x.spread.take(np.arange(start, stop), axis)
        return Estimate(self._run("slice", x, axis, start, stop), spread, x.dtype)

    def assign(self, target: Estimate, source: Estimate) -> None:
        target.value, target.spread = self._run("assign", target, source), source.spread

    def add(self, a: Operand, b: Operand) -> Estimate:
        a, b = _pair(a, b)
        return self._rounded("add", self._run("add", a, b), a.spread + b.spread, a.dtype)

    def subtract(self, a: Operand, b: Operand) -> Estimate:
        a, b = _pair(a, b)
        return self._rounded("subtract", self._run("subtract", a, b), a.spread + b.spread, a.dtype)

    def multiply(self, a: Operand, b: Operand) -> Estimate:
        a, b = _pair(a, b)
        carried = a.spread * np.abs(b.value) + b.spread * np.abs(a.value)
        return self._rounded("multiply", self._run("multiply", a, b), carried, a.dtype)

    def divide(self, a: Operand, b: Operand) -> Estimate:
        a, b = _pair(a, b)
        value = self._run("divide", a, b)
        return self._rounded(
            "divide", value, (a.spread + b.spread * np.abs(value)) / np.abs(b.value), a.dtype
        )

    def less(self, a: Operand, b: Operand) -> Estimate:
        return exact(self._run("less", *_pair(a, b)))

    def equal(self, a: Operand, b: Operand) -> Estimate:
        return exact(self._run("equal", *_pair(a, b)))

    def where(self, condition: Estimate, a: Operand, b: Operand) -> Estimate:
        a, b = _pair(a, b)
        return Estimate(
            self._run("where", condition, a, b), np.where(condition.value, a.spread, b.spread), a.dtype
        )

    def exp(self, x: Estimate) -> Estimate:
        value = self._run("exp", x)
        # The spread of a large logit is not small, so the derivative alone would understate its effect.
        growth = np.expm1(MARGIN * x.spread) / MARGIN + UNIT_ROUNDOFF[x.dtype] * np.abs(x.value)
        return self._rounded("exp", value, value * growth, x.dtype)

    def log(self, x: Estimate) -> Estimate:
        # This undoes the growth in `exp`, so that log Σ exp z is off by no more than its logits are.
        carried = np.log1p(MARGIN * x.spread / np.abs(x.value)) / MARGIN
        return self._rounded("log", self._run("log", x), carried, x.dtype)

    def sqrt(self, x: Estimate) -> Estimate:
        value = self._run("sqrt", x)
        return self._rounded("sqrt", value, np.fmin(x.spread / (2 * value), np.sqrt(x.spread)), x.dtype)

    def tanh(self, x: Estimate) -> Estimate:
        steepest = 1 - np.tanh(np.maximum(np.abs(x.value) - MARGIN * x.spread, 0)) ** 2
        return self._rounded("tanh", self._run("tanh", x), x.spread * steepest, x.dtype)

    def activate(self, x: Estimate, activation: Activation) -> Estimate:
        y: Estimate = super().activate(x, activation)
        if activation in ("relu", "hard-tanh"):
            y.spread = x.spread  # Near a corner, a backend may land on the other side of it.
        return y

    def dense(self, x: Estimate, weight: Estimate, bias: Estimate, *more: Any, **options: Any) -> Any:
        return super().dense(x, weight, _as_first_term(bias, x.shape[1]), *more, **options)

    def project(
        self, hidden: Estimate, weight: Estimate, bias: Estimate, precision: Precision = "float32"
    ) -> Any:
        return super().project(hidden, weight, _as_first_term(bias, hidden.shape[1]), precision)

    def sum(self, x: Estimate, axis: int | None = None, keepdims: bool = False) -> Estimate:
        squares = (self._as_operand(x) ** 2).sum(axis, keepdims=keepdims)
        sizes = finite_size(x.value).sum(axis, keepdims=keepdims)
        terms = x.value.size if axis is None else x.shape[axis]
        return self._summed("sum", self._run("sum", x, axis, keepdims), squares, sizes, terms, x.dtype)

    def max(self, x: Estimate, axis: int | None = None, keepdims: bool = False) -> Estimate:
        of_winners = np.where(x.value == x.value.max(axis, keepdims=True), x.spread, 0.0)
        spread = np.asarray(of_winners.max(axis, keepdims=keepdims))
        return Estimate(self._run("max", x, axis, keepdims), spread, x.dtype)

    def cumsum(self, x: Estimate) -> Estimate:
        squares, sizes = (x.spread**2).cumsum(-1), finite_size(x.value).cumsum(-1)
        terms = np.arange(1, x.shape[-1] + 1)
        return self._summed("cumsum", self._run("cumsum", x), squares, sizes, terms, x.dtype)

    def argsort(self, x: Estimate) -> Estimate:
        return exact(self._run("argsort", x))

    def matmul(
        self,
        a: Estimate,
        b: Estimate,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Estimate:
        def product(left: Numbers, right: Numbers) -> Any:
            return (left.T if transpose_a else left) @ (right.T if transpose_b else right)

        size_a, size_b = finite_size(a.value), finite_size(b.value)
        spread_a, spread_b = self._as_operand(a), self._as_operand(b)
        squares = product(spread_a**2, size_b**2) if spread_a.any() else 0.0
        squares += product(size_a**2, spread_b**2) if spread_b.any() else 0.0
        if a.spread.any():  # A row may also be off by one common factor, as it is after a softmax.
            squares += product(np.copysign(a.spread, a.value), np.copysign(size_b, b.value)) ** 2
        value, depth = self._run("matmul", a, b, transpose_a, transpose_b), a.shape[0 if transpose_a else 1]
        return self._summed("matmul", value, squares, product(size_a, size_b), depth, a.dtype)

    def gather(self, table: Estimate, indices: Estimate) -> Estimate:
        return Estimate(
            self._run("gather", table, indices), np.asarray(table.spread[indices.value]), table.dtype
        )

    def scatter_add(self, target: Estimate, indices: Estimate, values: Estimate) -> None:
        value = self._run("scatter_add", target, indices, values)
        squares, sizes = target.spread**2, finite_size(target.value)
        np.add.at(squares, indices.value, values.spread**2)
        np.add.at(sizes, indices.value, finite_size(values.value))
        terms = np.bincount(indices.value, minlength=len(value)).reshape(-1, *(1,) * (value.ndim - 1))
        total = self._summed("scatter_add", value, squares, sizes, terms, target.dtype)
        target.value, target.spread = total.value, total.spread

    def uniform(self, shape: Shape, clock: Estimate, stream: int, offset: int = 0) -> Estimate:
        return exact(self._run("uniform", shape, clock, stream, offset))

    def shuffled_batch(self, count: int, size: int, clock: Estimate, stream: int) -> Estimate:
        return exact(self._run("shuffled_batch", count, size, clock, stream))

    def window_hidden(self, net: WindowNet, windows: Estimate) -> Any:
        return self._to_the_bit(Definitions.window_hidden, net, windows)

    def _to_bytes(self, x: Estimate) -> Any:
        return self._to_the_bit(Definitions._to_bytes, x)

    def _look_up(self, layer: TableLayer, words: Estimate) -> Any:
        return self._to_the_bit(Definitions._look_up, layer, words)

    def _to_the_bit(self, definition: Callable[..., Any], *arguments: Any) -> Any:
        """Run a definition that rounds to whole numbers, and so fixes every bit, in its own dtypes."""
        oracle = self.oracle
        given = _mapped(lambda x: oracle.from_numpy(self.to_numpy(x)), arguments)
        return _mapped(lambda x: exact(oracle.to_numpy(x)), definition(oracle, *given))

    def _run(self, op: str, *arguments: Any) -> Numbers:
        """The oracle's result, or its first argument afterwards if the op works in place."""
        oracle, in_place = self.oracle, bool(OPS[op].changes)
        upload, compute, download = (
            _unchecked(type(oracle), name) for name in ("from_numpy", op, "to_numpy")
        )
        given = [upload(oracle, x.value, in_place) if isinstance(x, Estimate) else x for x in arguments]
        result = compute(oracle, *given)
        return np.asarray(download(oracle, given[0] if in_place else result))

    def _as_operand(self, x: Estimate) -> Any:
        """The spread of x as it enters a product or a sum."""
        if self.precision == "reduced" and x.dtype == "float32":
            return x.spread + BFLOAT16_ROUNDOFF * finite_size(x.value)
        return x.spread

    def _summed(
        self, op: str, value: Numbers, squares: Any, sizes: Any, terms: Any, dtype: DType
    ) -> Estimate:
        # The square of a tiny spread underflows; the smallest normal number stands in for it.
        carried = np.sqrt(squares + np.finfo(np.float64).tiny)
        return self._rounded(op, value, carried, dtype, size=np.sqrt(terms) * sizes)

    def _rounded(self, op: str, value: Numbers, carried: Any, dtype: DType, size: Any = None) -> Estimate:
        """`value` with the error carried in from the arguments, and that which the op's record adds."""
        if dtype == "int64":
            return exact(value)
        limits, magnitude = np.finfo(dtype), np.abs(value)
        roundoff = (OPS[op].tolerance.roundoffs or 0) * UNIT_ROUNDOFF[dtype]
        spread = carried + roundoff * (magnitude if size is None else size)
        if not (magnitude.max(initial=0) <= limits.max and np.max(spread, initial=0) < math.inf):
            value = np.where(magnitude > limits.max, value * math.inf, value)
            spread = np.where(np.isfinite(value), finite_size(spread), 0.0)
        return Estimate(value, np.asarray(spread + float(limits.tiny)), dtype)


@cache
def _unchecked(backend: type[Backend], op: str) -> Callable[..., Any]:
    """The op without its argument check, which on small arrays would take most of the time."""
    method: Callable[..., Any] = inspect.unwrap(getattr(backend, op))
    return method


def _mapped(function: Callable[[Any], Any], tree: Any) -> Any:
    """Nested tuples, with `function` applied to each array in them."""
    if isinstance(tree, tuple):
        return getattr(tree, "_make", tuple)(_mapped(function, child) for child in tree)
    return None if tree is None else function(tree)


def _as_first_term(bias: Estimate, terms: int) -> Estimate:
    """A kernel may start its sum from the bias, which is then rounded again with every term."""
    rounding = math.sqrt(terms) * UNIT_ROUNDOFF[bias.dtype] * finite_size(bias.value)
    return Estimate(bias.value, bias.spread + rounding, bias.dtype)


def _pair(a: Operand, b: Operand) -> tuple[Estimate, Estimate]:
    """Both operands as arrays. A number is rounded to the dtype of the array beside it."""
    dtype = next(x.dtype for x in (a, b) if isinstance(x, Estimate))
    first, second = (x if isinstance(x, Estimate) else exact(np.array(x, dtype)) for x in (a, b))
    return first, second
