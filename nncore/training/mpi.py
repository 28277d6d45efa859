"""Data-parallel training over MPI."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.autograd.engine import as_rows
from nncore.autograd.rules import BagGradient, MixedGradient
from nncore.errors import InputError
from nncore.io.ranks import MpiRanks
from nncore.nn import Module
from nncore.training.process_group import ProcessGroup
from nncore_spec import Array, Backend, RowGradient


class MpiProcessGroup(MpiRanks, ProcessGroup):
    """All ranks of the job. Gradients pass through host memory, so MPI need not know about GPUs."""

    def broadcast(self, net: Module) -> None:
        weights = net.weights()
        for values in weights.values():
            self.world.Bcast(values)
        net.load_weights(weights)

    def all_reduce(self, parameters: Sequence[Tensor], loss: Tensor, weight: float) -> Tensor:
        ops = loss.backend
        # MPI pairs calls by their order, so a gradient that only some ranks have would be added to another.
        kinds = self.all_gather([type(tensor.gradient).__name__ for tensor in parameters])
        if kinds.count(kinds[0]) != self.size:
            raise InputError("the ranks used different weights in one step; all must run the same layers")
        for tensor in parameters:
            if isinstance(tensor.gradient, BagGradient):
                tensor.gradient = self._gathered_bags(ops, tensor.gradient, weight)
            elif isinstance(tensor.gradient, RowGradient | MixedGradient):
                tensor.gradient = self._gathered_rows(ops, as_rows(ops, tensor.gradient), weight)
            elif tensor.gradient is not None:
                tensor.gradient = self._summed(ops, tensor.gradient, weight)
        return Tensor.wrap(ops, self._summed(ops, loss.array, weight))

    def _summed(self, ops: Backend, array: Array, weight: float) -> Array:
        from mpi4py import MPI

        values = ops.to_numpy(array)
        values *= weight
        self.world.Allreduce(MPI.IN_PLACE, values)
        self.bytes_sent += values.nbytes
        return ops.from_numpy(values, copy=False)

    def _gathered_rows(self, ops: Backend, gradient: RowGradient, weight: float) -> RowGradient:
        """Every rank's rows one after another. Each rank first adds up its own repeats."""
        rows, places = np.unique(ops.to_numpy(gradient.rows), return_inverse=True)
        values = ops.to_numpy(ops.densify(RowGradient(ops.from_numpy(places), gradient.values, len(rows))))
        values *= weight
        counts = np.array(self.all_gather(len(rows)))
        joined = (ops.from_numpy(self._concatenated(part, counts), copy=False) for part in (rows, values))
        return RowGradient(next(joined), next(joined), gradient.table_rows)

    def _gathered_bags(self, ops: Backend, gradient: BagGradient, weight: float) -> BagGradient:
        """Every rank's bags one after another, without their padding."""
        ids, weights, offsets, values = map(ops.to_numpy, gradient[:4])
        used = slice(offsets[0], offsets[-1])
        entries, bags = np.array(self.all_gather((len(ids[used]), len(values)))).T
        whole = (
            self._concatenated(ids[used], entries),
            self._concatenated(weights[used], entries),
            np.concatenate([[0], self._concatenated(np.diff(offsets), bags).cumsum()]),
            self._concatenated(values * weight, bags),
        )
        return BagGradient._make([*(ops.from_numpy(part, copy=False) for part in whole), gradient.table_rows])

    def _concatenated(self, part: NDArray[Any], counts: NDArray[Any]) -> NDArray[Any]:
        whole = np.empty((counts.sum(), *part.shape[1:]), part.dtype)
        self.world.Allgatherv(part, (whole, (counts * whole[:1].size).tolist()))
        self.bytes_sent += part.nbytes
        return whole
