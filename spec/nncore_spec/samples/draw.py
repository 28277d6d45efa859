"""Seeded arguments for the samples of an op."""

import math
import zlib
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nncore_spec.types import Mask, Precision, Shape

Arguments = dict[str, Any]
"""The arguments of one call by name, with NumPy arrays in place of a backend's."""

Variant = Literal["float32", "reduced", "float64", "int64"]
"""A dtype, or `reduced` for float32 with reduced matrix products."""

Values = Literal["normal", "ties", "halves", "wide", "huge", "low", "masked", "nan", "infinite", "special"]
"""What fills an array.

normal: a bell curve.
ties: multiples of ½ from −2 to 2, with both zeros.
halves: the same without the zeros, so that every term shows in a sum.
wide: sizes from 10⁻⁹ to 10³.
huge: near ±10⁴.
low: near −10⁴.
masked: some −∞, and all of the first third of a row.
nan: a few NaN.
infinite: a few infinities, with no NaN to hide them.
special: many NaN, infinities and zeros.

Under the last three a lone element stays a number, or its case would compare nothing but NaN.
"""

Rows = Literal["random", "same", "skewed", "runs", "distinct"]
"""How indices fall: anywhere, all on the last row, as words do, in long runs, or each at most once."""


class Draw:
    """Makes NumPy arrays of one variant. The same name and round always give the same arrays."""

    def __init__(self, variant: Variant, name: str, round_: int = 0) -> None:
        seed = zlib.crc32(name.encode())
        self.random = np.random.default_rng([seed, round_])
        self.dtype = "float32" if variant == "reduced" else variant
        # Half of the float64 cases ask for reduced precision, which must not touch them.
        reduced = variant == "reduced" or (variant == "float64" and seed % 2 == 1)
        self.precision: Precision = "reduced" if reduced else "float32"

    def array(self, shape: Shape, values: Values = "normal", scale: float = 1.0) -> NDArray[Any]:
        """An array of the variant's dtype."""
        size, random = math.prod(shape), self.random
        if self.dtype == "int64":
            # Huge integers are beyond int32, and beyond what float64 holds exactly.
            limit = {"ties": 2, "huge": 2**54}.get(values, 1000)
            return random.integers(-limit, limit, size, endpoint=True).reshape(shape)
        x = random.normal(0, scale, size)
        match values:
            case "ties":
                x = np.copysign(random.integers(0, 5, size) / 2, x)
            case "halves":
                x = np.copysign(random.integers(1, 5, size) / 2, x)
            case "wide":
                x = np.copysign(10 ** random.uniform(-9, 3, size), x)
            case "huge":
                x += random.choice([-1e4, 1e4], size)
            case "low":
                x -= 1e4
            case "masked" if size:
                x[random.random(size) < 0.2] = -math.inf
                x.reshape(shape)[..., : shape[-1] // 3] = -math.inf
            case "nan" if size > 1:
                x[random.integers(0, size, 1 + size // 4000)] = math.nan
            case "infinite" if size > 1:
                x[random.integers(0, size, 2 + size // 4000)] *= math.inf
            case "special":
                chosen = random.permutation(size)[: size // 2]
                x[chosen] = np.resize(
                    [math.nan, math.inf, -math.inf, 0.0, -0.0, math.inf, -math.inf], len(chosen)
                )
        return x.astype(self.dtype, copy=False).reshape(shape)

    def between(self, shape: Shape, low: float, high: float) -> NDArray[Any]:
        """Floats spread evenly over [low, high)."""
        return self.random.uniform(low, high, shape).astype(self.dtype)

    def indices(self, shape: Shape, limit: int, rows: Rows = "random") -> NDArray[np.int64]:
        """Indices below `limit`. Random ones include the first and the last where there is room."""
        size, random = math.prod(shape), self.random
        found = random.integers(0, max(limit, 1), size)
        match rows:
            case "random":
                ends = random.permutation(size)[:2]
                found[ends] = [limit - 1, 0][: len(ends)]
            case "same":
                found[:] = limit - 1
            case "skewed":
                found = (limit ** random.random(size)).astype(np.int64) - 1
            case "runs":
                found = found[np.cumsum(random.random(size) < 4 / max(size, 4)) % max(size, 1)]
            case "distinct":
                found = np.resize(random.permutation(limit), size)
        return found.reshape(shape)

    def clock(self, step: int | None = None) -> NDArray[np.int64]:
        """A seed, which may be negative or beyond 32 bits, and a step."""
        seed = self.random.integers(-(2**33), 2**40)
        return np.array([seed, self.random.integers(100_000) if step is None else step])

    def mask(self, rate: float | None) -> Mask | None:
        """A dropout mask for rows that are not the first of their batch, or None without a rate."""
        return None if rate is None else Mask(rate, self.clock(), stream=3, first_row=5)
