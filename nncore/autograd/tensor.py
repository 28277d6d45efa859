"""The tensor: a backend's array that remembers how it was computed."""

import math
from collections.abc import Sequence
from numbers import Integral, Real
from typing import Any, TypeAlias, Union

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import engine
from nncore.autograd.rules import Call
from nncore.registry import get_backend
from nncore_spec import (
    Activation,
    ArgumentError,
    Array,
    Backend,
    DType,
    Gradient,
    ProjectionLoss,
    Shape,
    ShapeError,
)

TensorLike: TypeAlias = Union["Tensor", ArrayLike]


class Tensor:
    """An array on a backend. Tensors computed from one that `requires_grad` form a graph.

    Data becomes float32 unless `dtype` says otherwise. Indices and class labels need `dtype="int64"`;
    the functions that take them convert lists and NumPy arrays themselves.

    >>> w = Tensor([1, 3], requires_grad=True)
    >>> (w * w).sum().backward()
    >>> w.grad.tolist()
    [2.0, 6.0]
    """

    __slots__ = ("array", "backend", "call", "gradient", "inputs", "name", "requires_grad")
    __array_ufunc__ = None  # So that `numpy_array * tensor` comes to our operators.

    array: Array
    backend: Backend
    requires_grad: bool
    name: str | None
    gradient: Gradient | None
    """What `backward` has added up here, as the backend holds it. `grad` gives it as a NumPy array."""
    call: Call | None
    """The op call that made this tensor, if it is part of a graph."""
    inputs: tuple["Tensor | None", ...]
    """The tensor behind each argument of that call, and None for a number."""

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        *,
        dtype: DType = "float32",
        backend: str | Backend | None = None,
        name: str | None = None,
    ) -> None:
        values = np.asarray(data)
        if values.dtype.kind not in "biuf":
            raise ArgumentError(f"a tensor holds real numbers, not values of type {values.dtype}")
        if dtype == "int64" and requires_grad:
            raise ArgumentError("an int64 tensor cannot have a gradient")
        if dtype == "int64" and values.dtype.kind == "f" and not are_whole(values):
            raise ArgumentError("indices and class labels must be whole numbers")
        ops = get_backend(backend)
        self._start(ops, ops.from_numpy(values.astype(dtype, copy=False)), requires_grad)
        self.name = name

    def _start(self, backend: Backend, array: Array, requires_grad: bool) -> None:
        self.backend, self.array, self.requires_grad = backend, array, requires_grad
        self.name, self.gradient, self.call, self.inputs = None, None, None, ()

    @classmethod
    def wrap(cls, backend: Backend, array: Array, requires_grad: bool = False) -> "Tensor":
        """A tensor around an array that is on `backend` already."""
        tensor = cls.__new__(cls)
        tensor._start(backend, array, requires_grad)
        return tensor

    def apply(self, op: str, *operands: "Tensor | float", **options: Any) -> "Tensor":
        """Call a spec op of this tensor's backend on the operands, and note the call for `backward`."""
        inputs = tuple(operand if isinstance(operand, Tensor) else None for operand in operands)
        for source in inputs:
            if source is not None and source.backend is not self.backend:
                raise ArgumentError(
                    f"{op}: one tensor is on {self.backend.name} and another on {source.backend.name}"
                )
        arguments = tuple(operand.array if isinstance(operand, Tensor) else operand for operand in operands)
        method = getattr(self.backend, op)
        result = method(arguments, **options) if op == "concatenate" else method(*arguments, **options)
        needs = tuple(source is not None and source.requires_grad for source in inputs)
        array = result.loss if isinstance(result, ProjectionLoss) else result
        tensor = Tensor.wrap(self.backend, array, any(needs))
        if tensor.requires_grad:
            tensor.call, tensor.inputs = Call(op, arguments, options, result, needs), inputs
        return tensor

    def like(self, data: TensorLike, dtype: DType | None = None) -> "Tensor":
        """`data` as a tensor with this one's backend and dtype. Of tensors, only int64 ones are converted."""
        if not isinstance(data, Tensor):
            return Tensor(data, dtype=dtype or self.dtype, backend=self.backend)
        if dtype is None and data.dtype == "int64" != self.dtype:
            return data.apply("cast", data, dtype=self.dtype)
        return data

    def backward(self) -> None:
        """Add ∂self/∂t to the gradient of every source t that `requires_grad`. `self` is one number."""
        if math.prod(self.shape) != 1:
            raise ShapeError(
                f"backward starts from one number, not from shape {self.shape}; take a sum first"
            )
        if not self.requires_grad:
            raise ArgumentError("backward needs a result that depends on a tensor with requires_grad=True")
        for tensor, gradient in engine.backpropagate(self):
            if tensor.call is None:
                tensor.gradient = engine.add_gradients(self.backend, tensor.gradient, gradient)

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def dtype(self) -> DType:
        return self.backend.dtype(self.array)

    @property
    def grad(self) -> NDArray[Any] | None:
        """The gradient that `backward` has added up, or None before it has run."""
        if self.gradient is None:
            return None
        return self.backend.to_numpy(engine.as_array(self.backend, self.gradient))

    def numpy(self) -> NDArray[Any]:
        """A copy of the values."""
        return self.backend.to_numpy(self.array)

    def item(self) -> float:
        """The value of a tensor that holds one number."""
        return float(self.numpy().item())

    def detach(self) -> "Tensor":
        """The same values, outside any graph."""
        return Tensor.wrap(self.backend, self.array)

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.numpy())

    def __repr__(self) -> str:
        return f"Tensor({np.array2string(self.numpy(), separator=', ', prefix='Tensor(')})"

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the values alone. They arrive on the backend that is in force there."""
        return _unpickle, (self.numpy(), self.requires_grad, self.dtype, self.name)

    def _operand(self, other: TensorLike) -> "Tensor | float":
        if isinstance(other, Real):
            return int(other) if isinstance(other, Integral) else float(other)
        return self.like(other)

    def __add__(self, other: TensorLike) -> "Tensor":
        return self.apply("add", self, self._operand(other))

    def __radd__(self, other: TensorLike) -> "Tensor":
        return self.apply("add", self._operand(other), self)

    def __sub__(self, other: TensorLike) -> "Tensor":
        return self.apply("subtract", self, self._operand(other))

    def __rsub__(self, other: TensorLike) -> "Tensor":
        return self.apply("subtract", self._operand(other), self)

    def __mul__(self, other: TensorLike) -> "Tensor":
        return self.apply("multiply", self, self._operand(other))

    def __rmul__(self, other: TensorLike) -> "Tensor":
        return self.apply("multiply", self._operand(other), self)

    def __truediv__(self, other: TensorLike) -> "Tensor":
        return self.apply("divide", self, self._operand(other))

    def __rtruediv__(self, other: TensorLike) -> "Tensor":
        return self.apply("divide", self._operand(other), self)

    def __neg__(self) -> "Tensor":
        return self * -1

    def __pow__(self, exponent: int) -> "Tensor":
        """A whole power, by repeated multiplication."""
        if not isinstance(exponent, Integral) or exponent < 1:
            raise ArgumentError(
                f"a power must be a whole number from 1 up, not {exponent!r}; use exp and log"
            )
        if exponent == 1:
            return self
        half = self ** (exponent // 2)
        return half * half * self if exponent % 2 else half * half

    def __matmul__(self, other: TensorLike) -> "Tensor":
        """The matrix product. A vector on the left is a row, and on the right a column."""
        left, right = self, self.like(other)
        if len(left.shape) == len(right.shape) == 2:
            return self.apply("matmul", left, right)
        if not {len(left.shape), len(right.shape)} <= {1, 2}:
            raise ShapeError(f"@ takes vectors and matrices, not shapes {left.shape} and {right.shape}")
        shape = left.shape[:-1] + right.shape[1:]
        left = left.reshape(1, -1) if len(left.shape) == 1 else left
        right = right.reshape(-1, 1) if len(right.shape) == 1 else right
        return (left @ right).reshape(*shape)

    def __rmatmul__(self, other: ArrayLike) -> "Tensor":
        return self.like(other) @ self

    @property
    def T(self) -> "Tensor":
        return self.apply("transpose", self)

    def reshape(self, *shape: int) -> "Tensor":
        """The same elements under another shape. One size may be -1, for whatever fits."""
        if shape.count(-1) == 1:
            rest = math.prod(self.shape) // max(1, -math.prod(shape))
            shape = tuple(rest if size == -1 else size for size in shape)
        return self.apply("reshape", self, shape=shape)

    def rows(self, indices: TensorLike) -> "Tensor":
        """The rows at `indices`. The gradient is row-sparse."""
        return self.apply("gather", self, self.like(indices, "int64"))

    def slice(self, axis: int, start: int, stop: int) -> "Tensor":
        """The elements from `start` up to `stop` along an axis."""
        return self.apply("slice", self, axis=self._axis(axis), start=start, stop=stop)

    @staticmethod
    def concatenate(tensors: Sequence["Tensor"], axis: int = -1) -> "Tensor":
        """Join tensors along an axis: side by side, by default."""
        if not tensors:
            raise ArgumentError("there are no tensors to join")
        return tensors[0].apply("concatenate", *tensors, axis=tensors[0]._axis(axis))

    def _axis(self, axis: int | None) -> int | None:
        return axis + len(self.shape) if axis is not None and axis < 0 else axis

    def sum(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return self.apply("sum", self, axis=self._axis(axis), keepdims=keepdims)

    def mean(self, axis: int | None = None, keepdims: bool = False) -> "Tensor":
        return self.sum(axis, keepdims) / (math.prod(self.shape) if axis is None else self.shape[axis])

    def exp(self) -> "Tensor":
        return self.apply("exp", self)

    def log(self) -> "Tensor":
        return self.apply("log", self)

    def sqrt(self) -> "Tensor":
        return self.apply("sqrt", self)

    def activate(self, activation: Activation) -> "Tensor":
        """Apply `linear`, `sigmoid`, `tanh`, `hard-tanh` or `relu` to each element."""
        return self.apply("activate", self, activation=activation)

    def softmax(self) -> "Tensor":
        """exp z / Σ exp z along the last axis."""
        return self._along_last_axis("softmax", self.shape)

    def log_softmax(self) -> "Tensor":
        """z − log Σ exp z along the last axis."""
        return self._along_last_axis("log_softmax", self.shape)

    def logsumexp(self) -> "Tensor":
        """log Σ exp z over the last axis."""
        return self._along_last_axis("logsumexp", self.shape[:-1])

    def _along_last_axis(self, op: str, shape: Shape) -> "Tensor":
        if len(self.shape) in (0, 2):
            return self.apply(op, self)
        return self.apply(op, self.reshape(-1, self.shape[-1])).reshape(*shape)


def are_whole(values: NDArray[Any]) -> bool:
    """Whether int64 holds these floats exactly."""
    return bool(((values == np.trunc(values)) & (np.abs(values) < 2.0**63)).all())


def _unpickle(values: NDArray[Any], requires_grad: bool, dtype: DType, name: str | None) -> Tensor:
    return Tensor(values, requires_grad, dtype=dtype, name=name)
