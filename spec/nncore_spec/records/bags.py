"""Bags: the rows of a sparse matrix."""

from typing import Any

import numpy as np

from nncore_spec.call import CallChecker
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.embeddings import TABLE
from nncore_spec.samples.choices import BOTH, EDGES, ROW_KINDS
from nncore_spec.samples.draw import Arguments, Draw, Rows, Values
from nncore_spec.samples.refusals import given, out_of_range, too_short
from nncore_spec.samples.sweeps import crossed, large, small
from nncore_spec.samples.workloads import BATCH, WORDS, timed

BAGS = {"weights": "float[entries]", "offsets": "int64[edges+]"}


def uneven_bags(draw: Draw, bags: int, entries: int, padded: bool) -> Arguments:
    """Bags of uneven sizes, some of them empty, with or without padding at both ends."""
    offsets = np.sort(draw.random.integers(0, entries, bags + 1, endpoint=True))
    if not padded:
        offsets[0], offsets[-1] = 0, entries
    return {"weights": draw.array((entries,)), "offsets": offsets}


def _bag_sample(
    draw: Draw,
    rows: int = 11,
    width: int = 5,
    bags: int = 4,
    entries: int = 13,
    padded: bool = True,
    values: Values = "normal",
    ids: Rows = "random",
) -> Arguments:
    table = draw.array((rows, width), values)
    return {
        "table": table,
        "ids": draw.indices((entries,), rows, ids),
        **uneven_bags(draw, bags, entries, padded),
    }


BAG_SWEEPS = [
    crossed(bags=[0, 1, 9], entries=[0, 1, 13], padded=BOTH),
    small(values=["nan", "special"]),
    large(width=EDGES, bags=EDGES, entries=EDGES, padded=BOTH),
    large(width=[16, 65], bags=[1, 3, 521], entries=[4097, 10_007], padded=BOTH),
]
BAD_IDS = [*out_of_range("ids", 11), *out_of_range("ids", 11, entries=4097, bags=131, padded=False)]
BAD_OFFSETS = out_of_range("offsets", 14)
DOCUMENTS: dict[str, Any] = {"width": 128, "bags": BATCH, "entries": 40 * BATCH, "padded": False}

EMBEDDING_BAG = Op(
    "embedding_bag",
    takes={**TABLE, "ids": "int64[entries]", **BAGS},
    returns="float[edges − 1, width]",
    sample=_bag_sample,
    sweeps=[large(rows=70_001, entries=1025), *BAG_SWEEPS],
    refusals=[too_short("weights"), *BAD_IDS, *BAD_OFFSETS],
    workload=timed(rows=WORDS, **DOCUMENTS),
)


def edges_rule(call: CallChecker) -> None:
    """edges = bags + 1."""
    bags, edges = call.bound["bags"], call.bound["edges"]
    call.require(edges == bags + 1, f"{bags} bags need {bags + 1} offsets, not {edges}", ShapeError)


def _bag_backward_sample(
    draw: Draw,
    width: int = 5,
    bags: int = 4,
    entries: int = 13,
    padded: bool = True,
    values: Values = "normal",
) -> Arguments:
    return {"gradient": draw.array((bags, width), values), **uneven_bags(draw, bags, entries, padded)}


EMBEDDING_BAG_BACKWARD = Op(
    "embedding_bag_backward",
    takes={"gradient": "float[bags, width]", **BAGS},
    returns="float[entries, width]",
    rule=edges_rule,
    sample=_bag_backward_sample,
    sweeps=BAG_SWEEPS,
    refusals=[too_short("offsets"), *BAD_OFFSETS],
    workload=timed(**DOCUMENTS),
)

ENTRIES = {"ids": "int64[entries]", **BAGS}


def _gather_bags_rule(call: CallChecker) -> None:
    """The capacity is not negative."""
    call.require(call["capacity"] >= 0, f"there cannot be room for {call['capacity']} entries", ShapeError)


def _gather_bags_sample(
    draw: Draw, bags: int = 4, count: int = 6, capacity: int = 25, chosen: Rows = "random", **settings: Any
) -> Arguments:
    source = _bag_sample(draw, rows=1000, width=1, bags=bags, **settings)
    del source["table"]
    return {
        **source,
        "chosen": draw.indices((count,), bags, chosen),
        "scales": draw.array((count,)),
        "capacity": capacity,
    }


GATHER_BAGS = Op(
    "gather_bags",
    takes={**ENTRIES, "chosen": "int64[count]", "scales": "float[count]"},
    returns="int64[capacity], float[capacity], int64[count + 1]",
    rule=_gather_bags_rule,
    sample=_gather_bags_sample,
    sweeps=[
        crossed(entries=[0, 13], count=[0, 1, 6], capacity=[0, 1, 7, 70]),
        small(bags=0, count=0),
        small(bags=1, padded=False, count=2, capacity=[12, 13, 14, 25, 26, 27]),
        large(
            bags=131,
            entries=[131, 1025],
            count=EDGES,
            capacity=[257, 1025, 4097],
            padded=BOTH,
            chosen=ROW_KINDS,
        ),
        large(bags=[3, 1031], entries=10_007, count=[1025, 2049, 4097], capacity=[10_007, 70_001]),
    ],
    refusals=[
        too_short("scales"),
        given(ShapeError, "capacity", -1),
        *out_of_range("chosen", 4),
        *out_of_range("chosen", 4, count=4097),
        *BAD_OFFSETS,
    ],
    workload=timed(bags=WORDS, entries=10 * WORDS, count=4 * BATCH, capacity=50 * BATCH),
)


def _scatter_bags_sample(draw: Draw, values: Values = "normal", **settings: Any) -> Arguments:
    sample = _bag_sample(draw, **settings)
    return {**sample, "values": draw.array((len(sample["offsets"]) - 1, sample["table"].shape[1]), values)}


SCATTER_BAGS = Op(
    "scatter_bags",
    takes={**TABLE, **ENTRIES, "values": "float[bags, width]"},
    rule=edges_rule,
    changes=("table",),
    sample=_scatter_bags_sample,
    sweeps=[
        large(rows=1031, width=[32, 193], bags=67, entries=10_007, ids=ROW_KINDS),
        large(rows=70_001, entries=1025),
        *BAG_SWEEPS,
    ],
    refusals=[too_short("values"), *BAD_IDS, *BAD_OFFSETS],
    workload=timed(rows=WORDS, **DOCUMENTS),
)
