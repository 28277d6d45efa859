"""Gradient clipping and optimiser steps."""

from collections.abc import Iterator, Sequence
from typing import Any

from nncore_backends.cupy.device import BLOCK, Struct, ceil_div, cells
from nncore_backends.cupy.rows import RowKernels
from nncore_spec import Array, Gradient, RowGradient, Update

UPDATES_PER_LAUNCH = 16
ALONE_FROM = 1 << 20
"""A recorded tensor this large has its own launch, which starts as soon as its own gradient is there."""
SQUARING_BLOCKS = 1024


class OptimiserKernels(RowKernels):
    def clip_scale(self, gradients: Sequence[Gradient], max_norm: float) -> Array:
        fields = [self._gradient_fields(gradient, sparse=True) for gradient in gradients]
        blocks = [min(_blocks(each), SQUARING_BLOCKS) for each in fields]
        sums, start = self.gpu.empty((sum(blocks),), "float64"), 0
        for gradient, each, count in zip(gradients, fields, blocks, strict=True):
            values = gradient.values if isinstance(gradient, RowGradient) else gradient
            self.gpu.run_blocks(
                "sum_squares", count, BLOCK, Struct(each, real_dtype=self.dtype(values)), sums[start:]
            )
            start += count
        out = self.gpu.empty((), "float64")
        self.gpu.run_blocks("clip_scale", 1, BLOCK, sums, len(sums), max_norm, out)
        return out

    def sgd_step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        momentum: float = 0.0,
        scale: Array | None = None,
    ) -> None:
        self._step(updates, steps, rates, (momentum, 0.0), 0.0, scale, sparse=False)

    def adamw_step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        betas: tuple[float, float] = (0.9, 0.999),
        epsilon: float = 1e-8,
        scale: Array | None = None,
        sparse: bool = False,
    ) -> None:
        self._step(updates, steps, rates, betas, epsilon, scale, sparse)

    def _step(
        self,
        updates: Sequence[Update],
        steps: Array,
        rates: Array,
        betas: tuple[float, float],
        epsilon: float,
        scale: Array | None,
        sparse: bool,
    ) -> None:
        """AdamW for updates with two state arrays, and SGD with momentum `betas[0]` for those with one."""
        constants = (betas[0], 1 - betas[0], betas[1], 1 - betas[1], epsilon)
        for dtype in sorted({self.dtype(update.parameter) for update in updates}):
            factors = self.gpu.empty((3,), dtype)
            self.gpu.run("step_factors", 1, steps, rates, len(rates), *betas, factors)
            for group in self._groups(
                [update for update in updates if self.dtype(update.parameter) == dtype]
            ):
                table, blocks = self._update_table(group, sparse)
                self.gpu.run_blocks("optimiser_step", blocks, BLOCK, table, factors, scale, *constants)

    def _groups(self, updates: Sequence[Update]) -> Iterator[list[Update]]:
        """The updates that share each launch."""
        together = []
        for update in updates:
            if self.gpu.is_recording and update.parameter.size >= ALONE_FROM:
                yield [update]
            else:
                together.append(update)
        for start in range(0, len(together), UPDATES_PER_LAUNCH):
            yield together[start : start + UPDATES_PER_LAUNCH]

    def _update_table(self, updates: Sequence[Update], sparse: bool) -> tuple[Struct, int]:
        """The kernel's `Updates`, and how many blocks they need."""
        fields: list[Any] = []
        blocks = 0
        for parameter, gradient, state, weight_decay in updates:
            of_gradient = self._gradient_fields(gradient, sparse)
            blocks += _blocks(of_gradient)
            fields += [parameter, *(*state, None)[:2], *of_gradient, float(weight_decay), blocks]
        fields += [0] * (len(fields) // len(updates) * (UPDATES_PER_LAUNCH - len(updates)))
        return Struct(
            fields, [array for update in updates for array in (update.parameter, *update.state)]
        ), blocks

    def _gradient_fields(self, gradient: Gradient, sparse: bool) -> list[Any]:
        """The fields of the kernels' `Gradient`. The last two are its rows and width."""
        if not isinstance(gradient, RowGradient):
            return [gradient, None, None, None, 0, None, 1, gradient.size]
        runs = self._runs(gradient)
        entries, width = runs.sums.shape
        if sparse:
            return [None, *runs, None, entries, width]
        return [None, *runs, self._places(gradient), gradient.table_rows, width]


def _blocks(gradient_fields: list[Any]) -> int:
    return ceil_div(cells(*gradient_fields[-2:]), BLOCK)
