"""Trees."""

from nncore_backends.numba.machine.language import item, kernel, share_range
from nncore_backends.numba.machine.tape import launch
from nncore_backends.numba.ops.base import KernelOps, empty_like, tasks_for
from nncore_spec import Array


@kernel
def multiply_down(task: int, tasks: int, out: Array, x: Array, parents: Array) -> None:
    for r in share_range(task, tasks, len(x), 1):
        products, row = out[r], x[r]
        for node in range(len(parents) - 1, -1, -1):
            parent, value = item(parents, node), item(row, node)
            products[node] = value * item(products, parent) if parent > node else value


class TreeKernels(KernelOps):
    def path_products(self, x: Array, parents: Array) -> Array:
        self._require_range(parents, len(parents))
        out = empty_like(x)
        launch(multiply_down, tasks_for(4 * x.size, len(x)), out, x, parents)
        return out
