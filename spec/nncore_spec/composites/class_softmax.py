"""The two-level softmax.

P(word) is the softmax of the classes' logits at the word's class, times the softmax of the logits of that
class's words. A fast backend reads only the words of the classes that it needs. Both levels are
`ByteLayer`s. The arguments must be finite, and no class's largest logit may be 700 below another's.
"""

import math

from nncore_spec.composites.output_layer import OutputLayerOps
from nncore_spec.composites.quantised import QuantisedOps
from nncore_spec.scoring_layers import Boosts, ClassSoftmax, WindowNet
from nncore_spec.types import Array, TopK

RULED_OUT = 4096.0
"""A logit that is lowered by this much adds nothing to a softmax."""


class ClassSoftmaxOps(QuantisedOps, OutputLayerOps):
    def class_log_probs(self, output: ClassSoftmax, hidden: Array, targets: Array) -> Array:
        """log P(target) for each row."""
        classes, rounded = self.gather(output.class_of, targets), self._rounded_rows(hidden)
        layer = self._rounded_rows(output.classes.weight), output.classes.bias
        # A few more inputs rule out the words of other classes, so a fused op need not hold all logits.
        codes, weight = self._kept(output.memo, "codes", lambda: self._with_class_codes(output))
        coded = self.concatenate([rounded, self.gather(codes, targets)], 1)
        within = self.projection_log_probs(coded, weight, output.words.bias, targets)
        return self.add(self.projection_log_probs(rounded, *layer, classes), within)

    def window_log_probs(self, net: WindowNet, output: ClassSoftmax, windows: Array, targets: Array) -> Array:
        """`class_log_probs` of `window_hidden`. A fast backend holds the hidden vectors only in 8 bits."""
        return self.class_log_probs(output, self.window_hidden(net, windows), targets)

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

    def boost(self, log_probs: Array, boosts: Boosts) -> Array:
        """log(P(word) + its amount), for each row and every word. The rows are not normalised again."""
        places, flat = self._flat_places(log_probs, boosts.words), self._flat(self.add(log_probs, 0))
        own = self.gather(flat, places)
        gains = self.subtract(self._raised(own, boosts.amounts), own)
        self.scatter_add(
            flat, self._flat(places), self._flat(self.where(self.less(0, boosts.amounts), gains, 0))
        )
        return self.reshape(flat, log_probs.shape)

    def class_top_k(self, output: ClassSoftmax, hidden: Array, k: int, boosts: Boosts | None = None) -> TopK:
        """`top_k` of `class_log_softmax`, after any `boost`.

        No other word is likelier than its class, so few classes matter.
        """
        log_probs = self.class_log_softmax(output, hidden)
        return self.top_k(log_probs if boosts is None else self.boost(log_probs, boosts), k)

    def class_sample(
        self,
        output: ClassSoftmax,
        hidden: Array,
        fractions: Array,
        excluded: int,
        power: float = 1.0,
        top_p: float = 1.0,
        boosts: Boosts | None = None,
    ) -> Array:
        """One try at rejection sampling for each row, with two numbers from [0, 1).

        Each word but `excluded` has the weight (P(word) + any boost)^power. The nucleus is the words for
        which those of greater weight hold less than `top_p` of all weight. Its words are drawn in proportion
        to weight.

        The choices are the classes, which weigh P(class)^power, and then the boosts, which weigh what they
        add to their words' weights. The first number takes the first at which the running share exceeds it.
        In a class, the word is the first at which the running sum of P(word | class)^power exceeds the second
        number. If there is none, or if the word is outside the nucleus, the result is `excluded`.
        """
        if boosts is None:
            none = hidden.shape[0], 0
            boosts = Boosts(self.full(none, 0, "int64"), self.full(none, 0))
        (of_classes, logits), log_probs = (
            self._two_levels(output, hidden),
            self.class_log_softmax(output, hidden),
        )
        count, own = (
            of_classes.shape[1],
            self.gather(self._flat(log_probs), self._flat_places(log_probs, boosts.words)),
        )
        shares = self._choice_shares(self.log_softmax(of_classes), own, boosts.amounts, power)
        choices = self._first_past(shares, self.slice(fractions, 1, 0, 1), count - 1)
        is_class = self.less(choices, count)
        members = self._only_of(self.where(is_class, choices, 0), output, logits)
        within = self.exp(self.multiply(self.log_softmax(members), power))
        words = self.concatenate(
            [self._column(self._first_past(within, self.slice(fractions, 1, 1, 2), excluded)), boosts.words],
            1,
        )
        drawn = self.pick(words, self.where(is_class, 0, self.subtract(choices, count - 1)))
        if top_p == 1:
            return drawn
        log_weights = self.multiply(self.boost(log_probs, boosts), power)
        is_excluded = self.equal(self.arange(log_probs.shape[1]), excluded)
        weights = self.softmax(self.where(is_excluded, -math.inf, log_weights))
        above = self.where(self.less(self._column(self.pick(weights, drawn)), weights), weights, 0)
        return self.where(self.less(self.sum(above, 1), top_p), drawn, excluded)

    def _raised(self, log_probs: Array, amounts: Array) -> Array:
        return self.where(self.less(0, amounts), self.log(self.add(self.exp(log_probs), amounts)), log_probs)

    def _choice_shares(self, of_classes: Array, own: Array, amounts: Array, power: float) -> Array:
        """The shares of `class_sample`'s choices, from the log probabilities of classes and boosted words."""
        choices = self.concatenate([of_classes, self._raised(own, amounts)], 1)
        unboosted = self.concatenate([self.full(of_classes.shape, -math.inf), own], 1)
        top = self.max(choices, 1, keepdims=True)
        weights = self.subtract(
            *(self.exp(self.multiply(self.subtract(x, top), power)) for x in (choices, unboosted))
        )
        return self.divide(weights, self.sum(weights, 1, keepdims=True))

    def _rounded_rows(self, x: Array) -> Array:
        return self.multiply(*self._to_bytes(x))

    def _with_class_codes(self, output: ClassSoftmax) -> tuple[Array, Array]:
        """Each word's class in bits and their complements, and its weights with −`RULED_OUT` for each 0."""
        count, columns = output.classes.bias.shape[0], list[Array]()
        rest = self._column(self.gather(self.arange(count), output.class_of))
        for place in reversed(range(count.bit_length())):
            bit = self.less((1 << place) - 1, rest)
            rest, columns = (
                self.subtract(rest, self.multiply(bit, 1 << place)),
                [*columns, bit, self.equal(bit, 0)],
            )
        codes = self.cast(self.concatenate(columns, 1), "float32")
        penalties = self.multiply(self.subtract(codes, 1), RULED_OUT)
        return codes, self.concatenate([self._rounded_rows(output.words.weight), penalties], 1)

    def _two_levels(self, output: ClassSoftmax, hidden: Array) -> tuple[Array, Array]:
        """The logits of the classes and of the words."""
        self.gather(output.classes.bias, output.class_of)  # Raises if a class is out of range.
        rows = self._to_bytes(hidden)
        return self._byte_product(output.classes, *rows), self._byte_product(output.words, *rows, output.memo)

    def _only_of(self, classes: Array, output: ClassSoftmax, logits: Array) -> Array:
        """The words' logits, with −∞ outside each row's class."""
        return self.where(self.equal(self._column(classes), output.class_of), logits, -math.inf)

    def _first_past(self, weights: Array, points: Array, otherwise: int) -> Array:
        """For each row, the first place at which the running sum exceeds its point."""
        past = self.sum(
            self.less(self.cast(points, "float64"), self.cumsum(self.cast(weights, "float64"))), 1
        )
        return self.where(past, self.subtract(weights.shape[1], past), otherwise)
