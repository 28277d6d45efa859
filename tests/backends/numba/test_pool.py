import math
import os
import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nncore_jit.processors import cgroup_quota, default_threads
from nncore_spec import ArgumentError
from tests.backends.numba.calls import GROUPS, Draw, leaves

needs_linux = pytest.mark.skipif(platform.system() != "Linux", reason="it uses Linux's process interfaces")


def as_bytes(results):
    return [x.tobytes() for x in leaves(results)]


@pytest.mark.parametrize("group", GROUPS)
def test_results_are_the_same_at_any_thread_count(backend, group):
    results = []
    for threads in (1, 2, 7):
        backend.set_threads(threads)
        results.append(as_bytes(group(backend, Draw("float32"))))
    assert results[0] == results[1] == results[2]


def test_python_threads_may_call_at_once(backend):
    backend.set_threads(3)
    draw = Draw("float32")
    layers = [draw.layer(40, 33, 1100) for _ in range(4)]
    expected = [as_bytes(backend.projection_loss(*layer)) for layer in layers]
    with ThreadPoolExecutor(4) as callers:
        found = list(callers.map(lambda layer: as_bytes(backend.projection_loss(*layer)), layers * 25))
    assert found == expected * 25


@needs_linux
def test_a_child_forked_during_a_kernel_computes_on_threads_of_its_own(python):
    python("""
        import os, signal, threading
        backend.set_threads(3)
        a = np.ones((300, 300), np.float32)
        product = lambda: (backend.matmul(a, a) == 300).all()
        assert product()
        replay = backend.record(lambda: backend.matmul(a, a))
        threading.Thread(target=replay, args=[10**9], daemon=True).start()
        for _ in range(5):
            if (child := os.fork()) == 0:
                signal.alarm(60)
                os._exit(0 if product() and len(os.listdir("/proc/self/task")) == 3 else 1)
            assert os.waitpid(child, 0)[1] == 0 and product()
    """)


@needs_linux
def test_workers_work_only_when_allowed_and_sleep_when_idle(python):
    python("""
        import os, time
        from pathlib import Path
        a = np.ones((600, 600), np.float32)
        before = set(os.listdir("/proc/self/task"))
        backend.set_threads(2)
        replay = backend.record(lambda: backend.matmul(a, a))
        replay(1)
        (worker,) = set(os.listdir("/proc/self/task")) - before
        def fields():
            return Path(f"/proc/self/task/{worker}/stat").read_text().rpartition(")")[2].split()
        ticks = lambda: int(fields()[11])
        while ticks() < 3:
            replay(5)
        while fields()[0] != "S":
            time.sleep(0.01)
        backend.set_threads(1)
        asleep = ticks()
        replay(30)
        assert ticks() == asleep
    """)


def test_workers_have_room_whatever_stack_size_the_process_chose(python):
    python("""
        import threading
        threading.stack_size(1 << 16)
        backend.set_threads(2)
        a = np.ones((600, 600), np.float32)
        backend.record(lambda: backend.matmul(a, a))(50)
        assert threading.stack_size() == 1 << 16
    """)


def test_the_callers_subnormals_survive_a_kernel(backend):
    tiny = np.full(100_000, 1e-40, np.float32)
    backend.add(tiny, tiny)
    assert (tiny + tiny).view(np.uint32).all()


def test_the_thread_count_must_be_positive(backend):
    with pytest.raises(ArgumentError, match="at least 1"):
        backend.set_threads(0)


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("NNCORE_THREADS", "5")
    assert default_threads() == 5
    for bad in ("0", "-1", "many"):
        monkeypatch.setenv("NNCORE_THREADS", bad)
        with pytest.raises(ArgumentError, match="NNCORE_THREADS"):
            default_threads()


@needs_linux
def test_the_default_respects_affinity(monkeypatch):
    monkeypatch.delenv("NNCORE_THREADS", raising=False)
    allowed = os.sched_getaffinity(0)
    try:
        os.sched_setaffinity(0, {min(allowed)})
        assert default_threads() == 1
    finally:
        os.sched_setaffinity(0, allowed)


@pytest.mark.parametrize(
    ("membership", "files", "quota"),
    [
        ("0::/", {"cpu.max": "max 100000"}, math.inf),
        ("0::/", {"cpu.max": "150000 100000"}, 1.5),
        ("0::/a/b", {"a/cpu.max": "200000 100000", "a/b/cpu.max": "400000 100000"}, 2),
        ("1:cpu:/", {"cpu/cpu.cfs_quota_us": "-1", "cpu/cpu.cfs_period_us": "100000"}, math.inf),
        ("2:pids:/\n1:cpu:/host", {"cpu/cpu.cfs_quota_us": "300", "cpu/cpu.cfs_period_us": "100"}, 3),
    ],
)
def test_container_quotas_are_read(tmp_path, membership, files, quota):
    for name, text in {"membership": membership, **files}.items():
        (tmp_path / name).parent.mkdir(parents=True, exist_ok=True)
        (tmp_path / name).write_text(text + "\n")
    assert cgroup_quota(tmp_path, tmp_path / "membership") == quota
