"""What all commands share: help, the version, and the ways in which they end."""

import os
import pkgutil
import subprocess
import sys
import warnings
from importlib.metadata import version

import pytest
import typer

from nncore.cli import main
from nncore.cli.commands import COMMANDS
from nncore.errors import warn
from nncore.model import load
from tests.formats.test_stored_files import FOLDERS


def every_command():
    for name, (place, _) in COMMANDS.items():
        definition = pkgutil.resolve_name(place)
        if isinstance(definition, typer.Typer):
            yield from (([name, sub], one) for sub, one in typer.main.get_group(definition).commands.items())
        else:
            holder = typer.Typer(add_completion=False)
            holder.command()(definition)
            yield [name], typer.main.get_command(holder)


def test_every_option_is_explained_and_spelt_out_on_a_narrow_terminal(capsys, monkeypatch):
    monkeypatch.setenv("COLUMNS", "60")
    for words, command in every_command():
        assert main([*words, "-h"]) == 0
        shown = capsys.readouterr().out
        assert command.help, words
        for parameter in command.params:
            assert parameter.help, (words, parameter.name)
            assert parameter.param_type_name == "argument" or parameter.opts[0] in shown


def test_the_version_is_that_of_the_distribution(capsys):
    assert (main(["--version"]), capsys.readouterr().out) == (0, f"nncore {version('nncore-nlp')}\n")


@pytest.mark.parametrize(
    ("arguments", "message"),
    [([], "Commands:\n"), (["vectors"], "Commands:\n"), (["inof"], "Did you mean 'info'? See --help.\n")],
)
def test_a_missing_or_mistyped_command_gets_help(arguments, message, capsys):
    assert main(arguments) == 2
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(
    ("error", "status", "message"),
    [
        (KeyboardInterrupt(), 130, ""),
        (EOFError("no end marker"), 1, "nncore: an input ends too early: no end marker"),
        (MemoryError(), 1, "nncore: out of memory"),
    ],
)
def test_mishaps_give_no_traceback(error, status, message, capsys, monkeypatch):
    def fail(*_):
        raise error

    monkeypatch.setattr("nncore.cli.facts.load", fail)
    assert (main(["info", "model.nnc"]), capsys.readouterr().err.strip()) == (status, message)


@pytest.mark.parametrize(("action", "status", "prefix"), [("always", 0, "warning: "), ("error", 1, "")])
def test_a_warning_is_one_line_and_is_not_repeated(action, status, prefix, capsys, monkeypatch):
    def load_with_warnings(*arguments):
        warn("left out \x1b")
        warn("left out \x1b")
        return load(*arguments)

    monkeypatch.setattr("nncore.cli.facts.load", load_with_warnings)
    with warnings.catch_warnings(action=action):
        assert main(["info", str(FOLDERS[0] / "count.nnc")]) == status
    assert capsys.readouterr().err == f"nncore: {prefix}left out \\x1b\n"


def test_training_outlives_standard_error(tmp_path):
    (tmp_path / "text.txt").write_text("the cat sat on the mat\n" * 40)
    reading, writing = os.pipe()
    os.close(reading)
    command = "lm train text.txt -o lm.nnc --preset fast --max-steps 2 --backend numpy --resume"
    status = subprocess.call([sys.executable, "-m", "nncore", *command.split()], cwd=tmp_path, stderr=writing)
    os.close(writing)
    assert (status, (tmp_path / "lm.nnc").exists()) == (0, True)


def test_a_fault_of_our_own_keeps_its_traceback(monkeypatch):
    monkeypatch.setattr("nncore.cli.facts.load", None)
    with pytest.raises(TypeError):
        main(["info", "model.nnc"])


def test_closed_streams_take_what_is_written_to_them(monkeypatch, capsys):
    with monkeypatch.context() as patch:
        patch.setattr(sys, "stdout", None)
        assert main(["--version"]) == 0
    monkeypatch.setattr(sys, "stderr", None)
    assert (main(["info", "missing.nnc"]), capsys.readouterr().out) == (1, "")


def test_a_count_model_starts_no_backend(tmp_path, monkeypatch):
    monkeypatch.setenv("NNCORE_BACKEND", "missing")
    (tmp_path / "text.txt").write_text("the cat\n")
    for name, status in (("count", 0), ("neural", 1)):
        assert main(["lm", "score", str(FOLDERS[0] / f"{name}.nnc"), str(tmp_path / "text.txt")]) == status


def test_help_loads_no_numerical_library_and_suits_any_locale():
    code = "import sys, nncore.cli; nncore.cli.main(['--help']); assert 'numpy' not in sys.modules"
    environment = {**os.environ, "LC_ALL": "C", "PYTHONUTF8": "0", "PYTHONCOERCECLOCALE": "0"}
    shown = subprocess.run([sys.executable, "-c", code], env=environment, capture_output=True, check=True)
    assert "classify" in shown.stdout.decode("ascii")
