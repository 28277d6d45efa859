"""The `lecture` step and exact scoring, beside the peers and the card's floors."""

import multiprocessing
import os
import statistics
import time
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor
from contextlib import ExitStack
from functools import cache

import numpy as np

import nncore
from nncore_backends.cupy.device import Product
from nncore_backends.cupy.sources import BFLOAT16
from tests.benchmarks.contenders import OURS, PEERS, contender, in_bursts, ours
from tests.benchmarks.workloads import Job, Lecture
from tests.gpu.table import Row

TRAINING = [Lecture(batch, precision) for precision in ("reduced", "float32") for batch in (128, 512, 4096)]
SCORING = Lecture(tokens=1_000_000)
UNSPLIT, FROM_TEXT = "nncore with SGEMM only", "nncore from text"
WARM_UP, ROUNDS = 2, 3
STATE_BYTES = 24
"""AdamW reads and writes three float32 numbers for each weight."""

_jobs = {}
"""Those of this worker process."""


def contenders(work):
    splits = work.precision == "float32" and work.batch >= 512
    return [OURS, *[UNSPLIT] * splits, *[FROM_TEXT] * (work == SCORING), *PEERS]


def home_of(name, work):
    """The process for that job. Those that take long to compile have one each."""
    return (name, work) if name in ("torch-compiled", "jax") else "torch" if name in PEERS else OURS


@cache
def splits_by_default():
    return nncore.get_backend("cupy").gpu.splits_float32


def choose_products(name):
    if name not in PEERS:
        nncore.get_backend("cupy").gpu.splits_float32 = splits_by_default() and name != UNSPLIT


def prepare(name, work):
    choose_products(name)
    player = contender(name if name in PEERS else OURS)
    if work != SCORING:
        _jobs[name, work] = player.lecture_training(work, "cuda")
    elif name in (OURS, UNSPLIT):  # From word numbers, as the peers do.
        model, tokens = ours.train_lecture(Lecture(), "cuda", max_steps=1), work.text().ravel()
        _jobs[name, work] = Job(lambda: len(model.token_log_probs(tokens)))
    else:
        _jobs[name, work] = player.scoring(work, "cuda")


def time_prepared(name, work):
    choose_products(name)
    return median_seconds(_jobs[name, work])


def median_seconds(job):
    """For one unit of the job's work."""
    times = []
    for _ in range(WARM_UP + ROUNDS):
        started = time.perf_counter()
        units = job.advance()
        times.append((time.perf_counter() - started) / units)
    return statistics.median(times[WARM_UP:])


def ceilings():
    """Bytes per second of a large copy, and FLOP per second of a large cuBLAS product at each precision."""
    ops, side = nncore.get_backend("cupy"), 8192
    x = ops.from_numpy(np.random.default_rng(0).standard_normal((side, side), np.float32))
    out, rounded = ops.full((1, side, side), 0), (x.view("uint32") >> 16).astype(BFLOAT16)
    source, target = ops.concatenate([x] * 4, 0), ops.full((4 * side, side), 0)

    def per_second(work, call):
        return work / median_seconds(in_bursts(call, ops.synchronize))

    rates = {
        precision: per_second(2 * side**3, lambda a=a: ops.gpu.multiply(Product(a, a, out, False, True)))
        for precision, a in (("reduced", rounded), ("float32", x))
    }
    return per_second(2 * source.nbytes, lambda: ops.xp.copyto(target, source)), rates


def measure():
    """The contenders compile side by side, in several processes. Then they are timed in turn."""
    os.environ.update(
        XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1", PYTHONWARNINGS="ignore"
    )
    entries = [(name, work) for work in (*TRAINING, SCORING) for name in contenders(work)]
    with ExitStack() as stack:
        spawn = multiprocessing.get_context("spawn")
        homes = {home_of(*entry) for entry in entries}
        pools = {home: stack.enter_context(ProcessPoolExecutor(1, spawn)) for home in homes}
        workers = {entry: pools[home_of(*entry)] for entry in entries}
        for prepared in [worker.submit(prepare, *entry) for entry, worker in workers.items()]:
            prepared.result()
        seconds = {entry: worker.submit(time_prepared, *entry).result() for entry, worker in workers.items()}
        with ThreadPoolExecutor(len(pools)) as closers:  # Each takes seconds to let go of the GPU.
            closers.map(ProcessPoolExecutor.shutdown, pools.values())
        return seconds


def rows():
    (bandwidth, rates), seconds = ceilings(), measure()
    peaks = ", ".join(f"{precision} {rate / 1e12:.0f} TFLOP/s" for precision, rate in rates.items())
    yield Row("Ceilings", f"copy {bandwidth / 1e12:.2f} TB/s, {peaks}")
    for work in (*TRAINING, SCORING):
        times = {name: seconds[name, work] for name in contenders(work)}
        over_eager, over_best = times["torch-eager"] / times[OURS], min(map(times.get, PEERS)) / times[OURS]
        arithmetic = work.flops_per_token / rates[work.precision]
        if work == SCORING:
            check, unit, passed = "Exact scoring, ns a token", 1e9, None
            floors = f"arithmetic {arithmetic * unit:.0f}"
        else:
            check, unit = f"Step, {work.precision}, batch {work.batch}, µs", 1e6
            state = (work.vocabulary * work.embedding + work.flops_per_token // 2) * STATE_BYTES
            floors = f"arithmetic {3 * work.batch * arithmetic * unit:.0f}"
            floors += f", bandwidth {state / bandwidth * unit:.0f}"
            passed = over_eager >= 2 and over_best > 1
        figures = ", ".join(f"{name} {time * unit:.0f}" for name, time in times.items())
        ratios = f"{over_eager:.2f}× eager, {over_best:.2f}× the best peer"
        yield Row(check, f"{figures}; {ratios}; floors: {floors}", passed)
