"""Ops on trees, such as that of a hierarchical softmax."""

from nncore_spec.composites.arrays import ArrayOps
from nncore_spec.types import Array


class TreeOps(ArrayOps):
    def path_products(self, x: Array, parents: Array) -> Array:
        """out[r, i] = x[r, i] · out[r, parents[i]]: the product of x over node i and all its ancestors.

        A parent comes after its children. If parents[i] ≤ i, node i is a root, and out[r, i] = x[r, i].
        """
        rows, nodes = x.shape
        numbers = self.arange(nodes)
        has_parent = self.less(numbers, self.gather(numbers, parents))  # Raises if out of range.
        # One more node, of value 1, stands above all roots. Each round doubles the length of the paths.
        above = self.concatenate([self.where(has_parent, parents, nodes), self.full((1,), nodes, "int64")], 0)
        products = self.concatenate([self.transpose(x), self.full((1, rows), 1, self.dtype(x))], 0)
        for _ in range(max(nodes - 1, 0).bit_length()):
            products, above = self.multiply(products, self.gather(products, above)), self.gather(above, above)
        return self.transpose(self.slice(products, 0, 0, nodes))
