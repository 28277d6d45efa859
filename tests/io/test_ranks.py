"""Launchers, played by their environment variables, and an MPI library that sees one rank."""

import os
import sys
from types import SimpleNamespace

import pytest

from nncore import SettingError
from nncore.io.ranks import fair_threads, joined_ranks


@pytest.fixture
def launch(monkeypatch):
    world = SimpleNamespace(rank=0, size=1, allgather=lambda value: [value], Free=lambda: None)
    world.Split_type = lambda _: world
    library = SimpleNamespace(COMM_WORLD=world, COMM_TYPE_SHARED=None)
    monkeypatch.setitem(sys.modules, "mpi4py", SimpleNamespace(MPI=library))

    def size(variables, mpi):
        monkeypatch.setattr(os, "environ", dict(pair.split("=") for pair in variables.split()))
        with joined_ranks(mpi) as ranks:
            return ranks.size

    return size


@pytest.mark.parametrize(
    ("variables", "mpi"),
    [
        ("PMI_SIZE=4", None),
        ("OMPI_COMM_WORLD_SIZE=4 SLURM_STEP_NUM_TASKS=1", None),
        ("PMIX_RANK=0 SLURM_STEP_NUM_TASKS=4 SLURM_NTASKS=8", None),
        ("PMIX_RANK=0 SLURM_NTASKS=4", None),
        ("PMIX_RANK=3", None),
        ("SLURM_STEP_NUM_TASKS=4", True),
    ],
)
def test_ranks_that_the_library_does_not_see_are_refused(launch, variables, mpi):
    with pytest.raises(SettingError, match=r"started 4 ranks.*--no-mpi"):
        launch(variables, mpi)
    assert launch(variables, False) == 1


@pytest.mark.parametrize(
    "variables", ["", "PMI_SIZE=1 PMIX_RANK=0", "PMIX_RANK=0 SLURM_NTASKS=1", "SLURM_STEP_NUM_TASKS=4"]
)
def test_a_lone_or_independent_process_needs_no_mpi(launch, variables, monkeypatch):
    monkeypatch.setitem(sys.modules, "mpi4py", None)
    assert launch(variables, None) == 1
    with pytest.raises(SettingError, match="`mpi` extra"):
        launch(variables, True)


def test_a_batch_script_is_one_process(launch):
    assert launch("SLURM_NTASKS=4", True) == 1


@pytest.mark.parametrize(
    ("allowed", "quota", "threads"),
    [
        ([range(16)] * 4, 128, 4),
        ([range(8), range(8), range(8, 16), range(8, 16)], 128, 4),
        ([range(128)] * 4, 8, 2),
        ([range(2)] * 4, 128, 1),
    ],
)
def test_ranks_share_the_cores_that_they_may_use(allowed, quota, threads):
    assert {fair_threads(list(map(set, allowed)), rank, quota) for rank in range(4)} == {threads}
