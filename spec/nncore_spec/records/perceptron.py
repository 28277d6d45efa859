"""The perceptron's learning rule."""

from typing import Any

from nncore_spec.call import CallChecker
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.bags import ENTRIES, edges_rule, uneven_bags
from nncore_spec.samples.choices import BOTH, EDGES
from nncore_spec.samples.draw import Arguments, Draw
from nncore_spec.samples.refusals import given, out_of_range, too_short
from nncore_spec.samples.sweeps import crossed, large
from nncore_spec.samples.workloads import BATCH, WIDTH, WORDS, timed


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


def _bag_pass_rule(call: CallChecker) -> None:
    """edges = bags + 1, and `longest` is not negative."""
    edges_rule(call)
    call.require(call["longest"] >= 0, f"no bag has {call['longest']} entries", ShapeError)


def _bag_pass_sample(
    draw: Draw, features: int = 5, entries: int = 13, longest: int = 13, padded: bool = True, **settings: Any
) -> Arguments:
    sample = _pass_sample(draw, features=0, **settings)
    del sample["weight"], sample["examples"]
    return {
        "table": draw.array((features, len(sample["bias"])), "ties"),
        "ids": draw.indices((entries,), features),
        "weights": draw.array((entries,), "ties"),
        "offsets": uneven_bags(draw, len(sample["rates"]), entries, padded)["offsets"],
        "longest": longest,
        **sample,
    }


PERCEPTRON_BAG_PASS = Op(
    "perceptron_bag_pass",
    takes={
        "table": "float[features+, units+]",
        "bias": "float[units]",
        **ENTRIES,
        "targets": "int64[bags, units]",
        "rates": "float[bags]",
        "order": "int64[count]",
    },
    returns="int64[units]",
    rule=_bag_pass_rule,
    changes=("table", "bias"),
    sample=_bag_pass_sample,
    sweeps=[
        crossed(units=[1, 3], entries=[0, 13], count=[0, 24], learns_bias=BOTH),
        crossed(longest=[0, 2], padded=BOTH),
        large(units=EDGES, features=67, entries=131, longest=131),
    ],
    refusals=[
        too_short("offsets"),
        given(ShapeError, "longest", -1),
        *out_of_range("order", 7),
        *out_of_range("ids", 5),
        *out_of_range("offsets", 14),
    ],
    workload=timed(units=10, features=WORDS, rows=BATCH, count=BATCH, entries=20 * BATCH, longest=200),
)
