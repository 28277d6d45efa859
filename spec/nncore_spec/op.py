"""The record that describes one op."""

from collections.abc import Callable, Mapping, Sequence
from dataclasses import KW_ONLY, dataclass, field

from nncore_spec.call import CallChecker
from nncore_spec.samples.choices import FLOATS
from nncore_spec.samples.draw import Arguments, Variant
from nncore_spec.samples.refusals import Refusal
from nncore_spec.samples.sweeps import Sweep
from nncore_spec.samples.workloads import Workload
from nncore_spec.tolerances import INHERITED, Tolerance


@dataclass(frozen=True)
class Op:
    """What the specification says of an op. The signature and formula are those of its method.

    A pattern such as `float[batch, inputs]` gives an array's dtype and shape. `float` is float32 or
    float64 and `any` is any dtype, the same throughout one call. A name stands for one size throughout
    the call, `name+` for a size of at least 1, and a final `*name` for any number of sizes.
    A `?` after the pattern allows None.
    """

    name: str
    _: KW_ONLY
    takes: Mapping[str, str] = field(default_factory=dict)
    """The pattern of each array argument."""
    returns: str = "nothing"
    rule: Callable[[CallChecker], None] | None = None
    """What the patterns cannot say. Its docstring says it in words."""
    changes: tuple[str, ...] = ()
    """The arguments that the op changes in place."""
    sample: Callable[..., Arguments]
    """`sample(draw, **settings)` gives the arguments of one call. Its defaults give a typical small one."""
    variants: tuple[Variant, ...] = FLOATS
    sweeps: Sequence[Sweep]
    refusals: Sequence[Refusal] = ()
    tolerance: Tolerance = INHERITED
    workload: Workload | None = None
    """None for an op that does too little to time."""
