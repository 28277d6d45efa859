"""What this process may use: CPU threads, in a backend and on the host alike, and memory."""

import functools
import math
import os
from collections.abc import Iterator
from pathlib import Path

from nncore_spec.errors import ArgumentError

ENVIRONMENT_VARIABLE = "NNCORE_THREADS"
CGROUPS, MEMBERSHIP = Path("/sys/fs/cgroup"), Path("/proc/self/cgroup")


def default_threads() -> int:
    """NNCORE_THREADS, or else the processors that affinity and any container's quota leave this process."""
    if setting := os.environ.get(ENVIRONMENT_VARIABLE, "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ArgumentError(f"{ENVIRONMENT_VARIABLE} must be a whole number above 0, not {setting!r}")
        return int(setting)
    return math.ceil(min(len(allowed_processors()), cgroup_quota()))


def allowed_processors() -> set[int]:
    """The numbers of the processors that this process may run on."""
    return os.sched_getaffinity(0) if hasattr(os, "sched_getaffinity") else set(range(os.cpu_count() or 1))


@functools.cache
def cgroup_quota(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> float:
    """The processors' worth of time that this process's control groups and their parents allow."""
    limits = _limits(root, membership, "cpu.max", "cpu.cfs_quota_us", "cpu.cfs_period_us")
    return min((time / period for time, period in limits), default=math.inf)


def memory_limit() -> float:
    """The bytes of memory that this machine has, or that this process's container may use if that is less."""
    import psutil

    return min(psutil.virtual_memory().total, cgroup_memory())


def cgroup_memory(root: Path = CGROUPS, membership: Path = MEMBERSHIP) -> float:
    """The bytes of memory that this process's control groups and their parents allow."""
    limits = _limits(root, membership, "memory.max", "memory.limit_in_bytes")
    return min((size for (size,) in limits), default=math.inf)


def _limits(root: Path, membership: Path, unified: str, *version_1: str) -> Iterator[list[int]]:
    """The numbers in these files, for each group that sets them. No limit is written as "max" or -1."""
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (root / controllers / part for part in (group, *group.parents)):
            words = " ".join(
                _read(folder / file) for file in (version_1 if controllers else [unified])
            ).split()
            if words and all(map(str.isdecimal, words)):
                yield list(map(int, words))


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
