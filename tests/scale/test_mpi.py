"""Training on real `mpiexec` ranks."""

import os
import shutil
import subprocess
import sys
import sysconfig

import numpy as np
import psutil
import pytest

from nncore.cli import main
from nncore.io import model_file
from tests.scale.processes import NNCORE, wait_for

MPIEXEC = shutil.which("mpiexec", path=os.pathsep.join([sysconfig.get_path("scripts"), os.environ["PATH"]]))
TWO_RANKS = [MPIEXEC, "-n", "2", *NNCORE]

pytestmark = [pytest.mark.slow, pytest.mark.skipif(MPIEXEC is None, reason="there is no mpiexec")]


@pytest.mark.parametrize(
    ("kind", "options"),
    [
        ("lm", []),
        ("lm", ["--optimiser", "sparse-adamw", "--clip", "0.5"]),
        ("lm", ["--optimiser", "muon", "--precision", "float32"]),
        ("classify", []),
    ],
)
def test_two_ranks_match_one(files, kind, options, tmp_path):
    command = [*files[kind], *options, "--max-steps", "60"]
    assert main([*command, "-o", str(tmp_path / "one.nnc")]) == 0
    result = subprocess.run(
        [*TWO_RANKS, *command, "-o", tmp_path / "two.nnc"], capture_output=True, text=True, timeout=200
    )
    assert (result.returncode, result.stderr.count("wrote ")) == (0, 1), result.stderr

    one, two = (model_file.read(tmp_path / name) for name in ("one.nnc", "two.nnc"))
    for alone, together in zip(one.header["history"], two.header["history"], strict=True):
        assert together == pytest.approx(alone, rel=1e-4)
    for name, array in one.arrays.items():
        # A classifier's table is stored in whole steps, so a value may round the other way.
        step = 1 if array.dtype == np.int8 else 0
        np.testing.assert_allclose(two.arrays[name], array, rtol=1e-3, atol=step or 1e-3, err_msg=name)


def test_a_killed_rank_ends_the_job_which_then_resumes(files, tmp_path):
    options = ["--epochs", "1", "--softmax", "classes", "-q", "--resume", "--checkpoint-seconds", "0"]
    command = [*TWO_RANKS, *files["lm"], *options, "-o"]
    subprocess.run([*command, tmp_path / "unbroken.nnc"], check=True, timeout=200)
    with subprocess.Popen([*command, tmp_path / "model.nnc"], stdout=subprocess.DEVNULL) as job:
        wait_for((tmp_path / "model.nnc.checkpoint").exists, job)
        family = psutil.Process(job.pid).children(recursive=True)
        [process for process in family if "nncore" in process.cmdline()][-1].kill()
        assert job.wait(60) != 0
    assert not (tmp_path / "model.nnc").exists()
    subprocess.run([*command, tmp_path / "model.nnc"], check=True, timeout=200)
    assert (tmp_path / "model.nnc").read_bytes() == (tmp_path / "unbroken.nnc").read_bytes()


@pytest.mark.parametrize(
    ("other", "message"), [("missing.txt", "rank 1: cannot read"), ("labelled.txt", "ranks differ")]
)
def test_an_error_on_one_rank_ends_them_all(files, other, message, tmp_path):
    first = [*NNCORE, *files["lm"], "-o", tmp_path / "model.nnc"]
    second = [tmp_path / other if part == files["lm"][2] else part for part in first]
    result = subprocess.run(
        [MPIEXEC, "-n", "1", *first, ":", "-n", "1", *second], capture_output=True, text=True, timeout=100
    )
    assert result.returncode != 0
    assert message in result.stderr


BRANCHING = """
from nncore import losses, nn, training

class Branching(nn.Sequential):
    def forward(self, x):
        return self[job.process_group.rank](x)

net = Branching(nn.Dense(1, 1), nn.Dense(1, 1))
with training.job(mpi=True) as job:
    training.fit_arrays(net, losses.squared_error, [[1.0], [2.0]], [1.5, 2.5])
"""


def test_ranks_that_use_different_weights_are_refused():
    command = [MPIEXEC, "-n", "2", sys.executable, "-c", BRANCHING]
    environment = {**os.environ, "NNCORE_BACKEND": "numpy"}
    result = subprocess.run(command, env=environment, capture_output=True, text=True, timeout=100)
    assert (result.returncode != 0, "different weights" in result.stderr) == (True, True), result.stderr


def test_standard_input_is_refused(tmp_path):
    command = [*TWO_RANKS, "lm", "train", "-", "-o", tmp_path / "model.nnc"]
    result = subprocess.run(command, input="a b", capture_output=True, text=True, timeout=100)
    assert "standard input" in result.stderr


def test_a_lone_rank_lets_its_caller_catch_an_error():
    code = (
        "import contextlib, nncore\nwith contextlib.suppress(KeyError), nncore.training.job(mpi=True): {}[0]"
    )
    subprocess.run([MPIEXEC, "-n", "1", sys.executable, "-c", code], check=True, timeout=100)


def test_a_launcher_that_only_says_pmix_gives_one_job(files, tmp_path):
    # The library needs PMI_SIZE to start, and nncore must not see it.
    code = (
        "import os, sys, nncore.cli, mpi4py.MPI; del os.environ['PMI_SIZE']; os.environ['PMIX_RANK'] = '0'; "
        "sys.exit(nncore.cli.main())"
    )
    command = [*files["lm"], "--max-steps", "2", "--backend", "numpy", "-o", tmp_path / "model.nnc"]
    result = subprocess.run(
        [MPIEXEC, "-n", "2", sys.executable, "-c", code, *command],
        capture_output=True,
        text=True,
        timeout=100,
    )
    assert (result.returncode, result.stderr.count("wrote ")) == (0, 1), result.stderr


def test_independent_runs_need_no_mpi(files, tmp_path):
    def run(*options):
        command = ["-n", "1", *NNCORE, *files["lm"], "--max-steps", "2", "--backend", "numpy", *options, "-o"]
        both = [MPIEXEC, *command, tmp_path / "a.nnc", ":", *command, tmp_path / "b.nnc"]
        return subprocess.run(both, capture_output=True, text=True, timeout=100).stderr

    assert "--no-mpi if they are independent" in run()
    assert run("--no-mpi").count("wrote ") == 2


def test_ranks_share_the_cores_in_python_too():
    code = (
        "import nncore, nncore_jit.threads as threads\n"
        "with nncore.training.job(mpi=True): assert threads.thread_count() == 1"
    )
    cores = sorted(os.sched_getaffinity(0))[:2]
    subprocess.run(
        [MPIEXEC, "-n", "2", sys.executable, "-c", code],
        preexec_fn=lambda: os.sched_setaffinity(0, cores),
        check=True,
        timeout=100,
    )
