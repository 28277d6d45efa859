"""Computes the examples on a backend, and says how each came out."""

from collections.abc import Iterable
from dataclasses import dataclass
from typing import Any

from nncore.errors import SettingError
from nncore.lectures.calculations import calculate
from nncore.lectures.comparison import disagreement
from nncore.registry import use_backend
from nncore_spec import Backend, DType
from nncore_spec.lecture_examples import EXAMPLES, Example

DTYPES: tuple[DType, ...] = ("float32", "float64")


@dataclass(frozen=True)
class Outcome:
    """One example, computed in one dtype."""

    example: Example
    dtype: DType
    computed: Any
    """A number or lists of numbers, or None if the backend raised an error."""
    problem: str | None

    @property
    def passed(self) -> bool:
        return self.problem is None


def run_example(example: Example, dtype: DType = "float32", backend: str | Backend | None = None) -> Outcome:
    """Compute one example, and compare the result with its exact and printed values."""
    if dtype not in DTYPES:
        raise SettingError(f"the dtype must be float32 or float64, not {dtype!r}")
    with use_backend(backend):
        try:
            computed = calculate(example, dtype)
        except Exception as error:  # A faulty backend fails this example, and the others still run.
            return Outcome(example, dtype, None, f"{type(error).__name__}: {error}")
    return Outcome(example, dtype, computed, disagreement(example, computed, dtype))


def run_examples(backend: str | Backend | None = None, dtypes: Iterable[DType] = DTYPES) -> list[Outcome]:
    """Every example in each dtype.

    >>> all(outcome.passed for outcome in run_examples("numpy"))
    True
    """
    return [run_example(example, dtype, backend) for dtype in dtypes for example in EXAMPLES]
