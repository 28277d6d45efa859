"""Each contender offers the same functions of (workload, device), where the device is `cpu` or `cuda`.

`lecture_training` and `small_net_training` count steps, `scoring` tokens, and `next_words` calls.
"""

import time
from importlib import import_module

from tests.benchmarks.workloads import Job

OURS = "nncore"
PEERS = ("torch-eager", "torch-compiled", "jax")
BURST_SECONDS = 0.2


def contender(name):
    """Import one contender's library, and no other's."""
    if name.startswith("torch"):
        return import_module(f"{__name__}.pytorch").PyTorch(compiled=name == "torch-compiled")
    return import_module(f"{__name__}.{'ours' if name == OURS else 'jax_jit'}")


def in_bursts(call, wait=lambda: None):
    """A job that repeats `call` for about as long as nncore's training loop runs between two reports."""
    count = 1

    def advance():
        nonlocal count
        done, started = count, time.perf_counter()
        for _ in range(done):
            call()
        wait()
        count = max(1, int(done * BURST_SECONDS / (time.perf_counter() - started)))
        return done

    return Job(advance)
