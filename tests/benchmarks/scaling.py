"""Memory and time on large inputs, and training on two MPI ranks: `python -m tests.benchmarks.scaling`."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path

import psutil

import nncore
from tests.benchmarks.workloads import Lecture
from tests.scale.processes import NNCORE
from tests.scale.test_mpi import MPIEXEC

MILLION_TOKENS = "".join(f"{line}\n" for line in Lecture(vocabulary=50_000, tokens=850_000).lines())


def measured(*arguments):
    """The seconds that a command takes, and its peak private memory in MB. Mapped files do not count."""
    started, peak = time.perf_counter(), 0
    with psutil.Popen([*NNCORE, *map(str, arguments)], stdout=subprocess.DEVNULL) as process:
        while process.poll() is None:
            memory = process.memory_info()
            peak = max(peak, memory.rss - memory.shared)
            time.sleep(0.02)
    assert process.returncode == 0
    return f"{time.perf_counter() - started:.1f} s, {peak / 1e6:.0f} MB"


def repeated(path, text, times):
    with path.open("w") as file:
        for _ in range(times):
            file.write(text)
    return path


def large_inputs(folder):
    model, classifier, lines = folder / "lm.nnc", folder / "classifier.nnc", MILLION_TOKENS.splitlines()
    for millions in (2, 20, 200):  # The first run also fills the kernel cache.
        text = repeated(folder / "text.txt", MILLION_TOKENS, millions)
        training = measured("lm", "train", text, "-o", model, "--max-steps", 1000, "-q")
        print(f"| `lm train --max-steps 1000` | {millions} M tokens | {training} |", flush=True)
    nncore.LanguageModel.train(Lecture(vocabulary=1000).lines(), preset="fast", max_steps=10).save(model)
    nncore.TextClassifier.train([(line, str(len(line) % 5)) for line in lines[:5000]]).save(classifier)
    for command in (["lm", "score", model], ["classify", "predict", classifier]):
        for millions in (1, 1, 10):
            result = measured(*command, repeated(folder / "text.txt", MILLION_TOKENS, millions))
            print(f"| `{command[0]} {command[1]}` | {millions} M tokens | {result} |", flush=True)


def as_a_rank():
    nncore.get_backend().set_threads(1)
    lines, steps = Lecture(tokens=900_000).lines(), 60
    for preset, changes in (("default", {}), ("default", {"batch_size": 4096}), ("lecture", {})):
        reports = []
        with nncore.training.job(mpi="--mpi" in sys.argv) as job:
            nncore.LanguageModel.train(
                lines,
                preset=preset,
                max_steps=steps,
                holdout=0,
                class_steps=0,  # Making the classes would take as long as these few steps.
                progress=lambda now, reports=reports: reports.append((now.step, time.perf_counter())),
                **changes,
            )
        if job.is_leader:
            (first, started), (last, ended) = reports[0], reports[-1]
            sent = f"{job.process_group.bytes_sent / steps / 1e6:.1f} MB sent"
            step = f"{(ended - started) / (last - first) * 1e3:.1f} ms"
            print(f"| {preset} {changes} | {job.process_group.size} ranks | {step} | {sent} |", flush=True)


if __name__ == "__main__":
    if "--rank" in sys.argv:
        as_a_rank()
    else:
        with tempfile.TemporaryDirectory() as scratch:
            large_inputs(Path(scratch))
        rank = [sys.executable, "-m", __spec__.name, "--rank"]
        subprocess.run(rank, check=True)
        subprocess.run([MPIEXEC, "-n", "2", *rank, "--mpi"], check=True)
