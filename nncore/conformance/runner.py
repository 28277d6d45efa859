"""Chooses checks and runs them."""

import time
from collections.abc import Callable, Sequence
from functools import cache

from nncore.conformance.check import Check, Mismatch, Skipped
from nncore.conformance.gradients import gradient_checks
from nncore.conformance.ops import op_checks
from nncore.conformance.report import Implementation, Outcome, Report, Result
from nncore.conformance.systems import system_checks
from nncore.conformance.training import training_checks
from nncore.errors import SettingError
from nncore.registry import get_backend
from nncore_spec import Backend
from nncore_spec.records import OPS


@cache
def all_checks() -> list[Check]:
    return [*op_checks(), *gradient_checks(), *system_checks(), *training_checks()]


def subjects(quick: bool = False) -> list[str]:
    """Every op, and then every system, that `conform` can be asked for."""
    return list(dict.fromkeys(check.subject for check in all_checks() if not (quick and check.large)))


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
    if unknown := [op for op in ops if op not in subjects()]:
        raise SettingError(f"there is no op {unknown[0]!r}; choose from {', '.join(subjects())}")
    checks = [check for check in all_checks() if not ops or check.subject in ops]
    if case is None:
        return [check for check in checks if not (quick and check.large)]
    if named := [check for check in checks if check.case == case]:
        return named
    raise SettingError(f"there is no case {case!r}" + (f" of {' or '.join(ops)}" if ops else ""))


def _run(backend: Backend, check: Check) -> Result:
    implementation: Implementation = "system"
    if check.subject in OPS:
        implementation = "native" if backend.implements(check.subject) else "composed"
    outcome: Outcome = "failed"
    try:
        check.verify(backend)
        outcome, detail = "passed", ""
    except Skipped as reason:
        outcome, detail = "skipped", str(reason)
    except Mismatch as mismatch:
        detail = str(mismatch)
    except Exception as error:  # Whatever a backend raises is one failure, and the run goes on.
        detail = f"{type(error).__name__}: {error}"
        if isinstance(error, NotImplementedError) and implementation == "native":
            implementation = "missing"
    return Result(backend.name, check.subject, check.case, implementation, outcome, detail)
