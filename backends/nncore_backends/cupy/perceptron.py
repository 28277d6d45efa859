"""The perceptron's learning rule."""

from nncore_backends.cupy.arrays import ArrayKernels
from nncore_backends.cupy.device import block_size, ceil_div
from nncore_spec import Array

FEATURES_PER_THREAD = 4


class PerceptronKernels(ArrayKernels):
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
        (units, features), mistakes = weight.shape, self._like(order, len(weight))
        data = (examples, len(examples), targets, rates, order, len(order))
        threads = block_size(ceil_div(features, FEATURES_PER_THREAD))
        self.gpu.run_blocks(
            "perceptron_pass", units, threads, weight, bias, features, *data, learns_bias, mistakes
        )
        return mistakes
