"""How a model file holds a classifier's weights: the features' table in `bits`, and large matrices in 8."""

from collections.abc import Mapping
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.classify.settings import TABLE
from nncore.io.float16 import narrowed, widened
from nncore.io.quantised import Quantised

Weights: TypeAlias = dict[str, NDArray[Any]]

SCALES = "{}.scales"
SMALLEST_QUANTISED = 10_000
"""A matrix with fewer numbers stays in float32, and so does every one in a model without a table."""


def stored(weights: Mapping[str, NDArray[np.float32]], bits: int) -> Weights:
    """The arrays to write. With 16 `bits`, the table is float16 and nothing is quantised."""
    arrays: Weights = dict(weights)
    if TABLE not in weights:
        return arrays
    if bits == 16:
        return arrays | {TABLE: narrowed(weights[TABLE])}
    for name, matrix in weights.items():
        if name == TABLE or (matrix.ndim == 2 and matrix.size >= SMALLEST_QUANTISED):
            arrays[name], arrays[SCALES.format(name)] = Quantised.of(matrix, bits if name == TABLE else 8)
    return arrays


def restored(arrays: Mapping[str, NDArray[Any]], table_width: int) -> Weights:
    """The float32 weights that `stored` arrays stand for."""
    weights, scale_names = {}, set(map(SCALES.format, arrays))
    for name, array in arrays.items():
        if (scales := arrays.get(SCALES.format(name))) is not None:
            width = table_width if name == TABLE else array.shape[-1]
            weights[name] = Quantised(array, scales).restored(width)
        elif name not in scale_names:
            if array.dtype != (np.float16 if name == TABLE else np.float32):
                raise ValueError("a weight has the wrong dtype")
            weights[name] = widened(array) if name == TABLE else array
    return weights
