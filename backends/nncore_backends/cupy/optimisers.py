"""Gradient clipping and optimiser steps."""

import math
from collections.abc import Iterator, Sequence
from typing import Any, NamedTuple

from nncore_backends.cupy.device import BLOCK, Struct, ceil_div, cells
from nncore_backends.cupy.products import Packing
from nncore_backends.cupy.rows import RowKernels, Runs
from nncore_backends.cupy.sources import BFLOAT16
from nncore_spec import Array, Gradient, RowGradient, Update

TASKS_PER_LAUNCH = 16
ALONE_FROM = 1 << 20
"""In a recording, a tensor this large has a launch of its own, which runs behind the rest of the step."""
SQUARING_BLOCKS = 1024


class GradientMatrix(NamedTuple):
    """The kernels' `Gradient`: a dense one, the runs of a row gradient, or the zeros of its unnamed rows."""

    rows: int
    width: int
    dense: Array | None = None
    runs: Runs | None = None
    places: Array | None = None

    @property
    def blocks(self) -> int:
        return ceil_div(cells(self.rows, self.width), BLOCK)

    def fields(self) -> list[Any]:
        return [self.dense, *(self.runs or [None] * len(Runs._fields)), self.places, self.rows, self.width]


class Task(NamedTuple):
    """An update, or its part for some of the rows."""

    update: Update
    matrix: GradientMatrix
    operand: tuple[Packing, Array] | None
    """The parameter as a recording has packed it. The step refreshes it, which saves packing it again."""


class OptimiserKernels(RowKernels):
    def clip_scale(self, gradients: Sequence[Gradient], max_norm: float) -> Array:
        matrices = list(map(self._as_gradient_matrix, gradients))
        blocks = [min(matrix.blocks, SQUARING_BLOCKS) for matrix in matrices]
        sums, start = self.gpu.empty((sum(blocks),), "float64"), 0
        for matrix, count in zip(matrices, blocks, strict=True):
            dtype = self.dtype(matrix.runs.sums if matrix.runs else matrix.dense)
            self.gpu.run_blocks(
                "sum_squares", count, BLOCK, Struct(matrix.fields(), real_dtype=dtype), sums[start:]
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
            tasks = list(
                self._tasks([each for each in updates if self.dtype(each.parameter) == dtype], sparse)
            )
            launches = [([task], True) for task in tasks if self._runs_alone(task)]
            others = [task for task in tasks if not self._runs_alone(task)]
            launches += [
                (others[i : i + TASKS_PER_LAUNCH], False) for i in range(0, len(others), TASKS_PER_LAUNCH)
            ]
            for group, low_priority in launches:
                blocks = sum(task.matrix.blocks for task in group)
                arguments = (_table(group), factors, scale, *constants)
                self.gpu.run_blocks("optimiser_step", blocks, BLOCK, *arguments, low_priority=low_priority)
            for update, _, operand in tasks:
                self.gpu.cache_of(update.parameter).update([operand] if operand else [])

    def _tasks(self, updates: Sequence[Update], sparse: bool) -> Iterator[Task]:
        """Rows that a gradient does not name are a task apart, which need not wait for its values."""
        for update in updates:
            cached = self.gpu.cache_of(update.parameter).items()
            operand = next(
                ((key, x) for key, x in cached if isinstance(key, Packing) and key.segments == 1), None
            )
            matrix = self._as_gradient_matrix(update.gradient)
            if isinstance(update.gradient, RowGradient) and not sparse:
                places = self._places(update.gradient)
                yield Task(update, GradientMatrix(len(places), matrix.width, places=places), operand)
                if matrix.rows > len(places):  # Going through the table takes fewer threads.
                    matrix = matrix._replace(rows=len(places), places=places)
            yield Task(update, matrix, operand)

    def _runs_alone(self, task: Task) -> bool:
        return self.gpu.is_recording and task.matrix.runs is None and task.update.parameter.size >= ALONE_FROM

    def _as_gradient_matrix(self, gradient: Gradient) -> GradientMatrix:
        if isinstance(gradient, RowGradient):
            runs = self._runs(gradient)
            return GradientMatrix(len(runs.sums), runs.sums.shape[1], runs=runs)
        return GradientMatrix(math.prod(gradient.shape[:-1]), math.prod(gradient.shape[-1:]), gradient)


def _table(tasks: Sequence[Task]) -> Struct:
    """The kernel's `Updates`."""
    fields: list[Any] = []
    writes, blocks = [], 0
    for (parameter, _, state, weight_decay), matrix, operand in tasks:
        blocks += matrix.blocks
        fields += [parameter, *(*state, None)[:2], *matrix.fields(), float(weight_decay)]
        writes += [parameter, *state]
        if operand is None:
            fields += [None, None, 0, blocks]
        else:
            packing, packed = operand
            fields += [
                *((None, packed) if packing.dtype == BFLOAT16 else (packed, None)),
                packed.shape[1],
                blocks,
            ]
            writes.append(packed)
    return Struct(fields + [0] * (len(fields) // len(tasks) * (TASKS_PER_LAUNCH - len(tasks))), writes)
