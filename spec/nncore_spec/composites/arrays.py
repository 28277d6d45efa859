"""General array ops."""

import math

from nncore_spec.primitives import Primitives
from nncore_spec.types import Array, DType, Gradient, Operand, RowGradient, Shape, TopK


class ArrayOps(Primitives):
    def full(self, shape: Shape, value: float, dtype: DType = "float32") -> Array:
        """An array that holds `value` everywhere."""
        zeros = self.cast(self.multiply(self.arange(math.prod(shape)), 0), dtype)
        return self.reshape(self.add(zeros, value), shape)

    def accumulate(self, target: Array, amount: Operand) -> None:
        """target ← target + amount."""
        self.assign(target, self.add(target, amount))

    def accumulate_slice(self, target: Array, amount: Array, axis: int, start: int) -> None:
        """Add `amount` to the slice of `target` that begins at `start` along the axis."""
        shape, dtype = target.shape, self.dtype(target)
        before, after = (
            self.full((*shape[:axis], length, *shape[axis + 1 :]), 0, dtype)
            for length in (start, shape[axis] - start - amount.shape[axis])
        )
        self.accumulate(target, self.concatenate([before, amount, after], axis))

    def sum_of_squares(self, x: Array) -> Array:
        """Σ x², over all elements."""
        return self.sum(self.multiply(x, x))

    def transpose(self, x: Array) -> Array:
        """out[j, i] = x[i, j]."""
        rows, columns = x.shape
        places = self.add(self.multiply(self.arange(rows), columns), self._column(self.arange(columns)))
        return self.gather(self.reshape(x, (rows * columns,)), places)

    def pick(self, x: Array, columns: Array) -> Array:
        """out[i] = x[i, columns[i]]."""
        return self.gather(self._flat(x), self._flat(self._flat_places(x, self._column(columns))))

    def top_k(self, x: Array, k: int) -> TopK:
        """The k largest of each row, largest first. Ties keep their order, and NaN comes last."""
        indices = self.slice(self.argsort(self.multiply(x, -1)), 1, 0, k)
        return TopK(self.gather(self._flat(x), self._flat_places(x, indices)), indices)

    def densify(self, gradient: RowGradient) -> Array:
        """The whole table of a row-sparse gradient."""
        rows, values, table_rows = gradient
        table = self.full((table_rows, *values.shape[1:]), 0, self.dtype(values))
        self.scatter_add(table, rows, values)
        return table

    def _dense_gradient(self, gradient: Gradient) -> Array:
        return self.densify(gradient) if isinstance(gradient, RowGradient) else gradient

    def _column(self, vector: Array) -> Array:
        return self.reshape(vector, (*vector.shape, 1))

    def _flat(self, x: Array) -> Array:
        return self.reshape(x, (math.prod(x.shape),))

    def _flat_places(self, x: Array, columns: Array) -> Array:
        """Where (rows, n) columns of the matrix x lie in its flat form. Raises if one is out of range."""
        rows, width = x.shape
        in_range = self.gather(self.arange(width), columns)
        return self.add(self._column(self.multiply(self.arange(rows), width)), in_range)
