"""Compares the columns with the labels, and leaves out those that would make a model worse on new data."""

import math
from collections.abc import Collection, Sequence
from dataclasses import replace
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.kinds import LABEL_COPY
from nncore.classify.data.settings import Columns
from nncore.errors import warn
from nncore.io.names import TEXT, folded, listed
from nncore.labels.association import (
    chi_squared,
    decides,
    label_set_numbers,
    normal_deviate,
    text_deviate,
)
from nncore.text.ragged import Ragged

MOST_ROWS = 20_000
FEWEST_FOR_UNRELATED = 500
"""With fewer examples, the tests would miss inputs that do help."""
TEXT_DEVIATE, COLUMN_DEVIATE = 2.0, 3.3
"""An input tells of the label if it is so many standard deviations above chance. Columns get many tries."""
WEAK_TEXT = 0.2
"""A text is weak if its deviate is below this times the root of the number of examples."""
QUANTILES = np.linspace(0, 1, 9)[1:-1]


class Screening(NamedTuple):
    columns: Columns
    is_text_minor: bool = False
    """Whether the columns tell of the label, and a text that is only one more column tells little."""


def screened(
    columns: Columns, named: Collection[str], table: NDArray[np.float64], terms: Ragged | None, labels: Ragged
) -> Screening:
    """The `columns` to train on. Those that the user has `named` stay, and a warning names each that goes.

    `table` has the examples' `Examples.numbers`, and `terms` their `first_terms`, if they have text.
    """
    names = columns.table_columns
    if {*names, *columns.text_columns} <= {*named}:
        return Screening(columns)
    rows = np.random.default_rng(0).permutation(len(table))[:MOST_ROWS]
    classes = label_set_numbers(labels.take(rows))
    cells = {name: np.nan_to_num(table[rows, index], nan=np.inf) for index, name in enumerate(names)}
    is_small = len(rows) < FEWEST_FOR_UNRELATED
    deviate = 0 if terms is None else math.inf if is_small else text_deviate(terms.take(rows), classes)
    text_tells = deviate > TEXT_DEVIATE

    deciding = [name for name in names if name not in named and decides(cells[name], classes)]
    # Where the columns are all there is to learn from, the label may truly follow from one of them.
    copies = [name for name in deciding if text_tells or len(np.unique(cells[name])) == classes.max() + 1]
    if terms is not None or len(copies) < len(names):
        columns = _without(columns, copies, LABEL_COPY, "number or category")
    if kept := [name for name in deciding if name in columns.table_columns]:
        warn(f"the label follows from {listed(kept)} alone; leave out a column that new data will lack")
    if terms is None or is_small:
        return Screening(columns)

    names = columns.table_columns
    tests = [chi_squared(_levels(cells[name], name in columns.category_columns), classes) for name in names]
    together = sum(test[0] for test in tests), sum(test[1] for test in tests)
    columns_tell = max(normal_deviate(*test) for test in (together, *tests)) > COLUMN_DEVIATE
    if text_tells != columns_tell:
        unrelated, kinds = (names, "number or category") if text_tells else (columns.text_columns, "text")
        if {*named}.isdisjoint(unrelated):
            return Screening(_without(columns, unrelated, "nothing that tells the labels apart", kinds))
    is_main = any(name in named or folded(name) == TEXT for name in columns.text_columns)
    return Screening(columns, columns_tell and not is_main and deviate < WEAK_TEXT * math.sqrt(len(rows)))


def _levels(cells: NDArray[np.float64], are_categories: bool) -> NDArray[np.generic]:
    """Each cell's category, or its quantile. Missing numbers, which are infinite, have a level too."""
    present = cells[cells < math.inf]
    if are_categories or len(np.unique(present)) <= 4 * len(QUANTILES):
        return cells
    return np.digitize(cells, [*np.quantile(present, QUANTILES), math.inf])


def _without(columns: Columns, names: Sequence[str], reason: str, kinds: str) -> Columns:
    if names:
        warn(f"left out {listed(names)}, holding {reason}; to keep one, name it among the {kinds} columns")
    inputs = {kind: [name for name in own if name not in names] for kind, own in columns.inputs.items()}
    return replace(columns.with_inputs(inputs), ignore_columns=(*columns.ignore_columns, *names))
