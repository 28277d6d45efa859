"""Compares a backend's array with what it should hold."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.conformance.check import Mismatch, require
from nncore_spec import Array
from nncore_spec.error_model import Estimate
from nncore_spec.primitives import Primitives
from nncore_spec.tolerances import MARGIN


def download(backend: Primitives, name: str, array: Array) -> NDArray[Any]:
    """Copy the array to the host, and check that the backend reports its dtype and shape correctly."""
    found = backend.to_numpy(array)
    require(isinstance(found, np.ndarray), f"to_numpy of {name} gave a {type(found).__name__}")
    dtype = backend.dtype(array)
    if not isinstance(dtype, str) or not isinstance(array.shape, tuple):
        raise Mismatch(f"{name} has dtype {dtype!r} and shape {array.shape!r}, not a name and a tuple")
    claimed, actual = (np.dtype(dtype), array.shape), (found.dtype, found.shape)
    if claimed != actual:
        raise Mismatch(f"{name} claims to be {claimed}, but to_numpy gives {actual}")
    return found


def compare(name: str, found: NDArray[Any], expected: Estimate) -> None:
    """Raise unless each element is within its tolerance. NaN matches NaN and nothing else."""
    require(found.shape == expected.shape, f"{name} has shape {found.shape}, not {expected.shape}")
    if found.dtype != expected.dtype:
        raise Mismatch(f"{name} is {found.dtype}, not {expected.dtype}")
    right = found == expected.value
    if expected.dtype != "int64" and not right.all():
        with np.errstate(all="ignore"):
            right |= np.abs(found - expected.value) <= MARGIN * expected.spread
        right |= np.isnan(found) & np.isnan(expected.value)
    if not right.all():
        wrong = np.argwhere(~right)
        first = tuple(wrong[0])
        place = f"{name}{wrong[0].tolist()}" if first else name
        wanted = f"{expected.value[first]} ± {MARGIN * expected.spread[first]:.2g}"
        message = f"{place} is {found[first]}, not {wanted}"
        if len(wrong) > 1:
            message += f"; {len(wrong)} of {found.size} are wrong, up to {wrong[-1].tolist()}"
        raise Mismatch(message)


def identical(a: NDArray[Any], b: NDArray[Any]) -> bool:
    return a.shape == b.shape and (a.tobytes() == b.tobytes() or np.array_equal(a, b, equal_nan=True))
