"""The whole conformance suite, with the kernels' own source running on the CPU."""

import pytest

from nncore.conformance import conform
from nncore.conformance.runner import SUBJECTS

pytestmark = pytest.mark.slow


@pytest.mark.parametrize("subject", SUBJECTS)
def test_conforms(emulated, subject):
    report = conform(emulated, [subject])
    assert report.having("passed")
    assert not report.failures, "\n".join(map(str, report.failures[:5]))
