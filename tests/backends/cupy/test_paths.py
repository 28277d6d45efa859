"""Paths that small conformance cases do not reach, against NumPy in float64."""

from concurrent.futures import ThreadPoolExecutor
from functools import partial

import numpy as np
import pytest

import nncore
from nncore_backends.cupy import output_layer, products
from nncore_spec import IndexRangeError, RowGradient, Update

pytestmark = pytest.mark.slow

NUMPY = nncore.get_backend("numpy")


def normal(*shape):
    return np.random.default_rng(shape).standard_normal(shape, np.float32)


def on(backend, *arrays):
    return [backend.from_numpy(array) for array in arrays]


def widened(*arrays):
    return [array.astype("float64") if array.dtype == "float32" else array for array in arrays]


def distance(found, exact):
    return np.linalg.norm(found - exact) / np.linalg.norm(exact)


def layer_arrays(batch, width, classes):
    targets = np.random.default_rng(0).integers(classes, size=batch)
    return normal(batch, width), normal(classes, width) / width**0.5, normal(classes), targets


def values_of(gradient):
    return gradient.values if isinstance(gradient, RowGradient) else gradient


@pytest.mark.parametrize("sampled", [False, True])
@pytest.mark.parametrize(("way", "tolerance"), [("float32", 2e-6), ("split", 2e-6), ("reduced", 1e-2)])
def test_output_layer_in_stretches_and_parts(backend, monkeypatch, way, tolerance, sampled):
    limits = {"LOGIT_BYTES": 5 * 1024 * 4, "LONGEST_SUM": 24, "SPLIT_FROM_WEIGHTS": 0}
    for name, limit in {**limits, "SPLIT_FROM_ROWS": 0 if way == "split" else 1000}.items():
        monkeypatch.setattr(output_layer, name, limit)
    monkeypatch.setattr(products, "SHORTEST_BFLOAT16_PART", 128)
    arrays, op = layer_arrays(29, 20, 1000), "projection_loss"
    if sampled:
        arrays, op = (*arrays, np.arange(0, 1000, 2), normal(1000)), "sampled_projection_loss"
    precision = "reduced" if way == "reduced" else "float32"
    found = getattr(backend, op)(*on(backend, *arrays), penalty=0.1, precision=precision)
    for part, exact in zip(found, getattr(NUMPY, op)(*widened(*arrays), penalty=0.1), strict=True):
        assert distance(backend.to_numpy(values_of(part)), values_of(exact)) < tolerance
    scores = backend.to_numpy(backend.projection_log_probs(*on(backend, *arrays[:4]), precision))
    assert distance(scores, NUMPY.projection_log_probs(*widened(*arrays[:4]))) < tolerance


def test_rows_too_long_for_registers(backend):
    arrays = layer_arrays(2, 3, 45_001)
    found = backend.projection_loss(*on(backend, *arrays))
    for part, exact in zip(found, NUMPY.projection_loss(*widened(*arrays)), strict=True):
        assert distance(backend.to_numpy(part), exact) < 1e-5
    logits = normal(2, 45_001)
    assert distance(backend.to_numpy(backend.softmax(*on(backend, logits))), NUMPY.softmax(logits)) < 1e-6


@pytest.mark.parametrize("precision", ["float32", "reduced"])
@pytest.mark.parametrize(("batch", "inputs"), [(4096, 21), (5, 4090)])
def test_dense_layer_with_its_depth_in_parts(backend, monkeypatch, precision, batch, inputs):
    monkeypatch.setattr(products, "FEWEST_TILES", 0)
    x, weight, bias, gradient = (
        normal(batch, inputs),
        normal(inputs, 9) / inputs**0.5,
        normal(9),
        normal(batch, 9),
    )
    y = NUMPY.dense(*widened(x, weight, bias), "tanh")
    tolerance = 1e-2 if precision == "reduced" else 2e-6
    found = backend.dense(*on(backend, x, weight, bias), "tanh", precision=precision)
    assert distance(backend.to_numpy(found), y) < tolerance
    gradients = backend.dense_backward(*on(backend, gradient, x, weight), found, "tanh", precision=precision)
    for part, exact in zip(
        gradients, NUMPY.dense_backward(*widened(gradient, x, weight), y, "tanh"), strict=True
    ):
        assert distance(backend.to_numpy(part), exact) < tolerance


@pytest.mark.parametrize("entries", [257, 4097, 70_000])
def test_long_runs_of_one_row_add_up_exactly(backend, entries):
    generator = np.random.default_rng(entries)
    gradient = np.minimum(generator.zipf(1.5, entries), 49), generator.integers(1000, size=(entries, 5))
    found = backend.densify(RowGradient(*on(backend, *gradient), 50))
    np.testing.assert_array_equal(backend.to_numpy(found), NUMPY.densify(RowGradient(*gradient, 50)))


def test_long_rows_sort_stably(backend):
    x = normal(2, 2500).round(1)
    x[0, ::97] = np.nan
    np.testing.assert_array_equal(backend.to_numpy(backend.argsort(*on(backend, x))), NUMPY.argsort(x))
    np.testing.assert_array_equal(
        backend.to_numpy(backend.top_k(*on(backend, x), 2500)[1]), NUMPY.top_k(x, 2500)[1]
    )


def test_more_tensors_than_one_launch_takes(backend):
    def step(ops):
        updates = [
            Update(
                *on(ops, normal(size), normal(size, 1)[:, 0]),
                tuple(on(ops, *np.ones((2, size), "float32"))),
                0.1,
            )
            for size in range(0, 3700, 100)
        ]
        ops.adamw_step(updates, *on(ops, np.array(3), np.array([0.1])))
        return np.concatenate([ops.to_numpy(update.parameter) for update in updates])

    np.testing.assert_allclose(step(backend), step(NUMPY), atol=1e-6)


def test_a_recording_sees_a_weight_change_between_two_products(backend):
    x, weight, bias = on(
        backend, np.ones((2, 3), "float32"), np.ones((3, 4), "float32"), np.zeros(4, "float32")
    )
    total = backend.full((2, 4), 0)

    def step():
        for _ in range(2):
            backend.accumulate(total, backend.dense(x, weight, bias, precision="reduced"))
            backend.accumulate(weight, 1)

    backend.record(step)(11)
    assert (backend.to_numpy(total) == 3 * sum(range(1, 23))).all()


def test_a_bad_index_in_a_replay_is_raised_once(backend):
    table, index, out = on(backend, normal(3, 2), np.array([0]), normal(1, 2))

    def step():
        backend.assign(out, backend.gather(table, index))
        backend.accumulate(index, 1)

    run = backend.record(step)
    run(3)
    np.testing.assert_array_equal(backend.to_numpy(out), normal(3, 2)[2:])
    run(2)
    with pytest.raises(IndexRangeError, match="index 3 is out of range for 3 rows"):
        backend.to_numpy(out)
    assert backend.to_numpy(index) == 5


def test_threads_record_and_compute_side_by_side(backend):
    def work(amount):
        total, x = backend.full((8, 8), 0), backend.full((8, 8), amount)
        for _ in range(5):
            backend.record(lambda: backend.accumulate(total, backend.matmul(x, x)))(9)
            backend.accumulate(total, backend.matmul(x, x))
        return backend.to_numpy(total)

    with ThreadPoolExecutor(4) as pool:
        for amount, total in enumerate(pool.map(work, range(4))):
            assert (total == 50 * 8 * amount**2).all()


@pytest.mark.parametrize("replayed", [False, True])
def test_a_bad_index_is_raised_in_its_own_thread_though_another_saw_it_first(backend, replayed):
    table, index, out = on(backend, normal(3, 2), np.array([0]), normal(1, 2))

    def step():
        backend.assign(out, backend.gather(table, index))

    run = backend.record(step)
    run(1)
    backend.assign(index, *on(backend, np.array([3])))
    backend.to_numpy(out)
    with ThreadPoolExecutor(1) as guilty:
        guilty.submit(partial(run, 1) if replayed else step).result()
        with pytest.raises(IndexRangeError):
            backend.to_numpy(table)
        backend.to_numpy(backend.add(table, 1))
        with pytest.raises(IndexRangeError, match="index 3 is out of range for 3 rows"):
            guilty.submit(backend.to_numpy, out).result()
        guilty.submit(backend.to_numpy, table).result()
