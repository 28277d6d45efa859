"""The two-level softmax.

P(word) is the softmax of the classes' logits at the word's class, times the softmax of the logits of that
class's words. A fast backend reads only the words of the classes that it needs. Both levels are
`ByteLayer`s. The arguments must be finite, and no class's largest logit may be 700 below another's.
"""

import math

from nncore_spec.composites.quantised import QuantisedOps
from nncore_spec.scoring_layers import ClassSoftmax
from nncore_spec.types import Array, TopK


class ClassSoftmaxOps(QuantisedOps):
    def class_log_probs(self, output: ClassSoftmax, hidden: Array, targets: Array) -> Array:
        """log P(target) for each row."""
        classes = self.gather(output.class_of, targets)
        of_classes, logits = self._two_levels(output, hidden)
        within = self.log_softmax(self._only_of(classes, output, logits))
        return self.add(self.pick(self.log_softmax(of_classes), classes), self.pick(within, targets))

    def class_log_softmax(self, output: ClassSoftmax, hidden: Array) -> Array:
        """log P(word) for each row and every word."""
        of_classes, logits = self._two_levels(output, hidden)
        # Words run down the rows here. In float64, one shift serves every class.
        shifted = self.cast(
            self.transpose(self.subtract(logits, self.max(logits, 1, keepdims=True))), "float64"
        )
        totals = self.full(of_classes.shape[::-1], 0, "float64")
        self.scatter_add(totals, output.class_of, self.exp(shifted))
        within = self.cast(self.subtract(shifted, self.gather(self.log(totals), output.class_of)), "float32")
        of_own = self.gather(self.transpose(self.log_softmax(of_classes)), output.class_of)
        return self.transpose(self.add(of_own, within))

    def class_top_k(self, output: ClassSoftmax, hidden: Array, k: int) -> TopK:
        """`top_k` of `class_log_softmax`. No word is likelier than its class, so few classes matter."""
        return self.top_k(self.class_log_softmax(output, hidden), k)

    def class_sample(self, output: ClassSoftmax, hidden: Array, fractions: Array) -> Array:
        """A word for each row, drawn with two numbers from [0, 1).

        Its class is the first at which the running sum of P(class) exceeds the first number. It is the
        first word at which the running sum of P(word | that class) exceeds the second.
        """
        of_classes, logits = self._two_levels(output, hidden)
        classes = self._quantile(of_classes, self.slice(fractions, 1, 0, 1))
        return self._quantile(self._only_of(classes, output, logits), self.slice(fractions, 1, 1, 2))

    def _two_levels(self, output: ClassSoftmax, hidden: Array) -> tuple[Array, Array]:
        """The logits of the classes and of the words."""
        self.gather(output.classes.bias, output.class_of)  # Raises if a class is out of range.
        rows = self._to_bytes(hidden)
        return self._byte_product(output.classes, *rows), self._byte_product(output.words, *rows, output.memo)

    def _only_of(self, classes: Array, output: ClassSoftmax, logits: Array) -> Array:
        """The words' logits, with −∞ outside each row's class."""
        return self.where(self.equal(self._column(classes), output.class_of), logits, -math.inf)

    def _quantile(self, logits: Array, fractions: Array) -> Array:
        sums, count = self.cumsum(self.cast(self.softmax(logits), "float64")), logits.shape[1]
        points = self.multiply(self.cast(fractions, "float64"), self.slice(sums, 1, count - 1, count))
        return self.subtract(count, self.sum(self.less(points, sums), 1))
