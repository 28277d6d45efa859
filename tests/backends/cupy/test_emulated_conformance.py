"""The whole conformance suite, with the kernels' own source running on the CPU."""

import pytest

from nncore.conformance import conform
from nncore.conformance.runner import SUBJECTS
from nncore_spec.records import GROUPS, class_softmax, quantised

pytestmark = pytest.mark.slow

LONG_DEFINITIONS = {op.name for op in GROUPS[quantised] + GROUPS[class_softmax]}
"""These have no kernels of their own, and their large cases take minutes to emulate."""


@pytest.mark.parametrize("subject", SUBJECTS)
def test_conforms(emulated, subject):
    report = conform(emulated, [subject], quick=subject in LONG_DEFINITIONS)
    assert report.having("passed")
    assert not report.failures, "\n".join(map(str, report.failures[:5]))
