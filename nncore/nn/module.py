"""Modules, and the parameters that they hold."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.registry import get_backend
from nncore_spec import ArgumentError, DType, Shape, ShapeError

Seed: TypeAlias = int | np.random.Generator | None
"""Where initial weights come from. Give the layers of one net the same generator."""

_allocating: ContextVar[bool] = ContextVar("allocating", default=True)


class Unallocated(NamedTuple):
    """Stands in for the array of a parameter made under `shapes_only`."""

    shape: Shape


@contextmanager
def shapes_only() -> Iterator[None]:
    """Make modules whose parameters have no values yet: to count them, or to `load_weights` into them.

    >>> from nncore import nn
    >>> with nn.shapes_only():
    ...     nn.Dense(1_000_000, 1_000_000).parameter_count()
    1000001000000
    """
    token = _allocating.set(False)
    try:
        yield
    finally:
        _allocating.reset(token)


def parameter(shape: Shape, values: Callable[[Shape], NDArray[Any]], dtype: DType = "float32") -> Tensor:
    """A trainable tensor that starts as `values(shape)`."""
    if not all(isinstance(size, Integral) and size >= 1 for size in shape):
        raise ShapeError(f"a layer's sizes must be whole numbers from 1 up, not {shape}")
    if not _allocating.get():
        return Tensor.wrap(get_backend(), Unallocated(shape), requires_grad=True)
    return Tensor(values(shape), requires_grad=True, dtype=dtype)


def uniform(deviation: float, seed: Seed) -> Callable[[Shape], NDArray[Any]]:
    """Initial values, uniform around 0 with the given standard deviation."""

    def draw(shape: Shape) -> NDArray[Any]:
        values = np.random.default_rng(seed).random(shape, np.float32)
        values -= 0.5
        values *= deviation * math.sqrt(12)
        return values

    return draw


class Module:
    """A part of a net. Its weights are its tensor attributes, and those of the modules that it holds."""

    def named_weights(self) -> dict[str, Tensor]:
        """Every weight by its dotted path. A shared one appears once."""
        names: dict[Tensor, str] = {}
        for name, tensor in _tensors(self, ""):
            names.setdefault(tensor, name)
        return {name: tensor for tensor, name in names.items()}

    def parameters(self) -> list[Tensor]:
        """The weights that training changes."""
        return [tensor for tensor in self.named_weights().values() if tensor.requires_grad]

    def parameter_count(self) -> int:
        """How many numbers the weights hold."""
        return sum(math.prod(tensor.shape) for tensor in self.named_weights().values())

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of every weight."""
        return {name: tensor.numpy() for name, tensor in self.named_weights().items()}

    def load_weights(self, weights: Mapping[str, NDArray[Any]]) -> None:
        """Take the values that `weights()` gave. Nothing changes unless all names and shapes fit."""
        own = self.named_weights()
        if odd := own.keys() ^ weights.keys():
            raise ArgumentError(f"these weights are missing or unexpected: {', '.join(sorted(odd))}")
        for name, tensor in own.items():
            if weights[name].shape != tensor.shape:
                raise ShapeError(f"{name} has shape {weights[name].shape}, but must have {tensor.shape}")
        for name, tensor in own.items():
            if isinstance(tensor.array, Unallocated):
                tensor.array = tensor.backend.from_numpy(weights[name])
            else:
                tensor.backend.assign(tensor.array, tensor.like(weights[name]).array)


def _tensors(value: object, path: str) -> Iterator[tuple[str, Tensor]]:
    if isinstance(value, Tensor):
        yield path.removeprefix("."), value
    elif isinstance(value, Module | dict):
        for name, member in (value if isinstance(value, dict) else vars(value)).items():
            yield from _tensors(member, f"{path}.{name}")
    elif isinstance(value, list | tuple):
        for index, member in enumerate(value):
            yield from _tensors(member, f"{path}.{index}")
