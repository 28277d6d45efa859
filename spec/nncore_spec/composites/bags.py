"""Ops on bags: the rows of a sparse matrix, held as `embedding_bag` takes them."""

from typing import NamedTuple

from nncore_spec.composites.layers import LayerOps
from nncore_spec.types import Array


class Bags(NamedTuple):
    """Bag b holds the entries from `offsets[b]` up to `offsets[b + 1]`. Each has an id and a weight."""

    ids: Array
    weights: Array
    offsets: Array


class BagOps(LayerOps):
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
