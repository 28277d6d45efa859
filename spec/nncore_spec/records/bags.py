"""Bags: the rows of a sparse matrix."""

from typing import Any

from nncore_spec.call import Call
from nncore_spec.draw import Draw, Rows, Values
from nncore_spec.errors import ShapeError
from nncore_spec.op import Op
from nncore_spec.records.layers import (
    BAD_IDS,
    BAD_OFFSETS,
    BAG_SWEEPS,
    BAGS,
    DOCUMENTS,
    TABLE,
    bag_sample,
    one_more_edge,
)
from nncore_spec.samples import (
    BATCH,
    BOTH,
    EDGES,
    FLOATS,
    ROW_KINDS,
    WORDS,
    Arguments,
    Samples,
    crossed,
    given,
    large,
    out_of_range,
    small,
    timed,
    too_short,
)

ENTRIES = {"ids": "int64[entries]", **BAGS}


def _gather_bags(call: Call) -> None:
    """The capacity is not negative."""
    call.require(call["capacity"] >= 0, f"there cannot be room for {call['capacity']} entries", ShapeError)


def _gather_sample(
    draw: Draw, bags: int = 4, count: int = 6, capacity: int = 25, chosen: Rows = "random", **settings: Any
) -> Arguments:
    source = bag_sample(draw, rows=1000, width=1, bags=bags, **settings)
    del source["table"]
    return {
        **source,
        "chosen": draw.indices((count,), bags, chosen),
        "scales": draw.array((count,)),
        "capacity": capacity,
    }


def _scatter_sample(draw: Draw, values: Values = "normal", **settings: Any) -> Arguments:
    sample = bag_sample(draw, **settings)
    return {**sample, "values": draw.array((len(sample["offsets"]) - 1, sample["table"].shape[1]), values)}


RECORDS = (
    Op(
        "gather_bags",
        {**ENTRIES, "chosen": "int64[count]", "scales": "float[count]"},
        "int64[capacity], float[capacity], int64[count + 1]",
        _gather_bags,
        samples=Samples(
            _gather_sample,
            FLOATS,
            [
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
        ),
        refusals=[
            too_short("scales"),
            given(ShapeError, "capacity", -1),
            *out_of_range("chosen", 4),
            *out_of_range("chosen", 4, count=4097),
            *BAD_OFFSETS,
        ],
        workload=timed(bags=WORDS, entries=10 * WORDS, count=4 * BATCH, capacity=50 * BATCH),
    ),
    Op(
        "scatter_bags",
        {**TABLE, **ENTRIES, "values": "float[bags, width]"},
        rule=one_more_edge,
        changes=("table",),
        samples=Samples(
            _scatter_sample,
            FLOATS,
            [
                large(rows=1031, width=[32, 193], bags=67, entries=10_007, ids=ROW_KINDS),
                large(rows=70_001, entries=1025),
                *BAG_SWEEPS,
            ],
        ),
        refusals=[too_short("values"), *BAD_IDS, *BAD_OFFSETS],
        workload=timed(rows=WORDS, **DOCUMENTS),
    ),
)
