"""How many CPU threads to use by default, in a backend and on the host alike."""

import functools
import math
import os
from pathlib import Path

from nncore_spec.errors import ArgumentError

ENVIRONMENT_VARIABLE = "NNCORE_THREADS"


def default_threads() -> int:
    """NNCORE_THREADS, or else the processors that affinity and any container's quota leave this process."""
    if setting := os.environ.get(ENVIRONMENT_VARIABLE, "").strip():
        if not setting.isdecimal() or int(setting) < 1:
            raise ArgumentError(f"{ENVIRONMENT_VARIABLE} must be a whole number above 0, not {setting!r}")
        return int(setting)
    allowed = len(os.sched_getaffinity(0)) if hasattr(os, "sched_getaffinity") else os.cpu_count() or 1
    return math.ceil(min(allowed, cgroup_quota(Path("/sys/fs/cgroup"), Path("/proc/self/cgroup"))))


@functools.cache
def cgroup_quota(root: Path, membership: Path) -> float:
    """The processors' worth of time that this process's control groups and their parents allow."""
    quota = math.inf
    for line in _read(membership).splitlines():
        _, controllers, name = line.split(":", 2)
        group = Path(name.lstrip("/"))
        for folder in (root / controllers / part for part in (group, *group.parents)):
            files = ("cpu.cfs_quota_us", "cpu.cfs_period_us") if controllers else ("cpu.max",)
            match " ".join(_read(folder / file) for file in files).split():
                case [time, period] if time.isdecimal():
                    quota = min(quota, int(time) / int(period))
    return quota


def _read(path: Path) -> str:
    try:
        return path.read_text()
    except OSError:
        return ""
