"""Times each contender with pytest-benchmark, and prints one table of ratios at the end."""

import os
import statistics
from collections import defaultdict

import pytest

from tests.benchmarks.contenders import OURS, PEERS

os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")

FIGURES = defaultdict(dict)
"""{(work, unit): {contender: figure}}. Lower is better."""

FLOOR = "floor"
UNITS = {"ms": 1e3, "µs": 1e6}


def pytest_addoption(parser):
    parser.addoption("--device", choices=["cpu", "cuda"], default="cpu", help="Where the contenders run.")
    parser.addoption("--contenders", default=",".join([OURS, *PEERS]), help="Who runs, separated by commas.")


def pytest_generate_tests(metafunc):
    if "name" in metafunc.fixturenames:
        metafunc.parametrize("name", metafunc.config.getoption("contenders").split(","))


def pytest_collection_modifyitems(items):
    """Let the contenders take turns at each piece of work, so that drift in the machine hits all alike."""
    places = {}
    for item in items:
        parameters = getattr(getattr(item, "callspec", None), "params", {})
        work = (item.originalname, *(repr(value) for key, value in parameters.items() if key != "name"))
        item.place = places.setdefault(work, len(places))
    items.sort(key=lambda item: item.place)


@pytest.fixture
def device(request):
    return request.config.getoption("device")


@pytest.fixture
def report(name):
    """Put this contender's figure into a row of the table."""
    return lambda row, unit, figure: FIGURES[row, unit].update({name: figure})


@pytest.fixture
def measure(benchmark, report, name, device):
    """Time a job, and report the median time for one unit of its work. `floor` gives the least possible."""

    def run(row, unit, job, rounds=9, warmup=3, floor=None):
        units, benchmark.group = [], row
        try:
            benchmark.pedantic(lambda: units.append(job.advance()), rounds=rounds, warmup_rounds=warmup)
        finally:
            job.close()
        times = zip(benchmark.stats.stats.data, units[warmup:], strict=True)
        benchmark.extra_info["seconds_per_unit"] = seconds = statistics.median(
            time / count for time, count in times
        )
        report(row, unit, seconds * UNITS[unit])
        if floor is not None and (name, device) == (OURS, "cpu"):
            FIGURES[row, unit][FLOOR] = floor() * UNITS[unit]

    return run


def pytest_terminal_summary(terminalreporter):
    if not FIGURES:
        return
    names = [name for name in (FLOOR, OURS, *PEERS) if any(name in figures for figures in FIGURES.values())]
    rows = [["Work", *names, "Best peer ÷ nncore"], ["---"] * (len(names) + 2)]
    for (work, unit), figures in FIGURES.items():
        peers = [figure for name, figure in figures.items() if name in PEERS]
        ratio = f"{min(peers) / figures[OURS]:.2f}×" if peers and OURS in figures else ""
        rows.append(
            [f"{work} ({unit})", *(f"{figures[n]:.4g}" if n in figures else "" for n in names), ratio]
        )
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    terminalreporter.section("ratios")
    for row in rows:
        terminalreporter.line(f"| {' | '.join(map(str.ljust, row, widths))} |")
