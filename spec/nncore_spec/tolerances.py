"""How far a backend's result may lie from the exact one.

Each element gets its own allowance, from a running error analysis. Let u be the unit roundoff of the
dtype. Every primitive adds the error that its record states, and passes on the errors of its arguments
through its derivative. A composite collects the errors of its definition. Inside a sum, errors count as
independent and add as a root sum of squares; a matrix product also allows for its left operand being off by
a common factor. The result is the element's *spread*, and a backend may be off by four spreads.

A sum of n terms adds √n · u · Σ|term|, which is the probabilistic bound for any order of summation. A
layer's bias counts as a term of its product. Every rounding also adds the smallest normal number, so
subnormal numbers may be flushed to zero. Under `reduced` precision each operand of a product or a sum is
off by a further 2⁻⁸ of its size, as in bfloat16.

That allowance could hide a term lost from a long sum. So sums and products are also tried on small multiples
of ½, for which every order and precision is exact, and there they have no allowance.

Integers, NaN and infinity have no allowance: they must be where the definition puts them, and nowhere else.
"""

from dataclasses import dataclass

MARGIN = 4
UNIT_ROUNDOFF = {"float32": 2.0**-24, "float64": 2.0**-53}
BFLOAT16_ROUNDOFF = 2.0**-8


@dataclass(frozen=True)
class Tolerance:
    """The error that an op itself may add."""

    words: str
    roundoffs: float | None = None
    """In units of u times the size of the result. None where the op's definition decides."""


EXACT = Tolerance("exact", 0)
ROUNDED = Tolerance("a spread of u · |result|", 1)
ELEMENTARY = Tolerance("a spread of 3u · |result|, which admits a polynomial approximation", 3)
EXPONENTIAL = Tolerance("a spread of (3 + |x|)u · |result|, which admits computing 2^(x · log₂ e)", 3)
SUMMED = Tolerance("a spread of √n · u · Σ|term| for a sum of n terms", 1)
INHERITED = Tolerance("the spread that its definition collects")

FINITE_DIFFERENCE_STEP = 2.0**-20
FINITE_DIFFERENCE_TOLERANCE = 1e-8
"""Relative to the largest gradient. A central difference is off by step² + u/step in float64, or 10⁻¹⁰, for
each output that moves, and a hundred may move."""

LOSS_CURVE_TOLERANCE = {"float32": 2.0**-16, "reduced": 2.0**-6, "float64": 2.0**-45}
"""Relative, at each step of a short training run: 256 roundoffs, or 4 of bfloat16."""
