import os
import shutil
import sys
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

import nncore_backends
from nncore_backends.numba import build
from nncore_backends.numba.machine.language import kernel
from nncore_backends.numba.machine.tape import launch
from nncore_jit import cache
from nncore_spec import BackendUnavailableError

TICK = """
    import sys
    clock = np.array([0, 0])
    backend.tick(clock)
    print(clock[1], "numba" in sys.modules)
"""


def test_kernels_are_compiled_once_and_again_if_damaged(python, tmp_path):
    cold, warm = python(TICK, NNCORE_CACHE_DIR=tmp_path), python(TICK, NNCORE_CACHE_DIR=tmp_path)
    assert (cold.stdout, cold.stderr.count("Compiling kernels")) == ("1 True\n", 1)
    assert (warm.stdout, warm.stderr) == ("1 False\n", "")

    (kernel,) = tmp_path.rglob("*advance*")
    kernel.write_bytes(kernel.read_bytes()[:-40])
    assert python(TICK, NNCORE_CACHE_DIR=tmp_path).stdout == "1 True\n"


@pytest.mark.slow
def test_an_edit_to_a_callee_in_another_file_takes_effect(python, tmp_path):
    copy = tmp_path / "nncore_backends"
    shutil.copytree(Path(nncore_backends.__file__).parent, copy, ignore=shutil.ignore_patterns("*.pyc"))
    script = "print(backend.activate(np.zeros(1), 'sigmoid')[0])"
    settings = {
        "PYTHONPATH": os.pathsep.join([str(tmp_path), *sys.path]),
        "NNCORE_CACHE_DIR": tmp_path / "cache",
    }
    assert python(script, **settings).stdout == "0.5\n"
    functions = copy / "numba" / "ops" / "functions.py"
    functions.write_text(functions.read_text().replace("/ (1 + small)", "/ (7 + small) * 2"))
    assert python(script, **settings).stdout == "0.25\n"


def test_a_kernel_is_not_mistaken_for_its_namesake(backend):
    def putting(number):
        @kernel
        def put(task, tasks, out):
            out[0] = number

        return put

    out = np.zeros(2)
    launch(putting(1), 1, out)
    launch(putting(2), 1, out[1:])
    assert out.tolist() == [1, 2]


def test_tuples_of_one_shape_are_told_apart_by_their_fields(backend):
    @kernel
    def put(task, tasks, out, pair):
        out[0] = pair.a

    out = np.zeros(2)
    launch(put, 1, out, namedtuple("Pair", "a b")(1, 2))
    launch(put, 1, out[1:], namedtuple("Pair", "b a")(1, 2))
    assert out.tolist() == [1, 2]


@pytest.mark.slow
def test_numbas_bounds_checks_never_reach_a_kernel(python, tmp_path):
    """They would end a task at its first prefetch past an array, and be kept for later runs."""
    script = """
        import numba
        a, b = np.eye(96, dtype=np.float32), np.ones((96, 256), np.float32)
        backend.set_threads(2)
        print((backend.matmul(a, b) == 1).all(), numba.config.BOUNDSCHECK)
    """
    assert python(script, NUMBA_BOUNDSCHECK=1, NNCORE_CACHE_DIR=tmp_path).stdout == "True 1\n"


def test_each_processor_has_its_own_kernels(python, tmp_path):
    for features in "", "+sse3":
        assert python(TICK, NUMBA_CPU_FEATURES=features, NNCORE_CACHE_DIR=tmp_path).stdout == "1 True\n"


def test_kernels_run_where_nothing_can_be_written(python, tmp_path):
    (tmp_path / "file").touch()
    done = python(TICK, NNCORE_CACHE_DIR=tmp_path / "file" / "cache")
    assert done.stdout == "1 True\n"
    assert "set NNCORE_CACHE_DIR to a writable folder" in done.stderr


def test_a_system_that_forbids_executable_memory_is_refused(monkeypatch):
    def forbidden():
        raise OSError(13, "cannot allocate executable memory.")

    monkeypatch.setattr("llvmlite.binding.check_jit_execution", forbidden)
    with pytest.raises(BackendUnavailableError, match="forbids executable memory"):
        build()


def test_a_user_without_a_home_has_no_cache(monkeypatch):
    def no_home(name):
        raise RuntimeError("could not determine the home directory")

    monkeypatch.delenv("NNCORE_CACHE_DIR", raising=False)
    monkeypatch.setattr("nncore_jit.cache.user_cache_path", no_home)
    assert cache.folder() is None
