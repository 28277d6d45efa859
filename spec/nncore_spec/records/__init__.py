"""One record for each op, in the order of `OPS.md`."""

from nncore_spec.records import (
    activations,
    arithmetic,
    arrays,
    bags,
    batches,
    indexing,
    layers,
    losses,
    optimisers,
)

GROUPS = (arrays, indexing, arithmetic, batches, activations, layers, bags, losses, optimisers)
OPS = {op.name: op for group in GROUPS for op in group.RECORDS}
