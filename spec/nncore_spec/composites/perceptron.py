"""The perceptron's learning rule."""

from nncore_spec.composites.bags import BagOps
from nncore_spec.types import Array


class PerceptronOps(BagOps):
    def perceptron_pass(
        self,
        weight: Array,
        bias: Array,
        examples: Array,
        targets: Array,
        rates: Array,
        order: Array,
        learns_bias: bool = True,
    ) -> Array:
        """Let each unit learn from the examples in `order`, one after another, and count its mistakes.

        A unit fires if wx + b > 0, and should if its target is not 0. Where the two differ,
        w ← w + ηyx and b ← b + ηy, with η the example's rate, and y = +1 if it should have fired, else −1.
        """
        units, dtype = bias.shape[0], self.dtype(bias)
        xs, ts, etas = (self.gather(array, order) for array in (examples, targets, rates))
        should_fire, mistakes = self.subtract(1, self.equal(ts, 0)), self.full((units,), 0, "int64")
        for i in range(order.shape[0]):
            x, should, rate = (self.slice(array, 0, i, i + 1) for array in (xs, should_fire, etas))
            fires = self.less(0, self.add(self.sum(self.multiply(weight, x), 1), bias))
            error = self.subtract(self.reshape(should, (units,)), fires)  # y after a mistake, else 0.
            change = self.multiply(self.cast(error, dtype), rate)
            self.accumulate(weight, self.multiply(self._column(change), x))
            if learns_bias:
                self.accumulate(bias, change)
            mistakes = self.add(mistakes, self.multiply(error, error))
        return mistakes

    def perceptron_bag_pass(
        self,
        table: Array,
        bias: Array,
        ids: Array,
        weights: Array,
        offsets: Array,
        targets: Array,
        rates: Array,
        order: Array,
        longest: int,
        learns_bias: bool = True,
    ) -> Array:
        """`perceptron_pass` for examples that are bags, of which the first `longest` entries count.

        The table has a column of weights for each unit. Offsets never fall, and lie in [0, entries].
        """
        units, dtype = bias.shape[0], self.dtype(bias)
        self.embedding_bag(self.slice(table, 1, 0, 1), ids, weights, offsets)  # Raises if out of range.
        ts, etas = (self.gather(array, order) for array in (targets, rates))
        should_fire, mistakes = self.subtract(1, self.equal(ts, 0)), self.full((1, units), 0, "int64")
        for i in range(order.shape[0]):
            row, should, rate = (self.slice(array, 0, i, i + 1) for array in (order, should_fire, etas))
            x = self.gather_bags(ids, weights, offsets, row, self.full((1,), 1, dtype), longest)
            error = self.subtract(should, self.less(0, self.add(self.embedding_bag(table, *x), bias)))
            change = self.multiply(self.cast(error, dtype), rate)
            self.scatter_bags(table, *x, change)
            if learns_bias:
                self.accumulate(bias, self.reshape(change, (units,)))
            mistakes = self.add(mistakes, self.multiply(error, error))
        return self.reshape(mistakes, (units,))
