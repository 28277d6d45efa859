"""Checks that reach beyond one op: random test vectors, calls from several threads, the lectures."""

from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.conformance.check import Check, require, skip_if_pure_python
from nncore.conformance.comparison import identical
from nncore.conformance.trial import Trial
from nncore.lectures import DTYPES, run_example
from nncore_spec import Backend, DType
from nncore_spec.cases import Case
from nncore_spec.lecture_examples import EXAMPLES, Example
from nncore_spec.random import UNIFORM_BITS
from nncore_spec.random_vectors import SHUFFLE_VECTORS, UNIFORM_VECTORS, ShuffleVector, UniformVector
from nncore_spec.records import OPS

THREADS, CALLS = 4, 16
CONCURRENT: dict[str, dict[str, Any]] = {
    "matmul": {"rows": 131, "depth": 259, "columns": 67},
    "dense_backward": {"batch": 131, "inputs": 259, "outputs": 67},
    "projection_log_probs": {"batch": 67, "width": 33, "classes": 1031},
    "projection_loss": {"batch": 67, "width": 33, "classes": 1031},
    "sampled_projection_loss": {"batch": 67, "width": 33, "classes": 1031, "count": 259},
    "adamw_step": {"shape": (1031, 33), "entries": 515},
}
"""The ops that are likeliest to keep scratch space between calls."""


def random_vector_checks() -> Iterator[Check]:
    for i, uniform in enumerate(UNIFORM_VECTORS):
        yield Check("random-vectors", f"uniform-{i}", partial(_verify_uniform, uniform))
    for i, shuffle in enumerate(SHUFFLE_VECTORS):
        yield Check("random-vectors", f"shuffled_batch-{i}", partial(_verify_shuffle, shuffle))


def thread_checks() -> Iterator[Check]:
    for op, settings in CONCURRENT.items():
        yield Check("threads", op, partial(_verify_threads, Case(OPS[op], "float32", settings)), large=True)


def lecture_checks() -> Iterator[Check]:
    for dtype in DTYPES:
        for example in EXAMPLES:
            yield Check("lectures", f"{dtype},{example.name}", partial(_verify_example, example, dtype))


def _verify_uniform(vector: UniformVector, backend: Backend) -> None:
    clock = backend.from_numpy(np.array([vector.seed, vector.step]))
    numbers = backend.uniform((len(vector.integers),), clock, vector.stream, vector.offset)
    found = tuple((backend.to_numpy(numbers) * 2**UNIFORM_BITS).tolist())
    require(found == vector.integers, f"uniform gave {found} times 2⁻²⁴, not {vector.integers}")


def _verify_shuffle(vector: ShuffleVector, backend: Backend) -> None:
    clock = backend.from_numpy(np.array([vector.seed, vector.step]))
    batch = backend.shuffled_batch(vector.total, len(vector.batch), clock, vector.stream)
    found = tuple(backend.to_numpy(batch).tolist())
    require(found == vector.batch, f"shuffled_batch gave {found}, not {vector.batch}")


def _verify_threads(case: Case, backend: Backend) -> None:
    skip_if_pure_python(backend)
    samples = [case.arguments(round_) for round_ in range(THREADS)]

    def outputs(i: int) -> dict[str, NDArray[Any]]:
        trial = Trial(backend, case.op, samples[i % THREADS]).call()
        return trial.read(trial.outputs())

    alone = [outputs(i) for i in range(THREADS)]
    with ThreadPoolExecutor(THREADS) as pool:
        for i, together in enumerate(pool.map(outputs, range(CALLS))):
            for path, found in together.items():
                same = identical(found, alone[i % THREADS][path])
                require(same, f"{case.op.name}: {path} differs when {THREADS} threads call at once")


def _verify_example(example: Example, dtype: DType, backend: Backend) -> None:
    outcome = run_example(example, dtype, backend)
    require(outcome.passed, f"{example.source}: {outcome.problem}")
