import multiprocessing
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import pytest

from nncore_jit import threads


@pytest.fixture(autouse=True)
def four_cores(monkeypatch):
    monkeypatch.setenv("NNCORE_THREADS", "4")
    monkeypatch.setattr(threads, "_limit", None)


def test_results_keep_their_order_when_a_later_chunk_ends_first():
    second_is_done = threading.Event()

    def work(chunk):
        assert second_is_done.wait(30) if chunk == 0 else second_is_done.set() is None
        return chunk

    assert list(threads.in_threads(work, range(50))) == list(range(50))


def test_only_a_few_chunks_are_read_ahead():
    chunks = iter(range(1000))
    results = threads.in_threads(abs, chunks)
    next(results)
    assert next(chunks) <= 10


def test_the_limit_on_threads_holds():
    threads.set_threads(1)
    assert set(threads.in_threads(lambda _: threading.get_ident(), range(20))) == {threading.get_ident()}


def test_the_caller_does_the_first_chunk_and_the_others_spare_a_backend_s_threads():
    found = threads.in_threads(lambda _: (threading.current_thread(), threads.is_serial.get()), range(9))
    assert next(found) == (threading.current_thread(), False)
    assert all(is_serial and thread is not threading.current_thread() for thread, is_serial in found)


def test_no_result_follows_an_error():
    results = threads.in_threads(lambda chunk: 1 / chunk, [1, 0, 2, 4, 8, 16])
    assert next(results) == 1
    with pytest.raises(ZeroDivisionError):
        next(results)


def test_results_before_a_failing_source_still_arrive():
    def chunks():
        yield from (1, 2)
        raise KeyError

    results = threads.in_threads(abs, chunks())
    assert [next(results), next(results)] == [1, 2]
    with pytest.raises(KeyError):
        next(results)


def add_up():
    assert sum(threads.in_threads(abs, range(10))) == 45


@pytest.mark.filterwarnings("ignore:.*fork")
def test_it_works_after_a_fork():
    add_up()
    child = multiprocessing.get_context("fork").Process(target=add_up, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0


class Slow:
    def __init__(self):
        self.builds, self.started = [], threading.Event()

    @threads.shared_property
    def table(self):
        self.builds.append(object())
        self.started.set()
        time.sleep(0.1)
        return self.builds[-1]


def test_a_build_may_start_threads_that_need_another():
    class Outer(Slow):
        @threads.shared_property
        def tables(self):
            pool = ThreadPoolExecutor(1)
            return [pool.submit(lambda: self.table).result(30)]

    assert (outer := Outer()).tables == outer.builds


def test_threads_that_ask_together_share_one_build():
    slow = Slow()
    assert list(threads.in_threads(lambda _: slow.table, range(4))) == slow.builds * 4


@pytest.mark.filterwarnings("ignore:.*fork")
def test_a_child_forked_during_a_build_can_build():
    slow = Slow()
    threading.Thread(target=lambda: slow.table).start()
    assert slow.started.wait(30)
    child = multiprocessing.get_context("fork").Process(target=lambda: Slow().table, daemon=True)
    child.start()
    child.join(30)
    assert child.exitcode == 0
