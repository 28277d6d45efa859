"""A trained net's hidden layers, in 8 and 16 bits.

A sum of whole numbers is exact in any order. Every other step here is one float32 operation, in the order
that the definition gives and with no fused multiply-add. So every backend rounds to the same whole numbers,
and a row's result depends on nothing but that row. The arguments must be finite.

A row x is rounded to 8 bits as q = round(x · (1 / step)), with step = max|x| · (1 / 127), and ties go to
even. A `TableLayer` has one step for each unit, at which no sum of its terms can pass 32,767. Its terms
depend only on a word and its slot, so a backend may keep them in a table.
"""

from collections.abc import Callable

from nncore_spec.composites.activations import ActivationOps
from nncore_spec.composites.batches import BatchOps
from nncore_spec.composites.layers import LAYER_NORM_EPSILON
from nncore_spec.scoring_layers import ByteLayer, Derived, KnownPairs, Memo, PairLayer, TableLayer, WindowNet
from nncore_spec.types import Array

BYTE_LIMIT, TABLE_LIMIT = 127, 32_767
MAX_INPUTS = 1024
"""A sum of this many products of bytes is still exact in float32."""
SMALLEST_STEP = 2.0**-60
"""It keeps a row of zeros from being divided by 0."""
ROUNDERS = {"float32": 1.5 * 2.0**23, "float64": 1.5 * 2.0**52}
"""Adding this to a far smaller number leaves no bits for a fraction."""
PAIR_BASE = 1 << 24
GATE_LIMIT = 7.25
"""Where the gate's rational function comes within 10⁻⁴ of 0 and 1."""


class QuantisedOps(BatchOps, ActivationOps):
    def find_pairs(self, known: KnownPairs, windows: Array) -> Array:
        """For each window, 1 + the number of the pair that its last two words make, or else 0."""

        def sorted_keys() -> tuple[Array, Array]:
            keys = self._pair_keys(self.cast(known.words, "int64"))
            order = self.argsort(keys)
            return self.gather(keys, order), self.add(order, 1)

        (keys, rows), wanted = self._kept(known.memo, "keys", sorted_keys), self._pair_keys(windows)
        places = self._first_above(keys, self.subtract(wanted, 1))
        return self.where(self.equal(self.gather(keys, places), wanted), self.gather(rows, places), 0)

    def window_hidden(self, net: WindowNet, windows: Array) -> Array:
        """The output vector of an n-gram net, for windows of words that end with its context.

        h = relu(context(the last words) + pairs(the last two) + sums.layer(s)), where sum i of s is
        Σⱼ mixing[i, j] · e(wordⱼ).
        Each skip layer adds value · gate(z) to h, where (value, z) is the layer's output for
        h / √(variance(h) + 10⁻⁵). The gate is Padé's approximation of the sigmoid, which is off by less
        than 10⁻³. The result is projection(h) + direct · the last sum.
        """
        embeddings, window = net.context.embeddings, windows.shape[1]
        self.gather(self.arange(embeddings.shape[0]), windows)  # Raises if a word is out of range.
        slots = net.context.weight.shape[0] // embeddings.shape[1]
        hidden = self._look_up(net.context, self.slice(windows, 1, window - slots, window))
        hidden = self._with_pairs(hidden, net.pairs, windows)
        if net.sums is not None:
            sums = self._decayed_sums(embeddings, windows, net.sums.mixing)
            hidden = self.add(hidden, self._byte_product(net.sums.layer, *self._to_bytes(sums)))
        hidden = self.activate(hidden, "relu")
        for layer in net.skips:
            hidden = self.add(hidden, self._gated(layer, hidden))
        out = self._byte_product(net.projection, *self._to_bytes(hidden))
        if net.sums is None:
            return out
        last_sum = self.slice(sums, 1, sums.shape[1] - out.shape[1], sums.shape[1])
        return self.add(out, self.multiply(last_sum, net.sums.direct))

    def table_logits(
        self,
        context: TableLayer,
        pairs: PairLayer | None,
        output: TableLayer,
        bias: Array,
        windows: Array,
        targets: Array,
    ) -> Array:
        """relu(context(window) + pairs(window)) · output(target) + bias[target]: a logit of a shallow net."""
        hidden = self.activate(self._with_pairs(self._look_up(context, windows), pairs, windows), "relu")
        products = self.multiply(hidden, self._look_up(output, self._column(targets)))
        return self.add(self.sum(products, 1), self.gather(bias, targets))

    def _pair_keys(self, words: Array) -> Array:
        """One number for the last two words of each row."""
        rows, count = words.shape
        first, second = (self.slice(words, 1, j, j + 1) for j in (count - 2, count - 1))
        return self.reshape(self.add(self.multiply(first, PAIR_BASE), second), (rows,))

    def _with_pairs(self, hidden: Array, pairs: PairLayer | None, windows: Array) -> Array:
        if pairs is None:
            return hidden
        return self.add(
            hidden, self._look_up(pairs.table, self._column(self.find_pairs(pairs.known, windows)))
        )

    def _kept(self, memo: Memo | None, name: str, derive: Callable[[], Derived]) -> Derived:
        return derive() if memo is None else memo.keep(name, derive)

    def _whole(self, x: Array) -> Array:
        rounder = ROUNDERS[self.dtype(x)]
        return self.subtract(self.add(x, rounder), rounder)

    def _exact_sqrt(self, x: Array) -> Array:
        """√x, correctly rounded to float32. A backend's own `sqrt` may be off in the last bit."""
        return self.cast(self.sqrt(self.cast(x, "float64")), self.dtype(x))

    def _at_least(self, x: Array, low: float) -> Array:
        return self.where(self.less(x, low), low, x)

    def _to_bytes(self, x: Array) -> tuple[Array, Array]:
        """The rows as whole numbers from −127 to 127, and the (rows, 1) steps that those count."""
        sizes = self.where(self.less(x, 0), self.multiply(x, -1), x)
        steps = self._at_least(
            self.multiply(self.max(sizes, 1, keepdims=True), 1 / BYTE_LIMIT), SMALLEST_STEP
        )
        return self._whole(self.multiply(x, self.divide(1, steps))), steps

    def _byte_product(self, layer: ByteLayer, rows: Array, steps: Array, memo: Memo | None = None) -> Array:
        weight, scales = self._kept(memo, "bytes", lambda: self._to_bytes(layer.weight))
        products = self.multiply(self.matmul(rows, weight, transpose_b=True), steps)
        return self.add(self.multiply(products, self.reshape(scales, layer.bias.shape)), layer.bias)

    def _look_up(self, layer: TableLayer, words: Array) -> Array:
        (batch, slots), width = words.shape, layer.embeddings.shape[1]
        weight, steps = self._kept(
            layer.memo, "steps", lambda: self._in_steps(layer, self._largest_square(layer.embeddings))
        )
        vectors = self.reshape(
            self.cast(self.gather(layer.embeddings, words), "float64"), (batch, slots * width)
        )
        total = self.full((batch, steps.shape[0]), 0, "float64")
        for start in range(0, slots * width, width):
            factors = (
                self.slice(vectors, 1, start, start + width),
                self.slice(weight, 0, start, start + width),
            )
            total = self.add(total, self._whole(self.matmul(*factors)))
        return self.add(self.multiply(self.cast(total, "float32"), steps), layer.bias)

    def _largest_square(self, embeddings: Array) -> Array:
        """The squared length of the longest row, in float64."""
        rows = self.cast(embeddings, "float64")
        return self.max(self.sum(self.multiply(rows, rows), 1))

    def _in_steps(self, layer: TableLayer, largest_square: Array) -> tuple[Array, Array]:
        """The weight in float64 and in steps, and the (units,) steps. Cauchy-Schwarz bounds each term."""
        weight, width = self.cast(layer.weight, "float64"), layer.embeddings.shape[1]
        slots, units = weight.shape[0] // width, weight.shape[1]
        squares = self.sum(self.reshape(self.multiply(weight, weight), (slots, width, units)), 1)
        bounds = self.sum(self.sqrt(self.multiply(squares, largest_square)), 0)
        steps = self._at_least(self.cast(self.divide(bounds, TABLE_LIMIT - slots), "float32"), SMALLEST_STEP)
        return self.divide(weight, self.cast(steps, "float64")), steps

    def _decayed_sums(self, embeddings: Array, windows: Array, mixing: Array) -> Array:
        (batch, window), sums, width = windows.shape, mixing.shape[0], embeddings.shape[1]
        total = self.full((batch, sums, width), 0)
        for j in range(window):
            vectors = self.gather(embeddings, self.slice(windows, 1, j, j + 1))
            total = self.add(total, self.multiply(vectors, self.slice(mixing, 1, j, j + 1)))
        return self.reshape(total, (batch, sums * width))

    def _gated(self, layer: ByteLayer, hidden: Array) -> Array:
        units, (rows, steps) = hidden.shape[1], self._to_bytes(hidden)
        total, squares = (
            self.cast(self.sum(terms, 1, keepdims=True), "float64")
            for terms in (rows, self.multiply(rows, rows))
        )
        spread = self.cast(
            self.subtract(self.multiply(squares, units), self.multiply(total, total)), "float32"
        )
        variance = self.multiply(self.multiply(spread, 1 / units**2), self.multiply(steps, steps))
        deviation = self._exact_sqrt(self.add(variance, LAYER_NORM_EPSILON))
        both = self._byte_product(layer, rows, self.divide(steps, deviation))
        return self.multiply(self.slice(both, 1, 0, units), self._gate(self.slice(both, 1, units, 2 * units)))

    def _gate(self, z: Array) -> Array:
        """½ + z(z⁴ + 420z² + 15120) / (60z⁴ + 6720z² + 60480). Unlike exp, it has one result."""
        z = self._at_least(self.where(self.less(GATE_LIMIT, z), GATE_LIMIT, z), -GATE_LIMIT)
        square = self.multiply(z, z)
        above = self.multiply(self.add(self.multiply(self.add(square, 420), square), 15120), z)
        below = self.add(self.multiply(self.add(self.multiply(square, 60), 6720), square), 60480)
        return self.add(self.divide(above, below), 0.5)
