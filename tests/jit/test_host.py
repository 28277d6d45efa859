import importlib
import multiprocessing
import subprocess
import sys
import threading
import time
from concurrent.futures import ThreadPoolExecutor
from typing import NamedTuple
from unittest import mock

import numpy as np
import pytest

from nncore.text.word_table import WordTable
from nncore_jit import cache
from nncore_jit.compiler import pipeline
from nncore_jit.host import kernel, prefetch

CALLER = """
from nncore_jit.host import kernel
from callee_sample import scaled

@kernel
def caller(x):
    return scaled(x) + 1
"""
CALLEE = """
from nncore_jit.host import kernel
from constant_sample import FACTOR

@kernel
def scaled(x):
    return x {} FACTOR
"""


@pytest.fixture
def run(tmp_path, monkeypatch):
    """Writes three modules and imports them anew. Gives caller(5), and whether its code came from disk."""
    monkeypatch.syspath_prepend(tmp_path)
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    monkeypatch.setenv("NNCORE_CACHE_DIR", str(tmp_path / "cache"))

    def run(operator="*", factor=2):
        sources = {"caller": CALLER, "callee": CALLEE.format(operator), "constant": f"FACTOR = {factor}"}
        for name, source in sources.items():
            (tmp_path / f"{name}_sample.py").write_text(source)
        importlib.invalidate_caches()
        monkeypatch.setattr(cache, "_addresses", {})
        with mock.patch.object(pipeline, "compile_object", wraps=pipeline.compile_object) as compile_object:
            result = importlib.import_module("caller_sample").caller(5)
        for name in sources:
            del sys.modules[f"{name}_sample"]
        return result, not compile_object.called

    return run


def test_code_is_reused_until_a_callee_or_a_constant_in_another_file_changes(run):
    assert run() == (11, False)
    assert run() == (11, True)
    assert run(factor=3) == (16, False)
    assert run(operator="-") == (4, False)


def test_a_new_release_of_numba_compiles_anew(run, monkeypatch, tmp_path):
    run()
    (tmp_path / "_version.py").write_text("the next release")
    monkeypatch.setattr(sys.modules["numba"].__spec__, "origin", str(tmp_path / "__init__.py"))
    monkeypatch.setattr(cache, "_toolchain", cache._toolchain.__wrapped__)
    assert run() == (11, False)
    assert run() == (11, True)


def test_a_damaged_file_is_compiled_again(run, tmp_path):
    run()
    for path in (tmp_path / "cache" / "kernels").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run() == (11, False)


def test_kernels_run_where_nothing_can_be_written(run, tmp_path):
    (tmp_path / "cache").write_text("a file, so no folder can be made here")
    assert run() == run() == (11, False)


def test_compiled_code_runs_without_numba():
    code = "import sys, nncore.text.word_table as t; t.WordTable().add(b'a '); print('numba' in sys.modules)"
    WordTable().add(b"a ")
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "False\n"


def test_help_loads_no_compiler():
    code = (
        "import sys, nncore.cli as c; c.main(['lm', 'score', '--help']); sys.exit('llvmlite' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


class Pair(NamedTuple):
    values: np.ndarray
    scale: float


@kernel
def _pick(pair, text, index, negate):
    prefetch(pair.values, 1 << 40)
    return pair.values[index] * pair.scale, text[index] + len(text), not negate


def test_each_kind_of_argument_and_result_arrives():
    values = np.arange(6, dtype=np.float32)
    assert _pick(Pair(values, 0.5), b"abc", 1, True) == (0.5, ord("b") + 3, False)
    assert _pick(Pair(values[::-2], 2.0), b"abc", np.uint64(2), False) == (2, ord("c") + 3, True)
    with pytest.raises(TypeError, match="cannot take a str"):
        _pick(Pair(values, 0.5), "abc", 1, True)


def test_a_bound_kernel_checks_its_numbers_and_bytes():
    pick = _pick.bind(Pair(np.arange(3.0), 2.0), b"", 0, False)
    assert pick(b"abc", 2, []) == (4, ord("c") + 3, True)
    for arguments in [("abc", 0, False), (b"abc", "0", False), (b"abc", 0)]:
        with pytest.raises(TypeError):
            pick(*arguments)


@kernel
def _sum_through(scratch, number):
    scratch[:] = number
    total = 0.0
    for value in scratch:
        total += value
    return total


def test_threads_may_share_the_scratch_of_a_bound_kernel():
    """This is of most interest on free-threaded Python."""
    scratch = np.empty(50_000)
    bound = [_sum_through.bind(scratch, 0) for _ in range(2)]
    with ThreadPoolExecutor(4) as pool:
        sums = list(pool.map(lambda number: bound[number % 2](number), range(2000)))
    assert sums == [number * len(scratch) for number in range(2000)]


def test_binding_a_kernel_compiles_nothing_more():
    add = kernel(lambda a, b: a + b + 40)
    assert add(1, 2) == 43
    with mock.patch.object(cache, "read_or_make", side_effect=AssertionError):
        assert add.bind(5, 0)(1) == 46


def test_a_kernel_that_needs_numbas_runtime_is_refused():
    with pytest.raises(Exception, match="NRT"):
        kernel(lambda size: np.zeros(size).sum())(3)


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_compiles_can_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("NNCORE_CACHE_DIR", str(tmp_path))
    started, in_parent, in_child = threading.Event(), kernel(lambda x: x + 1), kernel(lambda x: x + 2)

    def slow_miss(_, make):
        started.set()
        time.sleep(0.3)
        return make()

    monkeypatch.setattr(cache, "read_or_make", slow_miss)
    thread = threading.Thread(target=in_parent, args=(1,))
    thread.start()
    assert started.wait(30)
    child = multiprocessing.get_context("fork").Process(target=in_child, args=(1,), daemon=True)
    child.start()
    child.join(30)
    thread.join()
    assert child.exitcode == 0


def test_a_fork_does_not_wait_for_the_compiler_while_holding_the_lock_of_logging():
    script = """
import os, threading, time
from nncore_jit.cache import LOCK
import logging

def compile_and_log():
    with LOCK:
        started.set()
        time.sleep(0.2)
        logging.getLogger("numba")

started = threading.Event()
threading.Thread(target=compile_and_log).start()
started.wait()
os.fork()
os._exit(0)
"""
    subprocess.run([sys.executable, "-W", "ignore", "-c", script], check=True, timeout=30)
