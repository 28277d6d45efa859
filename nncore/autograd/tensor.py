"""The tensor: a backend's array that remembers how it was computed."""

import math
import warnings
from collections.abc import Iterator, Sequence
from numbers import Real
from typing import Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import engine
from nncore.autograd.graph_node import GraphNode
from nncore.autograd.indexing import index
from nncore.autograd.modes import builds_graph, note_transfer
from nncore_spec import Activation, ArgumentError, DType, Shape, ShapeError

TensorLike: TypeAlias = Union["Tensor", ArrayLike]


class Tensor(GraphNode):
    """An array on a backend. Tensors computed from one that `requires_grad` form a graph.

    Data becomes float32 unless `dtype` says otherwise. Indices and class labels need `dtype="int64"`;
    the functions that take them convert lists and NumPy arrays themselves.

    >>> w = Tensor([1, 3], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad.tolist()
    [2.0, 6.0]
    """

    __slots__ = ()
    __array_ufunc__ = None  # So that `numpy_array * tensor` comes to our operators.
    __hash__ = GraphNode.__hash__

    def backward(self, *, copy_indices: bool = True) -> None:
        """Add ∂self/∂t to the gradient of every source t that `requires_grad`. `self` is one number.

        A row-sparse gradient needs a copy of its indices, unless it is used before they can be overwritten.
        """
        if math.prod(self.shape) != 1:
            raise ShapeError(
                f"backward starts from one number, not from shape {self.shape}; take a sum first"
            )
        if not self.requires_grad:
            raise ArgumentError(
                "backward needs a result that depends on a tensor with requires_grad=True, "
                "and that was computed outside no_grad"
            )
        engine.accumulate_gradients(self, copy_indices)

    @property
    def grad(self) -> NDArray[Any] | None:
        """A read-only copy of the gradient that `backward` has added up, or None. It can be set, too."""
        if self.call is not None:
            warnings.warn(
                f"this tensor is the result of {self.call.op}, and only sources keep a gradient; "
                "to change a weight by hand, use `-=` inside no_grad",
                stacklevel=2,
            )
        if self.gradient is None:
            return None
        note_transfer()
        values = self.backend.to_numpy(engine.as_array(self.backend, self.gradient))
        values.flags.writeable = False  # Or `w.grad[:] = 0` would do nothing, and say nothing.
        return values

    @grad.setter
    def grad(self, values: TensorLike | None) -> None:
        self.gradient = None if values is None else self._matching(values).array

    def astype(self, dtype: DType) -> "Tensor":
        """The values in another dtype. Floats become int64 by truncation, and have no gradient then."""
        if dtype == self.dtype:
            return self
        if dtype != "int64" and self.requires_grad and builds_graph.get():
            raise ArgumentError(f"no gradient passes from {dtype} to {self.dtype}; detach the tensor first")
        return self.apply("cast", self.detach(), dtype=dtype)

    def _as_floats(self) -> "Tensor":
        return self.astype("float32") if self.dtype == "int64" else self

    def _operands(self, other: TensorLike) -> tuple["Tensor", "Tensor | float"]:
        """The two operands of an operator. Where int64 meets floats, it becomes floats."""
        if isinstance(other, Tensor):
            return (self, other) if self.dtype == other.dtype else (other.like(self), self.like(other))
        if isinstance(other, (int, np.integer)):
            return self, int(other)
        if isinstance(other, (float, Real)):
            return self._as_floats(), float(other)
        own = self._as_floats() if self.dtype == "int64" and np.asarray(other).dtype.kind == "f" else self
        return own, own.like(other)

    def _float_operands(self, other: TensorLike) -> tuple["Tensor", "Tensor | float"]:
        """The two operands of an operator, both as floats."""
        if self.dtype != "int64":
            return self._operands(other)
        return (other.like(self) if isinstance(other, Tensor) else self)._as_floats()._operands(other)

    def __add__(self, other: TensorLike) -> "Tensor":
        return self.apply("add", *self._operands(other))

    def __radd__(self, other: TensorLike) -> "Tensor":
        return self.apply("add", *self._operands(other)[::-1])

    def __sub__(self, other: TensorLike) -> "Tensor":
        return self.apply("subtract", *self._operands(other))

    def __rsub__(self, other: TensorLike) -> "Tensor":
        return self.apply("subtract", *self._operands(other)[::-1])

    def __mul__(self, other: TensorLike) -> "Tensor":
        return self.apply("multiply", *self._operands(other))

    def __rmul__(self, other: TensorLike) -> "Tensor":
        return self.apply("multiply", *self._operands(other)[::-1])

    def __truediv__(self, other: TensorLike) -> "Tensor":
        return self.apply("divide", *self._float_operands(other))

    def __rtruediv__(self, other: TensorLike) -> "Tensor":
        return self.apply("divide", *self._float_operands(other)[::-1])

    def __iadd__(self, other: TensorLike) -> "Tensor":
        return self._updated(self + other)

    def __isub__(self, other: TensorLike) -> "Tensor":
        return self._updated(self - other)

    def __imul__(self, other: TensorLike) -> "Tensor":
        return self._updated(self * other)

    def __itruediv__(self, other: TensorLike) -> "Tensor":
        return self._updated(self / other)

    def _updated(self, result: "Tensor") -> "Tensor":
        """`+=` and its like change a weight in place. For any other tensor they make a new one."""
        if not (self.is_weight or (self.requires_grad and self.call is None)):
            return result
        if builds_graph.get():
            raise ArgumentError("a weight can be changed in place only inside `with nncore.no_grad():`")
        self.assign(result)
        return self

    def __neg__(self) -> "Tensor":
        return self * -1

    def __pow__(self, exponent: float) -> "Tensor":
        """A power. Whole ones are repeated products, and others are NaN below 0."""
        if not isinstance(exponent, Real) or not math.isfinite(exponent):
            raise ArgumentError(f"an exponent must be a finite number, not {exponent!r}; use exp and log")
        if exponent < 0:
            return 1 / self**-exponent
        if exponent == 0:
            return Tensor.wrap(self.backend, self.backend.full(self.shape, 1, self.dtype))
        if exponent == 0.5:
            return self.sqrt()
        if exponent % 1:
            is_zero = self == 0  # The logarithm must not see a 0, or the gradient there would be NaN.
            return ((self + is_zero).log() * exponent).exp() * (1 - is_zero)
        if exponent == 1:
            return self * 1  # Not `self`, or `+=` on the result would change a weight.
        half = self if exponent < 4 else self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __matmul__(self, other: TensorLike) -> "Tensor":
        """The product with a matrix or a column, along this tensor's last axis."""
        left, operand = self._float_operands(other)
        right = operand if isinstance(operand, Tensor) else left.like(operand)
        if left.ndim == right.ndim == 2:
            return self.apply("matmul", left, right)
        if not left.ndim or right.ndim not in (1, 2):
            raise ShapeError(
                f"@ multiplies by a vector or a matrix, and not shapes {left.shape} and {right.shape}"
            )
        product = left.as_matrix() @ (right.reshape(-1, 1) if right.ndim == 1 else right)
        return product.reshape(left.shape[:-1] + right.shape[1:])

    def __rmatmul__(self, other: ArrayLike) -> "Tensor":
        return self._as_floats().like(other) @ self

    def _compared(self, other: TensorLike, *ops: str, swap: bool = False) -> "Tensor":
        """1 where one of the comparisons holds, else 0: as floats, so that no mask is taken for indices."""
        own, operand = self.detach()._operands(other.detach() if isinstance(other, Tensor) else other)
        first, *others = (self.apply(op, *((operand, own) if swap else (own, operand))) for op in ops)
        return sum(others, first).astype("float64" if own.dtype == "float64" else "float32")

    def __lt__(self, other: TensorLike) -> "Tensor":
        return self._compared(other, "less")

    def __le__(self, other: TensorLike) -> "Tensor":
        return self._compared(other, "less", "equal")

    def __gt__(self, other: TensorLike) -> "Tensor":
        return self._compared(other, "less", swap=True)

    def __ge__(self, other: TensorLike) -> "Tensor":
        return self._compared(other, "less", "equal", swap=True)

    def __eq__(self, other: Any) -> Any:
        return self._compared(other, "equal") if _holds_numbers(other) else NotImplemented

    def __ne__(self, other: Any) -> Any:
        return 1 - (self == other) if _holds_numbers(other) else NotImplemented

    @staticmethod
    def where(mask: "Tensor", chosen: TensorLike, otherwise: TensorLike) -> "Tensor":
        """`chosen` where the mask is not 0, and `otherwise` elsewhere.

        >>> x = Tensor([-2, 3])
        >>> Tensor.where(x > 0, x, 0.5 * x)
        Tensor([-1.,  3.])
        """
        is_zero = mask.apply("equal", mask.detach(), 0)
        if isinstance(chosen, Tensor):
            return mask.apply("where", is_zero, *chosen._operands(otherwise)[::-1])
        if not isinstance(otherwise, Tensor):  # The op needs one array, from which to take the dtype.
            otherwise = mask._as_floats().like(is_zero * 0) + otherwise
        return mask.apply("where", is_zero, *otherwise._operands(chosen))

    def clip(self, low: float = -math.inf, high: float = math.inf) -> "Tensor":
        """Each element, moved into the range from `low` to `high`."""
        if not low <= high:
            raise ArgumentError(f"there is no range from {low} to {high}")
        raised = self if low == -math.inf else Tensor.where(self < low, low, self)
        return raised if high == math.inf else Tensor.where(self > high, high, raised)

    def __len__(self) -> int:
        if not self.ndim:
            raise TypeError("a tensor of one number has no length")
        return self.shape[0]

    def __iter__(self) -> Iterator["Tensor"]:
        return map(self.__getitem__, range(len(self)))

    def __getitem__(self, key: Any) -> "Tensor":
        """The elements that NumPy would choose, as a new tensor."""
        return index(self, key)

    @property
    def T(self) -> "Tensor":
        return self if self.ndim < 2 else self.apply("transpose", self)

    def reshape(self, *sizes: int | Sequence[int]) -> "Tensor":
        """The same elements under another shape, as sizes or a tuple. One may be -1, for whatever fits."""
        shape: Any = tuple(sizes[0]) if len(sizes) == 1 and isinstance(sizes[0], tuple | list) else sizes
        if shape.count(-1) == 1:
            rest = math.prod(self.shape) // max(1, -math.prod(shape))
            shape = tuple(rest if size == -1 else size for size in shape)
        return self.apply("reshape", self, shape=shape)

    def as_matrix(self) -> "Tensor":
        """One row for each vector along the last axis."""
        if not self.ndim:
            raise ShapeError("this needs a vector or a batch of vectors, not one number")
        return self if self.ndim == 2 else self.reshape(math.prod(self.shape[:-1]), self.shape[-1])

    def rows(self, indices: TensorLike) -> "Tensor":
        """The rows at `indices`, none of which is negative. The gradient is row-sparse."""
        return self.apply("gather", self, self.like(indices, "int64"))

    def slice(self, axis: int, start: int, stop: int) -> "Tensor":
        """The elements from `start` up to `stop` along an axis."""
        return self.apply("slice", self, axis=self._axis(axis), start=start, stop=stop)

    @staticmethod
    def concatenate(tensors: Sequence["Tensor"], axis: int = -1) -> "Tensor":
        """Join tensors along an axis: side by side, by default."""
        if not len(tensors):
            raise ArgumentError("there are no tensors to join")
        return tensors[0].apply("concatenate", *map(tensors[0].like, tensors), axis=tensors[0]._axis(axis))

    @staticmethod
    def stack(tensors: Sequence["Tensor"], axis: int = 0) -> "Tensor":
        """Join tensors of one shape along a new axis."""
        shapes = (np.expand_dims(np.broadcast_to(0, tensor.shape), axis).shape for tensor in tensors)
        return Tensor.concatenate(list(map(Tensor.reshape, tensors, shapes)), axis)

    def _axis(self, axis: int | None) -> int | None:
        return axis + self.ndim if isinstance(axis, (int, np.integer)) and -self.ndim <= axis < 0 else axis

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return self.apply("sum", self, axis=self._axis(axis), keepdims=keepdims)

    def sum_of_squares(self) -> "Tensor":
        """Σ x² over all elements, as in an L2 penalty. It is faster than `(x * x).sum()`."""
        return self.apply("sum_of_squares", self)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return self.sum(axis, keepdims) / (math.prod(self.shape) if axis is None else self.shape[axis])

    def max(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        """The largest values. Ties share the gradient."""
        return self.apply("max", self, axis=self._axis(axis), keepdims=keepdims)

    def min(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return -(-self).max(axis, keepdims)

    def argmax(self, axis: int | None = None) -> "Tensor":
        """Where the first of the largest values stands, as int64. NaN counts as the largest, as in NumPy."""
        ops, values = self.backend, self.detach() if axis is not None else self.detach().reshape(-1)
        top, axis = values.max(axis or 0, keepdims=True), values._axis(axis or 0) or 0
        length = values.shape[axis]
        indices = Tensor.wrap(ops, ops.arange(length)).reshape(length, *[1] * (values.ndim - 1 - axis))
        return Tensor.where((values == top) + (values != values), indices, length).min(axis)

    def exp(self) -> "Tensor":
        return self.apply("exp", self._as_floats())

    def log(self) -> "Tensor":
        return self.apply("log", self._as_floats())

    def sqrt(self) -> "Tensor":
        return self.apply("sqrt", self._as_floats())

    def abs(self) -> "Tensor":
        """|x|, whose gradient at 0 is 0."""
        return self.relu() + (-self).relu()

    __abs__ = abs

    def activate(self, activation: Activation) -> "Tensor":
        """Apply `linear`, `sigmoid`, `tanh`, `hard-tanh` or `relu` to each element."""
        return self.apply("activate", self._as_floats(), activation=activation)

    def relu(self) -> "Tensor":
        return self.activate("relu")

    def sigmoid(self) -> "Tensor":
        return self.activate("sigmoid")

    def tanh(self) -> "Tensor":
        return self.activate("tanh")

    def softmax(self, axis: int = -1) -> "Tensor":
        """exp z / Σ exp z along the last axis, or along either axis of a matrix."""
        return self._along("softmax", axis, self.shape)

    def log_softmax(self, axis: int = -1) -> "Tensor":
        """z − log Σ exp z, along an axis as for `softmax`."""
        return self._along("log_softmax", axis, self.shape)

    def logsumexp(self, axis: int = -1) -> "Tensor":
        """log Σ exp z, over an axis as for `softmax`."""
        return self._along("logsumexp", axis, self.shape[:-1])

    def _along(self, op: str, axis: int, shape: Shape) -> "Tensor":
        if self.ndim == 2 and self._axis(axis) == 0:
            return self.apply(op, self.T._as_floats()).T
        if axis not in (-1, self.ndim - 1):
            raise ShapeError(
                f"{op} works along the last axis, and not along axis {axis} of shape {self.shape}"
            )
        result = self.apply(op, self.as_matrix()._as_floats())
        return result if self.ndim == 2 else result.reshape(shape)


def _holds_numbers(value: object) -> bool:
    return isinstance(value, Tensor | Real | np.ndarray | list | tuple)
