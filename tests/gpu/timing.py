"""Times jobs on a quiet machine, after they have been set up side by side."""

import math
import multiprocessing
import os
import statistics
import sys
import time
import traceback
from concurrent.futures import ProcessPoolExecutor, ThreadPoolExecutor, wait
from contextlib import ExitStack

WARM_UP, ROUNDS = 2, 3

_jobs = {}
"""Those of this worker process."""


def median_seconds(job, warm_up=WARM_UP):
    """For one unit of the job's work."""
    times = []
    for _ in range(warm_up + ROUNDS):
        started = time.perf_counter()
        units = job.advance()
        times.append((time.perf_counter() - started) / units)
    return statistics.median(times[warm_up:])


def measure(entries):
    """From {key: (the name of a process, a function that makes a job there)} to {key: seconds}.

    A job that fails is shown and gets NaN, so that it does not cost the other figures and checks.
    """
    os.environ.update(
        XLA_PYTHON_CLIENT_PREALLOCATE="false", TORCHINDUCTOR_COMPILE_THREADS="1", PYTHONWARNINGS="ignore"
    )
    with ExitStack() as stack:
        spawn, homes = multiprocessing.get_context("spawn"), {home for home, _ in entries.values()}
        pools = {home: stack.enter_context(ProcessPoolExecutor(1, spawn)) for home in homes}
        prepared = {key: pools[home].submit(_prepare, key, make) for key, (home, make) in entries.items()}
        wait(prepared.values())
        seconds = dict.fromkeys(entries, math.nan)
        for key, (home, _) in entries.items():
            try:
                prepared[key].result()
                seconds[key] = pools[home].submit(_time, key).result()
            except Exception:
                print(f"{key} failed:", traceback.format_exc(), file=sys.stderr)
        with ThreadPoolExecutor(len(pools)) as closers:  # Each takes seconds to let go of the GPU.
            closers.map(ProcessPoolExecutor.shutdown, pools.values())
        return seconds


def _prepare(key, make):
    _jobs[key] = make()
    _jobs[key].advance()


def _time(key):
    return median_seconds(_jobs[key], WARM_UP - 1)
