"""The perceptron's learning rule."""

from nncore_spec.composites.arrays import ArrayOps
from nncore_spec.types import Array


class PerceptronOps(ArrayOps):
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
