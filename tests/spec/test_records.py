import inspect
import re
import subprocess
import sys
from pathlib import Path

import numpy as np
import pytest

from nncore.conformance.trees import arrays_in
from nncore_spec.backend import Definitions
from nncore_spec.cases import cases_of
from nncore_spec.manual import is_primitive, manual
from nncore_spec.records import OPS

SHELL_SAFE = re.compile(r"[\w.,=+-]+")


def test_the_manual_is_up_to_date():
    written = (Path(__file__).parents[2] / "spec" / "OPS.md").read_text(encoding="utf-8")
    assert written == manual(), "run: python -m nncore_spec.manual > spec/OPS.md"


def test_every_op_has_a_record_and_a_formula():
    methods = {name for name, _ in inspect.getmembers(Definitions, inspect.isfunction) if name[0] != "_"}
    assert methods == OPS.keys()
    assert all(getattr(Definitions, name).__doc__ for name in OPS)


def test_there_are_at_most_thirty_primitives():
    assert 0 < sum(map(is_primitive, OPS)) <= 30


def test_every_primitive_states_its_own_tolerance():
    assert [name for name, op in OPS.items() if is_primitive(name) and op.tolerance.roundoffs is None] == []


def test_case_names_can_be_typed_in_a_shell():
    names = [case.name for op in OPS.values() for case in cases_of(op)]
    assert [name for name in names if not SHELL_SAFE.fullmatch(name)] == []


@pytest.mark.parametrize("op", OPS)
def test_a_name_and_a_round_decide_the_arguments(op):
    case = cases_of(OPS[op])[0]
    first, again, later = (arrays_in(case.arguments(round_)) for round_ in (0, 0, 1))
    np.testing.assert_equal(first, again)
    assert [x.shape for x in first.values()] == [x.shape for x in later.values()]
    assert not first or any(first[path].tobytes() != later[path].tobytes() for path in first)


@pytest.mark.parametrize(
    ("op", "sizes"),
    [
        ("matmul", ["rows", "depth", "columns"]),
        ("dense", ["batch", "inputs", "outputs"]),
        ("dense_backward", ["batch", "inputs", "outputs"]),
        ("projection_loss", ["batch", "width", "classes"]),
        ("sampled_projection_loss", ["batch", "width", "count"]),
    ],
)
def test_each_size_of_a_product_straddles_every_tile_edge(op, sizes):
    edges = {edge + by for edge in (4, 6, 8, 16, 32, 64, 128, 256) for by in (-1, 0, 1)}
    for variant in OPS[op].variants:
        for size in sizes:
            met = {case.settings.get(size, 0) for case in cases_of(OPS[op]) if case.variant == variant}
            assert edges <= met
            assert max(met) > 512


def test_importing_the_specification_draws_no_samples_and_loads_no_backend():
    code = "import sys, nncore_spec; print(*sys.modules)"
    loaded = set(subprocess.check_output([sys.executable, "-c", code], text=True).split())
    assert not loaded & {"nncore", "nncore_backends", "numba", "numpy.random", "nncore_spec.error_model"}
