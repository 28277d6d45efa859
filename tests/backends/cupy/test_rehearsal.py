"""`make gpu`, rehearsed on the CPU at small sizes, so that a slip in it does not waste a run on a GPU."""

import math
import os
from functools import partial
from unittest.mock import patch

import pytest

import nncore
from tests.benchmarks.contenders import ours
from tests.benchmarks.workloads import Lecture
from tests.gpu import everyday, speed, timing

pytestmark = pytest.mark.slow

SMALL = partial(Lecture, vocabulary=50, embedding=8, hidden=8, tokens=500)


@pytest.fixture(scope="module")
def ptb(tmp_path_factory):
    folder = tmp_path_factory.mktemp("ptb")
    for part in ("train", "test"):
        (folder / f"ptb.{part}.txt").write_text("\n".join(SMALL().lines()))
    return folder


@pytest.fixture(autouse=True)
def same_environment_afterwards():
    with patch.dict(os.environ):
        yield


def assert_advances(job):
    try:
        assert job.advance() > 0
    finally:
        job.close()


@pytest.mark.parametrize("title", everyday.JOBS)
def test_an_everyday_job_runs(ptb, title):
    assert_advances(everyday.make_job("numba", title, ptb))


def test_our_jobs_beside_the_peers_run(monkeypatch):
    monkeypatch.setitem(ours.BACKENDS, "cuda", "numba")
    for name, small in {"Lecture": SMALL, "TRAINING": [SMALL(32)], "SCORING": SMALL()}.items():
        monkeypatch.setattr(speed, name, small)
    makers = [make for home, make in speed.entries().values() if home == speed.OURS]
    assert len(makers) == 3
    for make in makers:
        assert_advances(make())


def test_a_job_that_fails_costs_no_other_figure(ptb, capsys):
    jobs = {"unknown": "no such job", "known": "Step of a small net, in a loop of one's own"}
    seconds = timing.measure(
        {key: ("home", partial(everyday.make_job, "numpy", title, ptb)) for key, title in jobs.items()}
    )
    assert math.isnan(seconds["unknown"])
    assert seconds["known"] > 0
    assert "KeyError: 'no such job'" in capsys.readouterr().err


def test_the_table_shows_failed_jobs_and_goes_on(ptb, monkeypatch, capsys):
    from tests.gpu import check  # Only Linux can import this, and `make test` collects this file everywhere.

    monkeypatch.setattr("sys.argv", ["check", str(ptb), "--only", "speed"])
    monkeypatch.setattr(nncore, "get_backend", lambda _: nncore.registry.get_backend("numpy"))
    monkeypatch.setattr(speed, "ceilings", lambda: (1, {"reduced": 1, "float32": 1}))
    monkeypatch.setattr(
        timing, "measure", lambda entries: {key: math.nan if "jax" in key else 1 for key in entries}
    )
    with pytest.raises(SystemExit, match="True"):
        check.main()
    table = capsys.readouterr().out
    assert "| Timed jobs | 7 of 29 failed | FAILED |" in table
    assert "Time in all" in table
