"""Runs calls in threads as free-threaded Python would, where a bound kernel has no GIL to protect it."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

from nncore_jit.host import Kernel


def release_the_gil_in_bound_kernels(monkeypatch):
    monkeypatch.setattr(Kernel, "bind", lambda kernel, first, *_: partial(kernel, first))


def map_in_threads(function, items):
    with ThreadPoolExecutor(4) as pool:
        return list(pool.map(function, items))
