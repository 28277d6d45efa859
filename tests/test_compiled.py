import importlib
import multiprocessing
import subprocess
import sys
import threading
import time

import pytest

from nncore.compiled import kernel

CALLER = """
from nncore.compiled import kernel
from callee_sample import scaled

@kernel
def caller(x):
    return scaled(x) + 1
"""
CALLEE = """
from nncore.compiled import kernel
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
        caller = importlib.import_module("caller_sample").caller
        result = caller(5)
        for name in sources:
            del sys.modules[f"{name}_sample"]
        return result, bool(caller.stats.cache_hits)

    return run


def test_code_is_reused_until_a_callee_or_a_constant_in_another_file_changes(run):
    assert run() == (11, False)
    assert run() == (11, True)
    assert run(factor=3) == (16, False)
    assert run(operator="-") == (4, False)


def test_a_damaged_file_is_compiled_again(run, tmp_path):
    run()
    for path in (tmp_path / "cache" / "host").iterdir():
        path.write_bytes(path.read_bytes()[:-9])
    assert run() == (11, False)


def test_kernels_run_where_nothing_can_be_written(run, tmp_path):
    (tmp_path / "cache").write_text("a file, so no folder can be made here")
    assert run() == run() == (11, False)


def test_help_loads_no_numba():
    code = (
        "import sys, nncore.cli; nncore.cli.main(['lm', 'score', '--help']); sys.exit('numba' in sys.modules)"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True).returncode == 0


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_while_another_thread_compiles_can_compile(tmp_path, monkeypatch):
    monkeypatch.setenv("NNCORE_CACHE_DIR", str(tmp_path))
    compiling, in_parent, in_child = threading.Event(), kernel(lambda x: x + 1), kernel(lambda x: x + 2)

    def slow_miss(*_):
        compiling.set()
        time.sleep(0.3)

    in_parent._cache.load_overload = slow_miss
    thread = threading.Thread(target=in_parent, args=(1,))
    thread.start()
    assert compiling.wait(30)
    child = multiprocessing.get_context("fork").Process(target=in_child, args=(1,), daemon=True)
    child.start()
    child.join(30)
    thread.join()
    assert child.exitcode == 0
