"""The perceptron's learning rule."""

from nncore_spec.op import Op
from nncore_spec.samples.choices import BOTH, EDGES
from nncore_spec.samples.draw import Arguments, Draw
from nncore_spec.samples.refusals import out_of_range, too_short
from nncore_spec.samples.sweeps import crossed, large
from nncore_spec.samples.workloads import BATCH, WIDTH, timed


def _pass_sample(
    draw: Draw, units: int = 3, features: int = 5, rows: int = 7, count: int = 9, learns_bias: bool = True
) -> Arguments:
    """Every sum is exact in any order, so all backends make the same mistakes, at scores of 0 too."""
    return {
        "weight": draw.array((units, features), "ties"),
        "bias": draw.array((units,), "ties"),
        "examples": draw.array((rows, features), "ties"),
        "targets": draw.indices((rows, units), 2),
        "rates": abs(draw.array((rows,), "halves")),
        "order": draw.indices((count,), rows),
        "learns_bias": learns_bias,
    }


PERCEPTRON_PASS = Op(
    "perceptron_pass",
    takes={
        "weight": "float[units, features]",
        "bias": "float[units]",
        "examples": "float[rows, features]",
        "targets": "int64[rows, units]",
        "rates": "float[rows]",
        "order": "int64[count]",
    },
    returns="int64[units]",
    changes=("weight", "bias"),
    sample=_pass_sample,
    sweeps=[
        crossed(units=[1, 3], features=[0, 1], count=[0, 24], learns_bias=BOTH),
        large(features=EDGES, units=[1, 2, 9]),
        large(features=257, units=67, rows=33, count=40),
    ],
    refusals=[too_short("rates"), *out_of_range("order", 7)],
    workload=timed(units=10, features=WIDTH, rows=BATCH, count=BATCH),
)
