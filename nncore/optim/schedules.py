"""Learning-rate schedules. A schedule is an array that holds the rate of each step."""

from typing import Literal, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError

Decay: TypeAlias = Literal["constant", "linear", "cosine"]

MOST_STEPS = 100_000_000
"""A schedule that falls holds a number for each step, so a longer one would take gigabytes."""


def schedule(peak: float, steps: int, decay: Decay = "linear", warmup: int = 0) -> NDArray[np.float64]:
    """Rates that climb to `peak` over `warmup` steps, and then stay there or fall towards 0 at `steps`.

    >>> schedule(1.0, steps=6, warmup=2).tolist()
    [0.5, 1.0, 1.0, 0.75, 0.5, 0.25]
    """
    if not 0 <= warmup < steps:
        raise SettingError(f"a schedule of {steps} steps cannot have {warmup} warm-up steps")
    if decay != "constant" and steps > MOST_STEPS:
        raise SettingError(
            f"{steps:,} steps are too many for a {decay} schedule; choose a constant one, or fewer"
        )
    # An optimiser keeps to its last rate, so a constant schedule needs it only once.
    passed = np.linspace(0, 1, 1 if decay == "constant" else steps - warmup, endpoint=False)
    match decay:
        case "constant":
            share = np.ones_like(passed)
        case "linear":
            share = 1 - passed
        case "cosine":
            share = (1 + np.cos(np.pi * passed)) / 2
        case _:
            raise SettingError(f"the decay must be constant, linear or cosine, not {decay!r}")
    return peak * np.concatenate([np.linspace(0, 1, warmup + 1)[1:], share])
