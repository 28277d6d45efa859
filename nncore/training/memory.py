"""Refuses a training run that cannot fit in memory, before anything large is allocated."""

from collections.abc import Callable
from pathlib import Path
from typing import TypeVar

from nncore import nn
from nncore.errors import SettingError
from nncore.training.settings import TrainingSettings

Net = TypeVar("Net", bound=nn.Module)

MAX_PARAMETERS = 1 << 32
CONTAINER_LIMITS = (Path("/sys/fs/cgroup/memory.max"), Path("/sys/fs/cgroup/memory/memory.limit_in_bytes"))


def build_if_it_fits(build: Callable[[], Net], settings: TrainingSettings, batch_floats: int = 0) -> Net:
    """Call `build`, once a dry run has shown that training its net fits in this machine's memory.

    `batch_floats` is how many numbers the widest layers hold for one minibatch.
    """
    with nn.shapes_only():
        parameters = build().parameter_count()
    if parameters > MAX_PARAMETERS:
        raise SettingError(
            f"this model would have {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    # Weights, optimiser state, the best weights so far, and a gradient or a copy on its way to a file.
    copies = 4 if settings.optimiser == "sgd" else 5
    needed, limit = 4 * (copies * parameters + 2 * batch_floats), memory_limit()
    if needed > limit:
        raise SettingError(
            f"training {parameters:,} parameters in batches of {settings.batch_size:,} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB; "
            "choose a smaller vocabulary, narrower layers or a smaller batch"
        )
    return build()


def memory_limit() -> int:
    """The bytes of memory that this machine has, or that its container may use if that is less."""
    import psutil

    limits = [path.read_text().strip() for path in CONTAINER_LIMITS if path.exists()]
    return min([int(psutil.virtual_memory().total), *(int(limit) for limit in limits if limit.isdigit())])
