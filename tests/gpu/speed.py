"""The `lecture` step and exact scoring, beside the peers and the card's floors. Rows are (check, result, passed)."""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack

import numpy as np

import nncore
from nncore_backends.cupy.sources import BFLOAT16
from tests.benchmarks.contenders import OURS, PEERS, contender, in_bursts
from tests.benchmarks.workloads import Lecture

TRAINING = [Lecture(batch, precision) for precision in ("reduced", "float32") for batch in (128, 512, 4096)]
SCORING = Lecture(tokens=1_000_000)
WARM_UP, ROUNDS = 2, 3
STATE_BYTES = 24
"""AdamW reads and writes three float32 numbers for each weight."""

_jobs = []


def prepare(name, work):
    player = contender(name)
    _jobs.append((player.scoring if work == SCORING else player.lecture_training)(work, "cuda"))


def median_seconds(job=None):
    """For one unit of the work of a job, by default of this process's."""
    times = []
    for _ in range(WARM_UP + ROUNDS):
        started = time.perf_counter()
        units = (job or _jobs[0]).advance()
        times.append((time.perf_counter() - started) / units)
    return statistics.median(times[WARM_UP:])


def ceilings():
    """Bytes per second of a large copy, and FLOP per second of a large product at each precision."""
    ops, side = nncore.get_backend("cupy"), 8192
    x = ops.from_numpy(np.random.default_rng(0).standard_normal((side, side), np.float32))
    out, rounded = ops.full(x.shape, 0), (x.view("uint32") >> 16).astype(BFLOAT16)

    def seconds(call):
        return median_seconds(in_bursts(call, ops.synchronize))

    rates = {
        precision: 2 * side**3 / seconds(lambda a=operand: ops._multiply(a, a, out[None], transpose_b=True))
        for precision, operand in (("reduced", rounded), ("float32", x))
    }
    source = ops.concatenate([x] * 4, 0)
    target = ops.full(source.shape, 0)
    return 2 * source.nbytes / seconds(lambda: ops.xp.copyto(target, source)), rates


def measure():
    """Each contender compiles each piece of work in a process of its own. Then they are timed in turn."""
    os.environ.update(XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1")
    entries = [(name, work) for work in (*TRAINING, SCORING) for name in (OURS, *PEERS)]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        workers = {entry: stack.enter_context(ProcessPoolExecutor(1, spawn)) for entry in entries}
        for prepared in [worker.submit(prepare, *entry) for entry, worker in workers.items()]:
            prepared.result()
        seconds = {entry: worker.submit(median_seconds).result() for entry, worker in workers.items()}
        for worker in workers.values():
            worker.shutdown(wait=False)
        return seconds


def rows():
    (bandwidth, rates), seconds = ceilings(), measure()
    peaks = ", ".join(f"{precision} {rate / 1e12:.0f} TFLOP/s" for precision, rate in rates.items())
    found = [("Ceilings", f"copy {bandwidth / 1e12:.2f} TB/s, {peaks}", None)]
    for work in (*TRAINING, SCORING):
        ours, peers = seconds[OURS, work], {name: seconds[name, work] for name in PEERS}
        over_eager, over_best = peers["torch-eager"] / ours, min(peers.values()) / ours
        arithmetic = work.flops_per_token / rates[work.precision]
        if work is SCORING:
            check, unit, passed, floors = "Exact scoring, ns a token", 1e9, None, f"{arithmetic * 1e9:.0f}"
        else:
            check, unit = f"Step, {work.precision}, batch {work.batch}, µs", 1e6
            weights = work.vocabulary * work.embedding + work.flops_per_token // 2
            floors = f"{3e6 * work.batch * arithmetic:.0f}, bandwidth {1e6 * weights * STATE_BYTES / bandwidth:.0f}"
            passed = over_eager >= 2 and over_best > 1
        times = ", ".join(f"{name} {time * unit:.0f}" for name, time in {OURS: ours, **peers}.items())
        ratios = f"{over_eager:.2f}× eager, {over_best:.2f}× the best peer"
        found.append((check, f"{times}; {ratios}; floors: arithmetic {floors}", passed))
    return found
