"""Chooses checks and runs them."""

import time
import traceback
from collections.abc import Callable, Iterator, Sequence
from functools import partial
from pathlib import Path

from nncore.conformance.check import Check, Mismatch, Skipped
from nncore.conformance.gradients import gradient_checks
from nncore.conformance.ops import op_checks
from nncore.conformance.recording import recording_checks
from nncore.conformance.report import Implementation, Report, Result, Verdict
from nncore.conformance.systems import lecture_checks, random_vector_checks, thread_checks
from nncore.conformance.training import training_checks
from nncore.errors import SettingError
from nncore.registry import get_backend
from nncore_spec import Backend
from nncore_spec.records import OPS

SUBJECTS: dict[str, Callable[[], Iterator[Check]]] = {
    **{op: partial(op_checks, op) for op in OPS},
    "gradients": gradient_checks,
    "random-vectors": random_vector_checks,
    "threads": thread_checks,
    "recording": recording_checks,
    "lectures": lecture_checks,
    "training": training_checks,
}


def subjects(quick: bool = False) -> list[str]:
    """Every op, and then every system, that `conform` can be asked for."""
    return [name for name, checks in SUBJECTS.items() if not quick or not all(c.large for c in checks())]


def conform(
    backend: str | Backend | None = None,
    ops: Sequence[str] = (),
    case: str | None = None,
    quick: bool = False,
    progress: Callable[[Check], None] | None = None,
) -> Report:
    """Check the backend on the named ops, or on everything. `quick` leaves the large cases out.

    `progress` is told of each check before it runs.

    >>> conform("numpy", ["softmax"], quick=True).failures
    []
    """
    chosen, checks = get_backend(backend), _select(ops, case, quick)
    start, results = time.perf_counter(), []
    for check in checks:
        if progress:
            progress(check)
        results.append(_run(chosen, check))
    return Report(chosen.name, chosen.device, results, time.perf_counter() - start)


def _select(ops: Sequence[str], case: str | None, quick: bool) -> list[Check]:
    """The checks that were asked for. Asking for none is an error, or the report would read as a pass."""
    if isinstance(ops, str):
        raise TypeError(f"ops must be a list of names, such as [{ops!r}]")
    if unknown := [op for op in ops if op not in SUBJECTS]:
        raise SettingError(f"there is no op {unknown[0]!r}; choose from {', '.join(SUBJECTS)}")
    checks = [check for name, each in SUBJECTS.items() if not ops or name in ops for check in each()]
    if case is None:
        checks, wanted = [check for check in checks if not (quick and check.large)], "quick case"
    else:
        checks, wanted = [check for check in checks if check.case == case], f"case {case!r}"
    if not checks:
        raise SettingError(f"there is no {wanted}" + (f" of {' or '.join(ops)}" if ops else ""))
    return checks


def _run(backend: Backend, check: Check) -> Result:
    implementation: Implementation = "system"
    if check.subject in OPS:
        implementation = "native" if backend.implements(check.subject) else "composed"
    outcome: Verdict = "failed"
    try:
        check.verify(backend)
        outcome, detail = "passed", ""
    except Skipped as reason:
        outcome, detail = "skipped", str(reason)
    except Mismatch as mismatch:
        detail = str(mismatch)
    except Exception as error:  # Whatever a backend raises is one failure, and the run goes on.
        frames = traceback.extract_tb(error.__traceback__)
        place = next((frame for frame in reversed(frames) if frame.name in OPS), frames[-1])
        detail = f"{type(error).__name__}: {error} ({Path(place.filename).name}, line {place.lineno})"
        if isinstance(error, NotImplementedError):
            # The check also calls other ops, so the one that is missing need not be its subject.
            if (raiser := frames[-1].name) in OPS:
                detail = f"{raiser} is not implemented"
            if implementation == "native" and (raiser == check.subject or raiser not in OPS):
                implementation = "missing"
    return Result(backend.name, check.subject, check.case, implementation, outcome, detail)
