"""The processes that `mpiexec` or `srun` started to do one job together."""

import os
import traceback
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from typing import TypeVar

from nncore.errors import NncoreError, SettingError
from nncore.io.messages import message_stream
from nncore_jit.processors import ENVIRONMENT_VARIABLE, allowed_processors, cgroup_quota

T = TypeVar("T")

SIZE_VARIABLES = ("OMPI_COMM_WORLD_SIZE", "PMI_SIZE", "MV2_COMM_WORLD_SIZE")
"""Where the launchers of Open MPI, of MPICH and Slurm's pmi2, and of MVAPICH give the number of ranks."""
SLURM_SIZE_VARIABLES = ("SLURM_STEP_NUM_TASKS", "SLURM_NTASKS")
"""Slurm sets these for any tasks, so by themselves they are no sign of MPI."""
PMIX_RANK = "PMIX_RANK"
"""PMIx gives a process its rank, but not the number of ranks."""


class Ranks:
    """A job of one process, which has nothing to exchange. `MpiRanks` has several."""

    rank, size = 0, 1
    local_size = 1
    """How many of the processes, this one included, run on this machine."""

    def all_gather(self, value: T) -> list[T]:
        """Every process's value, in order of rank."""
        return [value]

    def require_same(self, value: object, what: str) -> None:
        """Raise unless all processes have this value, which independent runs would not."""
        if self.all_gather(value).count(value) != self.size:
            raise SettingError(
                f"the ranks differ in their {what}; all must be given the same, "
                "or --no-mpi if they are independent runs"
            )

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        """Let an error in the block end the other processes, which would wait for this one for ever."""
        yield


class MpiRanks(Ranks):
    """All ranks of the job. Making one starts MPI, and gives this rank its share of the machine's cores."""

    def __init__(self) -> None:
        try:
            from mpi4py import MPI
        except (ImportError, RuntimeError) as error:
            raise SettingError(
                f"MPI needs nncore's `mpi` extra and an MPI library ({str(error).splitlines()[0]}); "
                "for independent runs, give --no-mpi"
            ) from error
        self.world = MPI.COMM_WORLD
        self.rank, self.size = self.world.rank, self.world.size
        if self.size == 1 and (launched := _launched_size()) > 1:
            raise SettingError(
                f"the launcher started {launched} ranks, but the MPI library sees only one; use the launcher "
                "of the library that mpi4py loads, or give --no-mpi for independent runs"
            )
        local = self.world.Split_type(MPI.COMM_TYPE_SHARED)
        self.local_size, allowed = local.size, local.allgather(allowed_processors())
        if self.local_size > 1 and not os.environ.get(ENVIRONMENT_VARIABLE):
            os.environ[ENVIRONMENT_VARIABLE] = str(fair_threads(allowed, local.rank, cgroup_quota()))
        local.Free()

    def all_gather(self, value: T) -> list[T]:
        return self.world.allgather(value)

    @contextmanager
    def ending_together(self) -> Iterator[None]:
        try:
            yield
        except BaseException as error:
            if self.size > 1:  # Or nobody is waiting, and the caller may catch the error.
                self._report(error)
                self.world.Abort(1)
            raise

    def _report(self, error: BaseException) -> None:
        stream = message_stream()
        if isinstance(error, NncoreError):
            stream.write(f"nncore: rank {self.rank}: {error}\n")  # One write, so that lines do not mix.
        elif not isinstance(error, KeyboardInterrupt):
            traceback.print_exception(error, file=stream)
        stream.flush()


@contextmanager
def joined_ranks(mpi: bool | None = None) -> Iterator[Ranks]:
    """The ranks of this job, which an error in the block ends. With None, the launcher decides on `mpi`."""
    ranks = MpiRanks() if (_is_launched() if mpi is None else mpi) else Ranks()
    with ranks.ending_together():
        yield ranks


def _is_launched() -> bool:
    """Whether an MPI launcher started this process, and others with it as far as one can tell."""
    if size := _first_number(SIZE_VARIABLES):
        return size > 1
    return PMIX_RANK in os.environ and _first_number(SLURM_SIZE_VARIABLES) != 1


def fair_threads(allowed: Sequence[set[int]], index: int, quota: float) -> int:
    """A rank's share of the cores that it may use, and of their container's `quota`.

    `allowed` has the cores of each rank on the machine.

    >>> fair_threads([set(range(16))] * 4, 0, quota=128), fair_threads([{0, 1}, {2, 3}], 1, quota=128)
    (4, 2)
    """
    users = Counter(core for cores in allowed for core in cores)
    share = len(allowed[index]) // max(users[core] for core in allowed[index])
    return max(1, int(min(share, quota / len(allowed))))


def _launched_size() -> int:
    """The fewest processes that the launcher can have started."""
    # A batch script has SLURM_NTASKS too, though it is one process.
    slurm = SLURM_SIZE_VARIABLES if PMIX_RANK in os.environ else SLURM_SIZE_VARIABLES[:1]
    return _first_number([*SIZE_VARIABLES, *slurm]) or _first_number([PMIX_RANK]) + 1


def _first_number(variables: Sequence[str]) -> int:
    return next((int(value) for name in variables if (value := os.environ.get(name, "")).isdecimal()), 0)
