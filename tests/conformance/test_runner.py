import inspect
import json
import shlex

import numpy as np
import pytest

import nncore
from nncore import registry
from nncore.cli import main
from nncore.conformance import conform
from nncore.conformance.benchmark import benchmark
from nncore.conformance.check import Mismatch, oracle_for
from nncore.conformance.comparison import compare
from nncore.conformance.testing import conformance_test
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec.error_model import Estimate
from nncore_spec.records import OPS
from tests.conformance.faults import FAULTS

NAN, INFINITY = float("nan"), float("inf")


@pytest.fixture
def faulty(monkeypatch):
    """A backend with a wrong softmax, under the name `faulty`."""
    backend = FAULTS["softmax_without_the_max_shift"][1]()
    monkeypatch.setitem(registry.installed()._built, "faulty", backend)
    return backend


@pytest.mark.parametrize(
    ("found", "expected"),
    [(NAN, 1), (1, NAN), (INFINITY, 1), (1, INFINITY), (INFINITY, -INFINITY), (INFINITY, NAN)],
)
def test_nan_and_infinity_never_pass_by_accident(found, expected):
    with pytest.raises(Mismatch):
        compare(
            "x", np.array([found], float), Estimate(np.array([expected], float), np.array([1e300]), "float64")
        )


def test_no_backend_is_its_own_oracle():
    for name in ("reference", "numpy"):
        assert oracle_for(nncore.get_backend(name)).name != name
    report = conform("numpy", ["transpose"])
    assert {result.case.split(",")[0] for result in report.having("skipped")} == {"float64", "int64"}


def test_the_report_tells_native_composed_and_missing_apart():
    class Unfinished(ArrayBackend):
        name = "unfinished"

        def cumsum(self, x):
            raise NotImplementedError

    tallies = conform(Unfinished(), ["sqrt", "cumsum", "tick"], quick=True).tallies()
    assert {tally.op: (tally.implementation, tally.failed > 0) for tally in tallies} == {
        "sqrt": ("native", False),
        "cumsum": ("missing", True),
        "tick": ("composed", False),
    }


def test_an_error_is_laid_at_the_op_that_raised_it():
    class Unfinished(ArrayBackend):
        name = "unfinished"

        def assign(self, target, source):
            raise NotImplementedError

        def exp(self, x):
            return 1 / 0

    sqrt, softmax = conform(Unfinished(), ["sqrt", "softmax"], "float32").failures
    assert (sqrt.implementation, sqrt.detail) == ("native", "assign is not implemented")
    line = inspect.unwrap(Unfinished.exp).__code__.co_firstlineno + 1
    assert softmax.detail == f"ZeroDivisionError: division by zero (test_runner.py, line {line})"


def test_a_skip_is_not_a_pass(capsys):
    assert main(["conform", "--backend", "reference", "--op", "threads", "--json"]) == 0
    report = json.loads(capsys.readouterr().out)
    assert (report["passed"], report["failed"]) == (0, 0)
    assert report["skip_reasons"] == {"too large for pure Python": report["skipped"]}


def test_a_failure_prints_a_line_that_reproduces_it(faulty, capsys):
    assert main(["conform", "--backend", "faulty", "--op", "softmax", "--op", "tick", "--quick"]) == 1
    lines = capsys.readouterr().out.splitlines()
    at = next(i for i, line in enumerate(lines) if line.startswith("softmax failed: "))
    assert main([*shlex.split(lines[at + 1])[1:], "--json"]) == 1
    report = json.loads(capsys.readouterr().out)
    assert report["passed"] == 0
    assert [f"softmax failed: {failure['detail']}" for failure in report["failures"]] == [lines[at]]


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        ("conform --backend numpy --op sofmax", "there is no op 'sofmax'"),
        ("conform --backend numpy --op exp --case float16", "there is no case 'float16' of exp"),
        ("conform --backend numpy --op threads --quick", "there is no quick case of threads"),
        ("bench --backend numpy --op dtype", "there is no benchmark of 'dtype'"),
        ("bench --backend reference", "choose another"),
    ],
)
def test_a_mistake_gives_one_line(arguments, message, capsys):
    assert main(arguments.split()) == 1
    printed = capsys.readouterr()
    assert printed.out == ""
    assert len(printed.err.strip().splitlines()) == 1
    assert message in printed.err


def test_the_pytest_helper_fails_a_faulty_op_only(faulty):
    test = conformance_test("faulty", quick=True)
    test("tick")
    with pytest.raises(pytest.fail.Exception, match="nncore conform --backend faulty --op softmax --case"):
        test("softmax")


def test_bench_rates_arithmetic_and_memory_traffic(capsys):
    assert main(shlex.split("bench --backend numpy --op matmul --op add --seconds 0.001 --json")) == 0
    product, addition = json.loads(capsys.readouterr().out)["ops"]
    assert (product["unit"], addition["unit"]) == ("GFLOP/s", "GB/s")
    assert product["rate"] * product["seconds"] * 1e9 == pytest.approx(2 * 512 * 1500 * 300)
    assert addition["rate"] * addition["seconds"] * 1e9 == pytest.approx(3 * 4 * 512 * 1500)


@pytest.mark.slow
def test_every_workload_runs():
    timed = [timing.op for timing in benchmark("numpy", seconds=0.001)]
    assert set(OPS) - set(timed) == {"dtype", "reshape", "tick"}
