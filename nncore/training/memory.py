"""Refuses a training run that cannot fit in memory, before anything large is allocated."""

from collections.abc import Callable
from typing import TypeVar

from nncore import nn
from nncore.errors import SettingError
from nncore.training.jobs import current_job
from nncore.training.settings import TrainingSettings
from nncore_jit.processors import memory_limit

Net = TypeVar("Net", bound=nn.Module)

MAX_PARAMETERS = 1 << 32


def build_if_it_fits(build: Callable[[], Net], settings: TrainingSettings, batch_floats: int = 0) -> Net:
    """Call `build`, once a dry run has shown that training its net fits in this machine's memory.

    `batch_floats` is how many numbers the widest layers hold for one minibatch.
    """
    with nn.shapes_only():
        net = build()
    parameters = net.parameter_count()
    if parameters > MAX_PARAMETERS:
        raise SettingError(
            f"this model would have {parameters:,} parameters; the limit is {MAX_PARAMETERS:,}"
        )
    # The weights, the best ones so far, a gradient or a copy on its way to a file, and the optimiser's state.
    floats = 3 * parameters + sum(group.state_size() for group in settings.parameter_groups(net))
    needed = 4 * (floats * current_job().process_group.local_size + 2 * batch_floats)
    limit = memory_limit()
    if needed > limit:
        raise SettingError(
            f"training {parameters:,} parameters in batches of {settings.batch_size:,} needs about "
            f"{needed / 1e9:,.1f} GB of memory, and there are {limit / 1e9:,.1f} GB; "
            "choose a smaller vocabulary, narrower layers or a smaller batch"
        )
    return build()
