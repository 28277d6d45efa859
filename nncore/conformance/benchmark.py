"""Times each op on the workload of its record, beside the numpy backend."""

import math
import time
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from typing import Literal

import numpy as np

from nncore.conformance.trees import arrays_in
from nncore.conformance.trial import Trial
from nncore.errors import SettingError
from nncore.registry import get_backend
from nncore_spec import Backend, Precision
from nncore_spec.cases import Case
from nncore_spec.op import Op
from nncore_spec.records import OPS

ROUNDS = 5


@dataclass(frozen=True)
class Timing:
    """One op's time per call. `rate` is its arithmetic per second, or else its bytes read and written.

    Each argument and result counts once, and an array that is changed in place twice.
    """

    op: str
    case: str
    native: bool
    seconds: float
    numpy_seconds: float
    rate: float
    unit: Literal["GFLOP/s", "GB/s"]


def benchmark(
    backend: str | Backend | None = None,
    ops: Sequence[str] = (),
    precision: Precision = "float32",
    seconds: float = 0.2,
) -> Iterator[Timing]:
    """Time the named ops, or all that have a workload, for about `seconds` each on each backend."""
    chosen, timed = get_backend(backend), [name for name, op in OPS.items() if op.workload]
    if chosen.name == "reference":
        raise SettingError("the reference backend would take hours over these sizes; choose another")
    if unknown := [op for op in ops if op not in timed]:
        raise SettingError(f"there is no benchmark of {unknown[0]!r}; choose from {', '.join(timed)}")
    return (_time(chosen, OPS[name], precision, seconds) for name in ops or timed)


def _time(backend: Backend, op: Op, precision: Precision, seconds: float) -> Timing:
    assert op.workload is not None
    variants = op.variants
    case = Case(op, precision if precision in variants else variants[0], op.workload.settings)
    arguments = case.arguments()
    trial, numpy = Trial(backend, op, arguments), get_backend("numpy")
    own, baseline = _fastest(backend, trial, seconds), _fastest(numpy, Trial(numpy, op, arguments), seconds)
    rate = (op.workload.flops or _bytes_moved(trial, op.workload.untouched)) / own / 1e9
    unit: Literal["GFLOP/s", "GB/s"] = "GFLOP/s" if op.workload.flops else "GB/s"
    return Timing(op.name, case.name, backend.implements(op.name), own, baseline, rate, unit)


def _fastest(backend: Backend, trial: Trial, seconds: float) -> float:
    """Seconds for each call in the best of several rounds, after one call that may compile."""

    def mean_of(calls: int) -> float:
        start = time.perf_counter()
        for _ in range(calls):
            trial.call()
        backend.synchronize()
        return (time.perf_counter() - start) / calls

    mean_of(1)
    calls = math.ceil(seconds / ROUNDS / mean_of(1))
    return min(mean_of(calls) for _ in range(ROUNDS))


def _bytes_moved(trial: Trial, untouched: str | None) -> int:
    arrays = [*arrays_in(trial.arguments).items(), *trial.outputs().items()]
    return sum(
        (array if isinstance(array, np.ndarray) else trial.backend.to_numpy(array)).nbytes
        for path, array in arrays
        if path != untouched
    )
