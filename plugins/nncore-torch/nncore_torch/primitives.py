"""The primitives on torch tensors, which are always contiguous here."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

from nncore_spec import Backend, BackendUnavailableError, DType, IndexRangeError, Precision, Shape, random

Operand = Tensor | float
DTYPE_NAMES: dict[torch.dtype, DType] = {
    torch.float32: "float32",
    torch.float64: "float64",
    torch.int64: "int64",
}


def in_range(indices: Tensor, rows: int) -> Tensor:
    """The indices, checked here because torch wraps negative ones and a GPU aborts on large ones."""
    outside = indices[(indices < 0) | (indices >= rows)]
    if len(outside):
        raise IndexRangeError(f"index {outside[0].item()} is out of range for {rows} rows")
    return indices


class TorchPrimitives(Backend):
    """Everything that a backend must implement, on one torch device."""

    def __init__(self, device: str = "cpu") -> None:
        try:
            self.place = torch.device(device)
            torch.zeros(1, dtype=torch.float64, device=self.place).item()
        except (AssertionError, RuntimeError, TypeError) as error:
            cause = str(error).splitlines()[0]
            raise BackendUnavailableError(
                f"torch cannot use the device {device!r} ({cause}); set NNCORE_TORCH_DEVICE to another"
            ) from error
        self.device = f"torch device {self.place}"

    def synchronize(self) -> None:
        torch.get_device_module(self.place).synchronize(self.place)

    def set_threads(self, count: int) -> None:
        torch.set_num_threads(count)

    def from_numpy(self, array: NDArray[Any], copy: bool = True) -> Tensor:
        return torch.from_numpy(np.array(array, order="C")).to(self.place)

    def to_numpy(self, x: Tensor) -> NDArray[Any]:
        return x.to("cpu", copy=True).numpy()

    def dtype(self, x: Tensor) -> DType:
        return DTYPE_NAMES[x.dtype]

    def cast(self, x: Tensor, dtype: DType) -> Tensor:
        return x.to(getattr(torch, dtype), copy=True)

    def arange(self, count: int) -> Tensor:
        return torch.arange(count, device=self.place)

    def reshape(self, x: Tensor, shape: Shape) -> Tensor:
        return x.reshape(shape)

    def concatenate(self, arrays: Sequence[Tensor], axis: int) -> Tensor:
        return torch.cat(list(arrays), axis)

    def slice(self, x: Tensor, axis: int, start: int, stop: int) -> Tensor:
        return x.narrow(axis, start, stop - start).clone(memory_format=torch.contiguous_format)

    def assign(self, target: Tensor, source: Tensor) -> None:
        target.copy_(source)

    def add(self, a: Operand, b: Operand) -> Tensor:
        return torch.add(*_tensors(a, b))

    def subtract(self, a: Operand, b: Operand) -> Tensor:
        return torch.sub(*_tensors(a, b))

    def multiply(self, a: Operand, b: Operand) -> Tensor:
        return torch.mul(*_tensors(a, b))

    def divide(self, a: Operand, b: Operand) -> Tensor:
        return torch.div(*_tensors(a, b))

    def less(self, a: Operand, b: Operand) -> Tensor:
        return torch.lt(*_tensors(a, b)).long()

    def equal(self, a: Operand, b: Operand) -> Tensor:
        return torch.eq(*_tensors(a, b)).long()

    def where(self, condition: Tensor, a: Operand, b: Operand) -> Tensor:
        return torch.where(condition != 0, *_tensors(a, b))

    def exp(self, x: Tensor) -> Tensor:
        return x.exp()

    def log(self, x: Tensor) -> Tensor:
        return x.log()

    def sqrt(self, x: Tensor) -> Tensor:
        return x.sqrt()

    def tanh(self, x: Tensor) -> Tensor:
        return x.tanh()

    def sum(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return x.sum(axis, keepdims)

    def max(self, x: Tensor, axis: int | None = None, keepdims: bool = False) -> Tensor:
        return x.amax(() if axis is None else axis, keepdims)

    def cumsum(self, x: Tensor) -> Tensor:
        return x.cumsum(-1)

    def argsort(self, x: Tensor) -> Tensor:
        return x.argsort(dim=-1, stable=True)

    def matmul(
        self,
        a: Tensor,
        b: Tensor,
        transpose_a: bool = False,
        transpose_b: bool = False,
        precision: Precision = "float32",
    ) -> Tensor:
        return (a.T if transpose_a else a) @ (b.T if transpose_b else b)

    def gather(self, table: Tensor, indices: Tensor) -> Tensor:
        rows = table.index_select(0, in_range(indices, len(table)).ravel())
        return rows.reshape(indices.shape + table.shape[1:])

    def scatter_add(self, target: Tensor, indices: Tensor, values: Tensor) -> None:
        in_range(indices, len(target))
        # Each of the two adds repeated rows in a fixed order on only one kind of device.
        if self.place.type == "cpu":
            target.index_add_(0, indices, values)
        else:
            target.index_put_((indices,), values, accumulate=True)

    def uniform(self, shape: Shape, clock: Tensor, stream: int, offset: int = 0) -> Tensor:
        keys = random.keys(clock[0], clock[1], stream)
        integers: Tensor = random.uniform_integer(*keys, self.arange(math.prod(shape)) + offset)
        return integers.float().mul(2.0**-random.UNIFORM_BITS).reshape(shape)

    def shuffled_batch(self, count: int, size: int, clock: Tensor, stream: int) -> Tensor:
        batch: Tensor = random.shuffled(clock[0], stream, clock[1] * size + self.arange(size), count)
        return batch


def _tensors(a: Operand, b: Operand) -> tuple[Tensor, Tensor]:
    """Both operands as tensors. A number takes the dtype and device of the tensor beside it."""
    like = next(x for x in (a, b) if isinstance(x, Tensor))
    first, second = (x if isinstance(x, Tensor) else like.new_full((), x) for x in (a, b))
    return first, second
