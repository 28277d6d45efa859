import math
import os

import psutil
import pytest

from nncore_jit.processors import cgroup_quota, default_threads, memory_limit
from nncore_spec import ArgumentError


def test_the_environment_sets_the_default(monkeypatch):
    monkeypatch.setenv("NNCORE_THREADS", "5")
    assert default_threads() == 5
    for bad in ("0", "-1", "many"):
        monkeypatch.setenv("NNCORE_THREADS", bad)
        with pytest.raises(ArgumentError, match="NNCORE_THREADS"):
            default_threads()


@pytest.mark.skipif(not hasattr(os, "sched_setaffinity"), reason="the system has no affinity masks")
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


@pytest.mark.parametrize("allowed", [1000, math.inf])
def test_the_memory_limit_is_the_containers_or_the_machines(monkeypatch, allowed):
    monkeypatch.setattr("nncore_jit.processors.cgroup_memory", lambda: allowed)
    assert memory_limit() == (1000 if allowed == 1000 else psutil.virtual_memory().total)
