"""Ops on bags: the rows of a sparse matrix, each a list of ids with weights."""

from nncore_spec.composites.arrays import ArrayOps
from nncore_spec.types import Array, Bags


class BagOps(ArrayOps):
    def embedding_bag(self, table: Array, ids: Array, weights: Array, offsets: Array) -> Array:
        """out[b] = Σ weights[i] · table[ids[i]], over offsets[b] ≤ i < offsets[b + 1].

        Offsets never fall, and lie in [0, entries]. Entries outside all bags are padding: they add
        nothing, but their ids must be in range.
        """
        bags = offsets.shape[0] - 1
        sums = self.full((bags + 2, table.shape[1]), 0, self.dtype(table))
        terms = self.multiply(self.gather(table, ids), self._column(weights))
        self.scatter_add(sums, self._offsets_reached(offsets, ids.shape[0]), terms)
        return self.slice(sums, 0, 1, bags + 1)

    def embedding_bag_backward(self, gradient: Array, weights: Array, offsets: Array) -> Array:
        """The gradient of each row that `embedding_bag` looked up. It is 0 for padding."""
        padding = self.full((1, gradient.shape[1]), 0, self.dtype(gradient))
        by_bag = self.concatenate([padding, gradient, padding], 0)
        by_entry = self.gather(by_bag, self._offsets_reached(offsets, weights.shape[0]))
        return self.multiply(by_entry, self._column(weights))

    def gather_bags(
        self, ids: Array, weights: Array, offsets: Array, chosen: Array, scales: Array, capacity: int
    ) -> Bags:
        """The chosen bags one after another, in `capacity` entries, with bag j's weights times scales[j].

        Entries that do not fit are left out, so no new offset exceeds `capacity`. Room left over is padding,
        with id 0 and weight 0. Offsets never fall. Only those of the chosen bags are read, and only they
        must lie in [0, entries].
        """
        entries, bags, count = ids.shape[0], offsets.shape[0] - 1, chosen.shape[0]
        starts = self.gather(self.slice(offsets, 0, 0, bags), chosen)
        stops = self.gather(offsets, self.add(chosen, 1))
        self.gather(self.arange(entries + 1), self.concatenate([starts, stops], 0))  # Raises if out of range.
        zero = self.full((1,), 0, "int64")
        ends = self.concatenate([zero, self.cumsum(self.subtract(stops, starts))], 0)
        ends = self.where(self.less(capacity, ends), capacity, ends)

        # Padding counts as bag number `count`, and reads one more entry, which holds zeros.
        bag = self.subtract(self._offsets_reached(ends, capacity), 1)
        shifts = self.subtract(self.concatenate([starts, zero], 0), ends)
        places = self.add(self.arange(capacity), self.gather(shifts, bag))
        places = self.where(self.less(bag, count), places, entries)
        nothing = self.full((1,), 0, self.dtype(weights))
        found = self.gather(self.concatenate([weights, nothing], 0), places)
        return Bags(
            self.gather(self.concatenate([ids, zero], 0), places),
            self.multiply(found, self.gather(self.concatenate([scales, nothing], 0), bag)),
            ends,
        )

    def scatter_bags(self, table: Array, ids: Array, weights: Array, offsets: Array, values: Array) -> None:
        """table[ids[i]] += weights[i] · values[b], for each entry i of each bag b, in a fixed order.

        It is the transpose of `embedding_bag`, and has its rules for offsets and padding. Padding must have
        finite weights. A fast backend never holds a row for each entry.
        """
        self.scatter_add(table, ids, self.embedding_bag_backward(values, weights, offsets))

    def _offsets_reached(self, offsets: Array, entries: int) -> Array:
        """For each entry, how many offsets are at or before it: its bag plus 1."""
        starts = self.full((entries + 1,), 0, "int64")
        self.scatter_add(starts, offsets, self.full(offsets.shape, 1, "int64"))
        return self.slice(self.cumsum(starts), 0, 0, entries)
