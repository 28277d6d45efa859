"""The conformance suite as a pytest test. A plugin's whole test file can be:

from nncore.conformance.testing import conformance_test

test_conformance = conformance_test("my-backend")
"""

from collections.abc import Callable

import pytest

from nncore.conformance.runner import conform, subjects
from nncore_spec import Backend

FAILURES_SHOWN = 10


def conformance_test(backend: str | Backend | None = None, quick: bool = False) -> Callable[[str], None]:
    """A test function with one case for each op and system. `quick` leaves the large cases out."""

    @pytest.mark.parametrize("op", subjects(quick))
    def test(op: str) -> None:
        report = conform(backend, [op], quick=quick)
        if failures := report.failures:
            shown = "\n".join(map(str, failures[:FAILURES_SHOWN]))
            pytest.fail(f"{len(failures)} of {len(report.results)} cases failed\n{shown}", pytrace=False)
        if not report.having("passed"):
            pytest.skip("; ".join(report.skip_reasons()))

    return test
