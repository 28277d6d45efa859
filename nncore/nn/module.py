"""Modules, and the parameters that they hold."""

import math
from collections.abc import Callable, Iterator, Mapping
from contextlib import contextmanager
from contextvars import ContextVar
from numbers import Integral
from typing import Any, NamedTuple, NoReturn, Self, TypeAlias

import numpy as np
from numpy.typing import ArrayLike, NDArray

from nncore.autograd import Tensor
from nncore.errors import ModelFileError
from nncore.io import model_file
from nncore.io.atomic import PathLike
from nncore.io.model_file import Contents
from nncore.registry import get_backend
from nncore_spec import ArgumentError, DType, Shape, ShapeError

Seed: TypeAlias = int | np.random.Generator | None
"""Where initial weights come from. Give the layers of one net the same generator."""

KIND = "weights"

_allocating: ContextVar[bool] = ContextVar("allocating", default=True)


class Unallocated(NamedTuple):
    """Stands in for the array of a parameter made under `shapes_only`."""

    shape: Shape
    future_dtype: DType

    def __getattr__(self, name: str) -> NoReturn:
        if name.startswith("_"):
            raise AttributeError(name)
        raise ArgumentError("a net made under shapes_only has no values until its weights are loaded")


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
        return Tensor.wrap(get_backend(), Unallocated(shape, dtype), requires_grad=True)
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
    """A part of a net. Its weights are its tensor attributes, and those of the modules that it holds.

    A subclass says what it computes in `forward`, which a call of the module runs.
    """

    def __call__(self, *inputs: Any, **options: Any) -> Tensor:
        return self.forward(*inputs, **options)

    def forward(self, *inputs: Any, **options: Any) -> Tensor:
        raise ArgumentError(f"{type(self).__name__} has no `forward` method to say what it computes")

    def __repr__(self) -> str:
        weights = (f"\n  {name} {tensor.shape}" for name, tensor in self.named_weights().items())
        return f"{type(self).__name__} with {self.parameter_count():,} parameters{''.join(weights)}"

    def named_weights(self) -> dict[str, Tensor]:
        """Every weight by its dotted path. A shared one appears once."""
        names: dict[Tensor, str] = {}
        for name, tensor in _tensors(self):
            if tensor.call is None:  # A net may keep a result in a graph, to look at.
                names.setdefault(tensor, name)
        return {name: tensor for tensor, name in names.items()}

    def modules(self) -> list["Module"]:
        """This module and all that it holds, at any depth, each once."""
        return [member for _, member in _members(self, "", set()) if isinstance(member, Module)]

    def parameters(self) -> list[Tensor]:
        """The weights that training changes."""
        return [tensor for tensor in self.named_weights().values() if tensor.requires_grad]

    def parameter_count(self) -> int:
        """How many numbers the weights hold."""
        return sum(math.prod(tensor.shape) for tensor in self.named_weights().values())

    def weights(self) -> dict[str, NDArray[Any]]:
        """A copy of every weight."""
        return {name: tensor.numpy() for name, tensor in self.named_weights().items()}

    def load_weights(self, weights: Mapping[str, ArrayLike]) -> None:
        """Take the values that `weights()` gave. Nothing changes unless all names and shapes fit."""
        own, results = self.named_weights(), self._results()
        for name in own.keys() & results:
            if name not in weights or np.shape(weights[name]) != own[name].shape:
                del own[name]
        if mismatched := (own.keys() ^ weights.keys()) - results:
            raise ArgumentError(f"these weights are missing or unexpected: {', '.join(sorted(mismatched))}")
        arrays = {name: np.asarray(weights[name]) for name in own}
        for name, tensor in own.items():
            if arrays[name].shape != tensor.shape:
                raise ShapeError(f"{name} has shape {arrays[name].shape}, but must have {tensor.shape}")
        for name, tensor in own.items():
            ops = tensor.backend
            if isinstance(tensor.array, Unallocated):
                tensor.array = ops.from_numpy(arrays[name].astype(tensor.array.future_dtype, copy=False))
            else:
                values = ops.from_numpy(arrays[name].astype(tensor.dtype, copy=False), copy=False)
                tensor.assign(Tensor.wrap(ops, values))

    def save(self, path: PathLike) -> None:
        """Write the weights to a model file. The net's code is not stored."""
        model_file.write(Contents(KIND, {"results": sorted(self._results())}, self.weights()), path)

    def load(self, path: PathLike) -> Self:
        """Take the weights that a net of the same build has saved, and return this net."""
        contents = model_file.read(path)
        if contents.kind != KIND:
            raise ModelFileError(f"{path} holds a {contents.kind}, not the weights of a net")
        unused = set(contents.header.get("results", ())) - self.named_weights().keys()
        try:
            self.load_weights({name: array for name, array in contents.arrays.items() if name not in unused})
        except ArgumentError as error:
            raise ModelFileError(f"{path} holds the weights of a different net: {error}") from error
        return self

    def _results(self) -> set[str]:
        """The paths of the tensors that were computed from others, and are not trained.

        One may be state, such as a running mean, or an activation left by the last call. So it is saved if
        it is outside a graph, and loading accepts its absence from the file or from the net.
        """
        held = _tensors(self)
        return {name for name, t in held if t.is_result and (t.call is not None or not t.requires_grad)}

    def zero_grad(self) -> None:
        """Forget the gradients. An optimiser's `step` does so too."""
        for tensor in self.named_weights().values():
            tensor.gradient = None


def _tensors(module: Module) -> Iterator[tuple[str, Tensor]]:
    """The tensors that `module` holds, each with its dotted path."""
    return ((path, member) for path, member in _members(module, "", set()) if isinstance(member, Tensor))


def _members(value: object, path: str, seen: set[int]) -> Iterator[tuple[str, object]]:
    """`value` and the tensors, modules and collections inside it, each with its dotted path."""
    if isinstance(value, Tensor):
        yield path.removeprefix("."), value
    elif isinstance(value, Module | dict | list | tuple) and id(value) not in seen:
        seen.add(id(value))
        yield path.removeprefix("."), value
        members = vars(value) if isinstance(value, Module) else value
        for name, member in members.items() if isinstance(members, dict) else enumerate(members):
            yield from _members(member, f"{path}.{name}", seen)
