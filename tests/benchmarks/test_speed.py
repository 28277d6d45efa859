"""nncore beside PyTorch and JAX. `make bench` runs this."""

import subprocess
import sys

import pytest

import nncore
from tests.benchmarks import floors
from tests.benchmarks.contenders import contender
from tests.benchmarks.contenders.ours import BACKENDS
from tests.benchmarks.workloads import Lecture, SmallNet

OTHER_SHAPES = [
    Lecture(batch=1),
    Lecture(batch=64, vocabulary=100, context=3, embedding=97, hidden=333),
    Lecture(batch=4096, vocabulary=100, context=2, embedding=16, hidden=64),
    Lecture(batch=7, vocabulary=3001, context=4, embedding=33, hidden=97),
    Lecture(batch=4096, vocabulary=5003, context=4, embedding=97, hidden=333),
    Lecture(batch=250, vocabulary=2000, context=8, embedding=256, hidden=2048),
    Lecture(batch=100, vocabulary=200_000, context=3, embedding=64, hidden=97),
]


@pytest.mark.parametrize("size", ["small", "medium", "large"])
@pytest.mark.parametrize("precision", ["float32", "reduced"])
def test_lecture_training(measure, name, device, precision, size):
    if precision == "reduced" and not nncore.get_backend(BACKENDS[device]).has_reduced_precision:
        pytest.skip("this processor has no bfloat16 arithmetic")
    batch = {"small": (32, 128), "medium": (128, 512), "large": (512, 4096)}[size][device == "cuda"]
    work = Lecture(batch, precision)
    job = contender(name).lecture_training(work, device)
    measure(f"`lecture` step, {precision}, batch {batch}", "ms", job, floor=lambda: floors.training(work))


def test_small_net(measure, name, device):
    measure("Small net step", "µs", contender(name).small_net_training(SmallNet(), device))


def test_scoring(measure, name, device):
    work = Lecture(tokens=10_000 if device == "cpu" else 1_000_000)
    job = contender(name).scoring(work, device)
    measure("Exact scoring, one token", "µs", job, rounds=3, warmup=1, floor=lambda: floors.scoring(work))


def test_next_words(measure, name, device):
    measure("One `next_words` call", "µs", contender(name).next_words(Lecture(), device))


@pytest.mark.parametrize(
    "work", OTHER_SHAPES, ids=lambda work: f"{work} batch {work.batch}".replace(" ", "_")
)
def test_other_shapes(measure, name, device, work):
    job = contender(name).lecture_training(work, device)
    measure(
        f"Step of {work}, batch {work.batch}",
        "ms",
        job,
        rounds=5,
        warmup=2,
        floor=lambda: floors.training(work),
    )


def test_peak_memory(report, name, device):
    """A whole process that trains the `lecture` preset on a text as long as the Penn Treebank."""
    script = (
        "from pathlib import Path\n"
        "from tests.benchmarks.contenders import contender\n"
        "from tests.benchmarks.workloads import Lecture\n"
        f"job = contender({name!r}).lecture_training({Lecture(tokens=900_000)!r}, {device!r})\n"
        "for _ in range(8): job.advance()\n"
        "job.close()\n"
        "print(Path('/proc/self/status').read_text().split('VmHWM:')[1].split()[0])\n"
    )
    kilobytes = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout
    report("Peak memory of training", "MB", int(kilobytes) / 1024)
