"""Conformance, compute-sanitizer and training, side by side."""

import json
import os
import re
import subprocess
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path

import nncore
from tests.gpu.table import Row

TESTS = Path(__file__).parents[1]
BACKEND_TESTS = (
    "pytest",
    "-q",
    "-p",
    "no:cacheprovider",
    "--tb=short",
    "-k",
    "real",
    TESTS / "backends/cupy",
)
SHARED_MEMORY_OPS = (
    "argsort",
    "clip_scale",
    "cumsum",
    "embedding_bag",
    "layer_norm_backward",
    "perceptron_pass",
    "softmax",
    "top_k",
)
TIME_LIMIT = 150
"""Seconds, for each process."""

CORES = sorted(os.sched_getaffinity(0))
TRAINING_CORES, OTHER_CORES = CORES[: len(CORES) // 2] or CORES, CORES[len(CORES) // 2 :]


def run(*arguments, sanitizer=None, cores=OTHER_CORES):
    """Run a Python module. Return whether it succeeded, and its output, which is also shown if it did not."""
    command = ["timeout", TIME_LIMIT, "taskset", "-c", ",".join(map(str, cores))]
    if sanitizer:
        command += ["compute-sanitizer", "--tool", sanitizer, "--error-exitcode", 1, "--print-limit", 3]
    command = list(map(str, [*command, sys.executable, "-m", *arguments]))
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)
    if done.returncode:
        print(f"status {done.returncode}:", *command, done.stdout[-20_000:], file=sys.stderr)
    return done.returncode == 0, done.stdout


def tally(check, futures):
    successes, outputs = zip(*(future.result() for future in futures), strict=True)

    def count(pattern):
        return sum(map(int, re.findall(pattern, "\n".join(outputs))))

    passed, failed, reports = map(count, (r"(\d+) passed", r"(\d+) failed", r"SUMMARY: (\d+)"))
    result = f"{passed} passed, {failed} failed" + (f", {reports} reports" if "sanitizer" in check else "")
    return Row(check, result, all(successes) and passed > 0 and not reports)


def training_rows(futures, ptb, folder):
    outcomes = {name: future.result() for name, future in futures.items()}
    if not all(success for success, _ in outcomes.values()):
        return [Row("PTB training", "a run failed", False)]
    perplexities = {
        name: json.loads(output.splitlines()[-1])["perplexity"] for name, (_, output) in outcomes.items()
    }
    found = []
    for precision in ("reduced", "float32"):
        gpu, cpu = perplexities[precision], perplexities["cpu"]
        with nncore.use_backend("numba"):
            moved = nncore.load(folder / precision).evaluate(ptb / "ptb.test.txt").perplexity
        found += [
            Row(
                f"PTB perplexity, {precision}",
                f"{gpu:.2f}; trained on the CPU {cpu:.2f}",
                abs(gpu / cpu - 1) <= 0.02,
            ),
            Row("That file on the CPU", f"{moved:.5f}; on the GPU {gpu:.5f}", abs(moved / gpu - 1) <= 1e-5),
        ]
    same = (folder / "reduced").read_bytes() == (folder / "again").read_bytes()
    return [*found, Row("The same seed twice", "the same file" if same else "different files", same)]


def rows(parts, ptb):
    with tempfile.TemporaryDirectory() as name, ThreadPoolExecutor(32) as pool:
        folder, checks, trainings = Path(name), {}, {}

        def shares(count, *options, sanitizer=None):
            module = "tests.gpu.conforming"
            return [pool.submit(run, module, i, count, *options, sanitizer=sanitizer) for i in range(count)]

        if "training" in parts:
            module = "tests.gpu.training"
            trainings["cpu"] = pool.submit(
                run, module, ptb, "numba", "float32", folder / "cpu", cores=TRAINING_CORES
            )
            for run_name, precision in (("reduced", "reduced"), ("again", "reduced"), ("float32", "float32")):
                trainings[run_name] = pool.submit(run, module, ptb, "cupy", precision, folder / run_name)
        if "conformance" in parts:
            checks["Conformance"] = shares(3)
            checks["Tests of the backend"] = [pool.submit(run, *BACKEND_TESTS)]
        if "sanitizer" in parts:
            memory = [
                *shares(5, "--sanitized", sanitizer="memcheck"),
                # The sanitizer would report the allocation that one test means to fail.
                pool.submit(
                    run, *BACKEND_TESTS, "-k", "real and not exhausted and not billion", sanitizer="memcheck"
                ),
            ]
            checks["compute-sanitizer, memcheck"] = memory
            checks["compute-sanitizer, racecheck"] = shares(
                1, "--sanitized", *SHARED_MEMORY_OPS, sanitizer="racecheck"
            )
        yield from (tally(check, futures) for check, futures in checks.items())
        if trainings:
            yield from training_rows(trainings, ptb, folder)
