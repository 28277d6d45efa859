"""The base class of `Tensor`: its values, and its place in a graph. `Tensor` adds maths and gradients."""

import math
from typing import Any, Self, TypeVar, get_args

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd.modes import active_trace, builds_graph, note_transfer, timestamps, tracing
from nncore.autograd.rules import OpCall
from nncore.registry import get_backend
from nncore_spec import ArgumentError, Array, Backend, DType, Gradient, ProjectionLoss, Shape, ShapeError

DTYPES = get_args(DType)
AnyTensor = TypeVar("AnyTensor", bound="GraphNode")


class GraphNode:
    """A backend's array, the op call that made it, and its gradient."""

    __slots__ = (
        "array",
        "backend",
        "call",
        "changed_at",
        "created_at",
        "gradient",
        "inputs",
        "is_result",
        "is_weight",
        "name",
        "requires_grad",
        "warning",
    )

    array: Array
    backend: Backend
    requires_grad: bool
    name: str | None
    gradient: Gradient | None
    """What `backward` has added up here, as the backend holds it. `grad` gives it as a NumPy array."""
    call: OpCall | None
    """The op call that made this tensor, if it is part of a graph."""
    inputs: tuple[Self | None, ...]
    """The tensor behind each argument of that call, and None for a number."""
    is_weight: bool
    """Whether it was created with `requires_grad`, even if it has been frozen since."""
    is_result: bool
    """Whether it was computed from other tensors, in a graph or not."""
    created_at: int
    """The timestamp of its creation."""
    changed_at: list[int]
    """One timestamp: the last overwrite of the values. It is a list so that views of them can share it."""
    warning: str | None
    """A warning for `backward` to give if it passes through this tensor."""

    def __init__(
        self,
        data: ArrayLike,
        requires_grad: bool = False,
        *,
        dtype: DType = "float32",
        backend: str | Backend | None = None,
        name: str | None = None,
    ) -> None:
        if dtype not in DTYPES:
            raise ArgumentError(f"the dtype must be one of {DTYPES}, not {dtype!r}")
        values = _from_nested(data) if isinstance(data, (list, tuple)) else np.asarray(data)
        if values.dtype.kind not in "biuf":
            raise ArgumentError(f"a tensor holds real numbers, not values of type {values.dtype}")
        if dtype == "int64" and requires_grad:
            raise ArgumentError("an int64 tensor cannot have a gradient")
        if dtype == "int64" and values.dtype.kind == "f" and not are_whole(values):
            raise ArgumentError("indices and class labels must be whole numbers")
        note_transfer()
        ops = get_backend(backend)
        self._start(ops, ops.from_numpy(values.astype(dtype, copy=False)), requires_grad)
        self.name = name

    def _start(self, backend: Backend, array: Array, requires_grad: bool) -> None:
        self.backend, self.array, self.inputs = backend, array, ()
        self.requires_grad = self.is_weight = requires_grad
        self.name = self.gradient = self.call = self.warning = None
        self.is_result, self.created_at, self.changed_at = False, next(timestamps), [0]

    @classmethod
    def wrap(cls, backend: Backend, array: Array, requires_grad: bool = False) -> Self:
        """A tensor around an array that is on `backend` already."""
        tensor = cls.__new__(cls)
        tensor._start(backend, array, requires_grad)
        return tensor

    def apply(self, op: str, *operands: Self | float, **options: Any) -> Self:
        """Call a spec op of this tensor's backend on the operands, and note the call for `backward`."""
        backend, is_tracked = self.backend, False
        arguments: list[Any] = []
        inputs: list[Self | None] = []
        for operand in operands:
            if not isinstance(operand, GraphNode):
                arguments.append(operand)
                inputs.append(None)
            elif operand.backend is backend:
                arguments.append(operand.array)
                inputs.append(operand)
                is_tracked = is_tracked or operand.requires_grad
            else:
                raise ArgumentError(
                    f"{op}: one tensor is on {backend.name} and another on {operand.backend.name}"
                )
        if (trace := active_trace.get()) is not None:
            trace.add(op, inputs, {**dict(enumerate(operands)), **options})
        method = getattr(backend, op)
        result = method(arguments, **options) if op == "concatenate" else method(*arguments, **options)
        tensor = object.__new__(type(self))
        tensor._start(backend, result.loss if type(result) is ProjectionLoss else result, False)
        tensor.is_result = True
        if op == "reshape" and inputs[0] is not None:
            tensor.changed_at = inputs[0].changed_at
        if is_tracked and builds_graph.get():
            needs = [source is not None and source.requires_grad for source in inputs]
            tensor.call = OpCall(op, arguments, options, result, needs)
            tensor.inputs, tensor.requires_grad = tuple(inputs), True
        return tensor

    def like(self, data: Self | ArrayLike, dtype: DType | None = None) -> Self:
        """`data` as a tensor with this one's backend and dtype. Of tensors, only int64 ones are converted."""
        if not isinstance(data, type(self)):
            return type(self)(data, dtype=dtype or self.dtype, backend=self.backend)
        if dtype is None and data.dtype == "int64" != self.dtype:
            return data.apply("cast", data, dtype=self.dtype)
        return data

    def detach(self) -> Self:
        """The same values, outside any graph. They are not copied."""
        if (trace := active_trace.get()) is not None:
            trace.add("detach", [self], {})
        tensor = self.wrap(self.backend, self.array)
        tensor.is_result, tensor.changed_at = True, self.changed_at
        return tensor

    def assign(self, values: Self | ArrayLike) -> None:
        """Overwrite the values in place, with others of the same shape. No gradient passes through this."""
        if self.call is not None:
            raise ArgumentError("a result in a graph cannot be overwritten, but a weight or an input can")
        source = self._matching(values)
        if (trace := active_trace.get()) is not None:
            trace.add("assign", [self, source], {})
            trace.overwritten.append((self.backend, self.array, self.backend.to_numpy(self.array)))
        self.backend.assign(self.array, source.array)
        self.mark_changed()

    def mark_changed(self) -> None:
        """Note an overwrite, so that `backward` refuses any graph that was built on the old values."""
        self.changed_at[0] = next(timestamps)

    def _matching(self, values: Self | ArrayLike) -> Self:
        """`values` as a tensor, which must have this one's backend and shape."""
        tensor = self.like(values)
        if tensor.backend is not self.backend:
            raise ArgumentError(f"one tensor is on {self.backend.name} and another on {tensor.backend.name}")
        if tensor.shape != self.shape:
            raise ShapeError(f"values of shape {tensor.shape} do not fit a tensor of shape {self.shape}")
        return tensor

    @property
    def shape(self) -> Shape:
        return tuple(self.array.shape)

    @property
    def ndim(self) -> int:
        return len(self.array.shape)

    @property
    def dtype(self) -> DType:
        return self.backend.dtype(self.array)

    def numpy(self) -> NDArray[Any]:
        """A copy of the values."""
        note_transfer()
        return self.backend.to_numpy(self.array)

    def tolist(self) -> Any:
        """The values as nested lists."""
        return self.numpy().tolist()

    def item(self) -> float:
        """The value of a tensor that holds one number: an int if it is int64, and otherwise a float."""
        if math.prod(self.shape) != 1:
            raise ShapeError(f"a tensor of shape {self.shape} is not one number")
        value: float = self.numpy().item()
        return value

    def __array__(self, dtype: Any = None, copy: bool | None = None) -> NDArray[Any]:
        if copy is False:
            raise ValueError("a tensor's values reach NumPy only as a copy")
        return np.asarray(self.numpy(), dtype)

    def __bool__(self) -> bool:
        return bool(self.item())

    def __float__(self) -> float:
        return float(self.item())

    def __int__(self) -> int:
        return int(self.item())

    def __format__(self, specification: str) -> str:
        return format(self.item(), specification) if specification else str(self)

    def __repr__(self) -> str:
        return f"Tensor({np.array2string(self.numpy(), separator=', ', prefix='Tensor(')})"

    def __deepcopy__(self, memo: dict[int, Any]) -> Self:
        return _rebuilt(type(self), self.numpy(), self._attributes(), self.backend)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle the values alone. They arrive on the backend that is in force there."""
        return _rebuilt, (type(self), self.numpy(), self._attributes())

    def _attributes(self) -> tuple[bool, bool, bool, str | None]:
        """What a copy takes over. A copied result has no graph, so it must not require a gradient."""
        return self.requires_grad and self.call is None, self.is_weight, self.is_result, self.name


def _from_nested(numbers: Any) -> NDArray[Any]:
    with tracing() as trace:
        values = np.asarray(numbers)
    if trace.touches_host:
        raise ArgumentError("tensors in a list would lose their gradients; join them with Tensor.stack")
    return values


def are_whole(values: NDArray[Any]) -> bool:
    """Whether int64 holds these floats exactly."""
    return bool(((values == np.trunc(values)) & (np.abs(values) < 2.0**63)).all())


def _rebuilt(
    kind: type[AnyTensor], values: Any, attributes: Any, backend: Backend | None = None
) -> AnyTensor:
    tensor = kind(values, dtype=values.dtype.name, backend=backend)
    tensor.requires_grad, tensor.is_weight, tensor.is_result, tensor.name = attributes
    return tensor
