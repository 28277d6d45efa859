"""The float32 `lecture` output layer against float64: split into bfloat16 pieces, and by SGEMM."""

from unittest.mock import patch

import numpy as np

import nncore
from tests.benchmarks.workloads import Lecture
from tests.gpu.table import Row

PARTS = ("log probabilities", "hidden gradient", "weight gradient", "bias gradient")
LIMIT = 2e-6
"""A hundred times below the error of TF32."""


def rows():
    ops, work, generator = nncore.get_backend("cupy"), Lecture(batch=4096), np.random.default_rng(0)
    hidden = np.tanh(generator.standard_normal((work.batch, work.hidden), np.float32))
    weight = 0.1 * generator.standard_normal((work.vocabulary, work.hidden), np.float32)
    bias = generator.standard_normal(work.vocabulary, np.float32)
    targets = ops.from_numpy(generator.integers(work.vocabulary, size=work.batch))

    def results(dtype):
        layer = [ops.from_numpy(array.astype(dtype)) for array in (hidden, weight, bias)]
        found = ops.projection_log_probs(*layer, targets), *ops.projection_loss(*layer, targets)[1:]
        return list(map(ops.to_numpy, found))

    def errors():
        pairs = zip(results("float32"), results("float64"), strict=True)
        return [float(np.linalg.norm(found - exact) / np.linalg.norm(exact)) for found, exact in pairs]

    with patch.object(ops.gpu, "splits_float32", False):
        plain = errors()
    return [
        Row(f"float32 error, {part}", f"{error:.1e}; SGEMM {other:.1e}", error <= LIMIT)
        for part, error, other in zip(PARTS, errors(), plain, strict=True)
    ]
