"""The op specification that nncore's models call and its backends implement."""

from nncore_spec.backend import Backend
from nncore_spec.errors import (
    ArgumentError,
    BackendAbsentError,
    BackendUnavailableError,
    DeviceMemoryError,
    DTypeError,
    IndexRangeError,
    NncoreError,
    ShapeError,
)
from nncore_spec.plugin import SPEC_VERSION, BackendInfo, hookimpl
from nncore_spec.types import (
    Activation,
    Array,
    Bags,
    DType,
    Gradient,
    LayerGradients,
    Mask,
    Operand,
    Precision,
    ProjectionLoss,
    RowGradient,
    Shape,
    TopK,
    Update,
)

__all__ = [
    "SPEC_VERSION",
    "Activation",
    "ArgumentError",
    "Array",
    "Backend",
    "BackendAbsentError",
    "BackendInfo",
    "BackendUnavailableError",
    "Bags",
    "DType",
    "DTypeError",
    "DeviceMemoryError",
    "Gradient",
    "IndexRangeError",
    "LayerGradients",
    "Mask",
    "NncoreError",
    "Operand",
    "Precision",
    "ProjectionLoss",
    "RowGradient",
    "Shape",
    "ShapeError",
    "TopK",
    "Update",
    "hookimpl",
]
