"""Trees."""

import numpy as np

from nncore_spec.op import Op
from nncore_spec.samples.choices import BOTH
from nncore_spec.samples.draw import Arguments, Draw
from nncore_spec.samples.refusals import out_of_range, too_short
from nncore_spec.samples.sweeps import crossed, large
from nncore_spec.samples.workloads import BATCH, WIDTH, timed


def _path_sample(draw: Draw, rows: int = 3, nodes: int = 7, is_chain: bool = False) -> Arguments:
    parents = np.minimum(np.arange(nodes) + 1, nodes - 1) if is_chain else draw.indices((nodes,), nodes)
    return {"x": draw.between((rows, nodes), 0.5, 1.5), "parents": parents}


PATH_PRODUCTS = Op(
    "path_products",
    takes={"x": "float[rows, nodes]", "parents": "int64[nodes]"},
    returns="float[rows, nodes]",
    sample=_path_sample,
    sweeps=[
        crossed(rows=[0, 1, 5], nodes=[0, 1, 2, 9], is_chain=BOTH),
        large(rows=[1, 67, 257], nodes=[33, 350], is_chain=BOTH),
    ],
    refusals=[too_short("parents"), *out_of_range("parents", 7)],
    workload=timed(rows=BATCH, nodes=WIDTH),
)
