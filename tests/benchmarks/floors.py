"""The least time that a piece of work could take on this CPU, from rates measured in the same run."""

import timeit

import numpy as np

import nncore
from nncore_spec import Update
from tests.benchmarks.peak import peak_rate


def scoring(work):
    """Seconds for one token's matrix products at the peak rate."""
    return work.flops_per_token / peak_rate(work.precision)


def training(work):
    """Seconds for one step's matrix products at the peak rate, and for one AdamW pass over the weights."""
    ops = nncore.get_backend("numba")
    count = work.vocabulary * work.embedding + work.flops_per_token // 2
    weights, gradient, *state = (ops.full((count,), 1) for _ in range(4))
    steps, rates = ops.from_numpy(np.array(0)), ops.from_numpy(np.array([1e-3]))
    replay = ops.record(lambda: ops.adamw_step([Update(weights, gradient, tuple(state))], steps, rates))
    return 3 * work.batch * scoring(work) + min(timeit.repeat(lambda: replay(1), number=1, repeat=20))
