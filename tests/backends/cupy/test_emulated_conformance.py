"""The kernels' own source, run on the CPU, against the reference backend."""

import pytest

from nncore.conformance import conform
from nncore_backends.cupy.backend import CupyBackend
from nncore_spec.records import OPS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("op", [*filter(CupyBackend.implements, OPS), "densify"])
def test_conforms(emulate, op):
    report = conform(emulate(), [op], quick=True)
    assert report.having("passed")
    assert not report.failures, "\n".join(map(str, report.failures[:5]))
