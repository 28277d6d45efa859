"""The base class of every backend."""

import inspect
from collections.abc import Callable
from typing import Any, Literal

from nncore_spec.checking import checked
from nncore_spec.composites.bags import BagOps
from nncore_spec.composites.batches import BatchOps
from nncore_spec.composites.losses import LossOps
from nncore_spec.composites.optimisers import OptimiserOps
from nncore_spec.records import OPS
from nncore_spec.types import Precision


class Definitions(BatchOps, BagOps, LossOps, OptimiserOps):
    """Every op as the specification declares it: primitives abstract, composites defined."""


class Backend(Definitions):
    """Subclass this, implement the primitives, and override the composites that should be faster.

    Each op of a subclass is wrapped in the argument check of its record, so all backends refuse the
    same calls with the same message. Ops may be called from several threads at once.
    """

    name: str
    device: str = "CPU"
    """What the backend runs on, in words."""
    has_reduced_precision: bool = False
    """Whether `reduced` matrix products are faster here than float32 ones."""
    scoring_rows: int = 2048
    """How many examples to score at once: enough to keep the hardware busy, and few enough for its caches."""

    def __init_subclass__(cls, **options: Any) -> None:
        super().__init_subclass__(**options)
        for name, op in OPS.items():
            method = getattr(cls, name)
            if (op.takes or op.rule) and not hasattr(method, "checks_arguments"):
                setattr(cls, name, checked(op, getattr(Definitions, name), method))

    @classmethod
    def implements(cls, op: str) -> bool:
        """Whether this backend has its own code for the op, and not just the specification's."""
        return inspect.unwrap(getattr(cls, op)) is not getattr(Definitions, op)

    def resolve_precision(self, precision: Precision | Literal["auto"]) -> Precision:
        """Turn `auto` into what suits this hardware."""
        if precision == "auto":
            return "reduced" if self.has_reduced_precision else "float32"
        return precision

    def record(self, step: Callable[[], None]) -> Callable[[int], None]:
        """Return `run`, where `run(n)` has the effect of calling `step` n times.

        A backend may record the ops of one call and replay them. So `step` makes the same op calls each
        time, transfers nothing to or from the host, and leaves its results in arrays that it changes in
        place. Between runs the caller may read those arrays, and change any array in place.
        """

        def run(times: int) -> None:
            for _ in range(times):
                step()

        return run

    def synchronize(self) -> None:
        """Wait until all earlier ops have finished."""

    def set_threads(self, count: int) -> None:
        """Use at most `count` CPU threads, if the backend has threads of its own."""
