"""One record for each op, in the order of `OPS.md`."""

from nncore_spec.records import activations, arithmetic, arrays, batches, layers, losses, optimisers

GROUPS = (arrays, arithmetic, batches, activations, layers, losses, optimisers)
OPS = {op.name: op for group in GROUPS for op in group.RECORDS}
