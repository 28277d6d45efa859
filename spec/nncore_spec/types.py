"""The values that ops take and return."""

from typing import Any, Literal, NamedTuple, TypeAlias

Array: TypeAlias = Any
"""A backend's own array. Callers read its `shape`, a tuple of ints, and otherwise only pass it to ops."""

Operand: TypeAlias = Array | float
"""An array, or a Python number that takes the dtype of the array beside it."""

Shape: TypeAlias = tuple[int, ...]
DType: TypeAlias = Literal["float32", "float64", "int64"]
Activation: TypeAlias = Literal["linear", "sigmoid", "tanh", "hard-tanh", "relu"]

Precision: TypeAlias = Literal["float32", "reduced"]
"""`reduced` lets a product of float32 matrices round its operands to bfloat16. Sums stay in float32."""


class Mask(NamedTuple):
    """Which elements dropout keeps: those whose `uniform` number is at least `rate`, compared in float32."""

    rate: float
    clock: Array
    """int64 (2,): the seed and the step."""
    stream: int
    first_row: int = 0
    """Where this array's rows start in the global batch."""


class RowGradient(NamedTuple):
    """The gradient of a table that is zero outside a few rows. Repeated rows add up."""

    rows: Array
    """int64 (entries,)"""
    values: Array
    """float (entries, ...)"""
    table_rows: int


Gradient: TypeAlias = Array | RowGradient


class Update(NamedTuple):
    """One parameter's part in an optimiser step."""

    parameter: Array
    gradient: Gradient
    state: tuple[Array, ...]
    """Arrays shaped like the parameter: (velocity,) for SGD, (mean, variance) for AdamW."""
    weight_decay: float = 0.0


class LayerGradients(NamedTuple):
    """The gradients of a layer's input, weight and bias."""

    x: Array | None
    weight: Array
    bias: Array


class ProjectionLoss(NamedTuple):
    """A scalar loss, and its gradients with respect to the hidden layer and the output layer."""

    loss: Array
    hidden: Array
    weight: Gradient
    bias: Gradient


class Bags(NamedTuple):
    """Bag b holds the entries from `offsets[b]` up to `offsets[b + 1]`. Each has an id and a weight."""

    ids: Array
    weights: Array
    offsets: Array


class TopK(NamedTuple):
    """The largest values of each row, and where they stand."""

    values: Array
    indices: Array
