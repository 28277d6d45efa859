import json
import math

import typer
from typer.testing import CliRunner

from nncore import use_backend
from nncore.cli.lectures import lectures
from nncore_backends.numpy.backend import ArrayBackend
from nncore_spec.lecture_examples import EXAMPLES


def run(*arguments):
    app = typer.Typer()
    app.command()(lectures)
    return CliRunner().invoke(app, arguments, catch_exceptions=False)


def test_it_prints_printed_and_computed_values_with_the_errata():
    result = run("--backend", "reference")
    assert result.exit_code == 0
    assert "printed  [0.5, -0.5, 2, 12, -4]  (differs: erratum 1)" in result.stdout
    assert "float64  [0.5, -0.5, 2, 12, -3]  ok" in result.stdout
    assert "Erratum 4: " in result.stdout
    assert result.stderr == f"{len(EXAMPLES)} of {len(EXAMPLES)} examples passed on reference.\n"


def test_a_faulty_backend_gives_status_1_and_valid_json():
    class Faulty(ArrayBackend):
        def tanh(self, x):
            return x * math.nan

    with use_backend(Faulty()):
        text, data = run(), run("--json", "--dtype", "float64")
    assert text.exit_code == data.exit_code == 1
    assert text.stdout.count("FAILED: element 0 is nan") == 2
    records = json.loads(data.stdout)
    assert len(records) == len(EXAMPLES)
    assert [(r["name"], r["computed"]) for r in records if not r["passed"]] == [("tanh", [None] * 5)]
