"""Real processes that are killed, interrupted, or lose their output."""

import resource
import signal
import subprocess

import pytest

import nncore
from nncore.cli import main
from nncore.io import model_file
from tests.scale.processes import NNCORE, wait_for

pytestmark = pytest.mark.slow

LONG = {"lm": ["--epochs", "20", "--patience", "1000"], "classify": ["--epochs", "400", "--patience", "1000"]}


def checkpoint_step(path):
    return model_file.read(path).header["state"]["step"] if path.exists() else 0


@pytest.mark.parametrize("kind", LONG)
def test_resuming_after_kill_9_gives_the_same_file(files, kind, tmp_path):
    command, checkpoint = [*files[kind], *LONG[kind], "-q"], tmp_path / "model.nnc.checkpoint"
    assert main([*command, "-o", str(tmp_path / "unbroken.nnc")]) == 0
    command += ["-o", str(tmp_path / "model.nnc"), "--resume"]
    for step in (100, 1000):
        with subprocess.Popen([*NNCORE, *command, "--checkpoint-seconds", "0"]) as process:
            wait_for(lambda step=step: checkpoint_step(checkpoint) >= step, process)
            process.kill()
    assert not (tmp_path / "model.nnc").exists()
    assert main([*command, "--seed", "1"]) == 1
    assert main(command) == 0
    assert (tmp_path / "model.nnc").read_bytes() == (tmp_path / "unbroken.nnc").read_bytes()
    assert not checkpoint.exists()


@pytest.mark.parametrize("kind", LONG)
def test_ctrl_c_keeps_a_partial_model_and_the_old_one(files, kind, tmp_path):
    output = tmp_path / "model.nnc"
    output.write_text("the old model")
    command = [
        *files[kind],
        "--epochs",
        "5000",
        "--patience",
        "5000",
        "-q",
        "-o",
        output,
        "--checkpoint-seconds",
        "0",
    ]
    with subprocess.Popen(
        [*NNCORE, *command],
        stderr=subprocess.PIPE,
        text=True,
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    ) as process:
        wait_for((tmp_path / "model.nnc.checkpoint").exists, process)
        process.send_signal(signal.SIGINT)
        assert "model.nnc.partial" in process.communicate(timeout=60)[1]
    assert process.returncode == 130
    assert output.read_text() == "the old model"
    assert nncore.load(tmp_path / "model.nnc.partial").history.epochs


def test_a_write_that_runs_out_of_room_spares_the_old_model(files, tmp_path):
    output = tmp_path / "model.nnc"
    command = [*files["lm"], "--max-steps", "2", "-q", "-o", str(output)]
    assert main(command) == 0
    before, names = output.read_bytes(), set(tmp_path.iterdir())
    result = subprocess.run(
        [*NNCORE, *command, "--hidden-size", "512"],
        preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_FSIZE, (500_000, 500_000)),
        capture_output=True,
        text=True,
    )
    assert result.returncode == 1
    assert result.stderr.splitlines()[-1] == f"nncore: cannot write {output}: File too large"
    assert (output.read_bytes(), set(tmp_path.iterdir())) == (before, names)


@pytest.mark.parametrize("command", [["lm", "score"], ["lm", "eval"], ["classify", "predict"]])
def test_lost_output_gives_no_traceback(files, command, tmp_path):
    model = str(tmp_path / "model.nnc")
    assert main([*files[command[0]], "--max-steps", "2", "-q", "-o", model]) == 0
    arguments = [*command, model, str(tmp_path / "text.txt")]
    assert main(arguments) == 0  # Compiles the kernels, which says so.

    with subprocess.Popen([*NNCORE, *arguments], stdout=subprocess.PIPE, stderr=subprocess.PIPE) as process:
        process.stdout.close()
        assert process.stderr.read() == b""
    with open("/dev/full", "w") as full:  # noqa: PTH123
        result = subprocess.run([*NNCORE, *arguments], stdout=full, stderr=subprocess.PIPE, text=True)
    assert (result.returncode, result.stderr) == (1, "nncore: No space left on device\n")
