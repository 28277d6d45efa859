"""One record for each op, in the order of `OPS.md`. Its rule and its sample function stand just above it."""

from nncore_spec.op import Op
from nncore_spec.records import (
    activations,
    arithmetic,
    arrays,
    bags,
    batches,
    class_softmax,
    embeddings,
    indexing,
    layers,
    losses,
    optimisers,
    output_layer,
    perceptron,
    quantised,
    reductions,
    trees,
)

_MODULES = (
    arrays,
    indexing,
    arithmetic,
    reductions,
    batches,
    activations,
    layers,
    embeddings,
    bags,
    losses,
    output_layer,
    quantised,
    class_softmax,
    trees,
    optimisers,
    perceptron,
)
GROUPS = {module: [op for op in vars(module).values() if isinstance(op, Op)] for module in _MODULES}
OPS = {op.name: op for group in GROUPS.values() for op in group}
