import platform
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

from nncore_backends.numba.machine.language import kernel
from nncore_backends.numba.machine.tape import launch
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


@kernel
def _fail_in(task, tasks, ran, failing):
    if task == failing[0]:
        raise ValueError("this task fails")
    ran[task] += 1
    return 7


def test_a_number_that_no_word_holds_is_refused():
    with pytest.raises(TypeError, match="cannot take a float32"):
        launch(_fail_in, 1, np.zeros(1), np.float32(0.5))


@pytest.mark.parametrize("threads", [1, 3])
@pytest.mark.parametrize("task", [0, 31, 63])
def test_an_error_in_any_task_is_raised_and_ends_a_replay(backend, threads, task):
    backend.set_threads(threads)
    ran, later, failing = np.zeros(64), np.zeros(64), np.array([task])
    with pytest.raises(ValueError, match="this task fails"):
        launch(_fail_in, 64, ran, failing)

    def step():
        launch(_fail_in, 64, ran, failing)
        launch(_fail_in, 64, later, np.array([-1]))

    replay, failing[0] = backend.record(step), -1
    replay(2)
    failing[0] = task
    with pytest.raises(ValueError, match="this task fails"):
        replay(100)
    failing[0] = -1
    replay(3)
    assert (later == 5).all()
