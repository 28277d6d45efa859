"""What the labels decide: the task, and the weight of each class."""

import contextlib
import difflib
import math
import re
import unicodedata
from collections import defaultdict
from collections.abc import Callable, Iterator, Sequence, Set
from itertools import chain, count
from typing import Any, TypeAlias

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError, warn
from nncore.io.cells import as_value, label_of, labels_of
from nncore.io.names import listed
from nncore.labels.tasks import Task
from nncore.text.ragged import GrowingRagged, Ragged

Label: TypeAlias = Any
"""A string, or the int, float or bool that the training data had."""

MAX_LABELS, MAX_LABELS_PER_EXAMPLE = 100_000, 1_000
STRAY_SHARE, STRAY_COUNT, PLAINLY_MULTI_LABEL_SHARE = 0.03, 5, 0.25
FEWEST_SECOND_LABELS = 4
"""A label that mostly follows another one, at least this often, is no slip."""
MANY_RARE_LABELS = 0.3
"""With this many labels for each example, the labels may hold more than was meant."""


class LabelNumbers:
    """Numbers the labels of examples as they are read."""

    def __init__(self, source: str) -> None:
        self._source = source
        self._numbers: dict[str, int] = defaultdict(count().__next__)
        self._lists = GrowingRagged()

    def add(self, label_sets: Sequence[Sequence[str]]) -> None:
        numbers = self._numbers
        ids = list(map(numbers.__getitem__, chain.from_iterable(label_sets)))
        if len(numbers) > MAX_LABELS:
            raise InputError(f"{self._source} has over {MAX_LABELS:,} different labels, which is the limit")
        sizes = list(map(len, label_sets))
        if max(sizes) > MAX_LABELS_PER_EXAMPLE:
            raise InputError(
                f"{self._source} has an example with {max(sizes):,} labels; "
                f"the limit is {MAX_LABELS_PER_EXAMPLE:,}"
            )
        self._lists.add(Ragged.of_sizes(ids, sizes))

    def finish(self, value_of: Callable[[str], str] = as_value) -> tuple[list[str], Ragged]:
        """The names, and the numbers of each example's labels. Spellings of one value are one label."""
        names, lists = list(self._numbers), self._lists.finish()
        kept = {value_of(name): name for name in sorted(names, key=len, reverse=True)}
        if len(kept) == len(names):
            return names, lists
        merged = next(name for name in names if kept[value_of(name)] != name)
        warn(f"in {self._source}, labels such as {merged!r} and {kept[value_of(merged)]!r} count as one")
        numbers = {value: number for number, value in enumerate(kept)}
        lists = lists.renumbered(np.array([numbers[value_of(name)] for name in names]))
        return list(kept.values()), lists.distinct()


def is_multi_label(labels: Ragged) -> bool:
    """Whether second labels cannot be mistakes: many examples have one, or some label is mostly a second one.

    >>> def second_labels(label):
    ...     return Ragged.of_sizes([0, label] * 4 + [0, 1] * 25, [2] * 4 + [1] * 50)
    >>> is_multi_label(second_labels(1)), is_multi_label(second_labels(2))
    (False, True)
    """
    several, totals = int((labels.sizes > 1).sum()), np.bincount(labels.ids)
    share, seconds = several / len(labels), np.bincount(labels.ids, labels.positions() > 0)
    return (
        share >= PLAINLY_MULTI_LABEL_SHARE
        or (share > STRAY_SHARE and several > STRAY_COUNT)
        or bool(((seconds >= FEWEST_SECOND_LABELS) & (2 * seconds >= totals)).any())
    )


def first_labels(labels: Ragged, names: Sequence[str]) -> Ragged:
    """Each example's first label, for a single-label task. It warns of any others."""
    if not (strays := np.count_nonzero(labels.sizes > 1)):
        return labels
    firsts = labels.keeping(labels.positions() == 0)
    lost = [repr(names[number]) for number in np.setdiff1d(labels.ids, firsts.ids)]
    which = (
        f", so the model lacks {lost[0]}" + f" and {len(lost) - 1:,} more" * (len(lost) > 1) if lost else ""
    )
    warn(
        f"{strays:,} of {len(labels):,} examples had several labels, and only the first was used{which}; "
        "--task multi-label uses them all"
    )
    return firsts


def typed_labels(names: Sequence[str], types: Set[type]) -> list[Label]:
    """The labels in order, as numbers or truth values if the cells that they came from had only such `types`.

    >>> typed_labels(["10", "2"], {np.int64}), typed_labels(["10", "2"], {int, str})
    ([2, 10], ['10', '2'])
    >>> typed_labels(["true", "false"], {bool}), typed_labels(["1", "0.5"], {int, float})
    ([False, True], [0.5, 1.0])
    """
    kinds = {np.dtype(kind).kind for kind in types if kind.__name__ not in ("NoneType", "NAType")}
    if kinds == {"b"} and set(names) <= {"false", "true"}:
        return sorted(name == "true" for name in names)
    if kinds and kinds <= set("biuf"):
        with contextlib.suppress(ValueError):
            values = sorted(map(float if "f" in kinds else int, names))
            if all(map(math.isfinite, values)) and set(map(name_of_label, values)) == set(names):
                return list(values)
    return sorted(names)


def name_of_label(label: Label) -> str:
    """How a file spells a label."""
    return label if isinstance(label, str) else labels_of(label)[0]


def number_of_label(labels: Sequence[Label], wanted: object) -> int:
    """The place among a model's `labels` of one that a user names, as a value or as text.

    >>> [number_of_label([False, True], wanted) for wanted in (True, "False", "__label__true")]
    [1, 0, 1]
    """
    numbers = {spell(label): number for spell in (name_of_label, str) for number, label in enumerate(labels)}
    if (number := numbers.get(name := str(wanted), numbers.get(label_of(name)))) is None:
        near = difflib.get_close_matches(name, numbers, n=1)
        hint = f"did you mean {near[0]!r}?" if near else f"it has {listed(list(map(str, labels)))}"
        raise SettingError(f"the model has no label {name!r}; {hint}")
    return number


def single_label_task(wanted: Task, names: Sequence[Label], source: str) -> Task:
    if len(names) < 2:
        raise InputError(f"{source} has only the label {names[0]!r}; a classifier needs at least two")
    if wanted == "binary" and len(names) > 2:
        raise SettingError(f"a binary task has two labels, but {source} has {len(names):,}")
    return "binary" if len(names) == 2 and wanted != "multi-class" else "multi-class"


def label_warnings(names: Sequence[str], examples: int) -> Iterator[str]:
    """A message for each sign that the labels are not what the user meant.

    >>> print(*label_warnings(["C", "C++", "news", "News.", "NA", "C|news"], 100), sep="\\n")
    the labels 'news' and 'News.' look alike, but count as two
    'C|news' counts as one label; --label-separator splits a cell into several
    'NA' counts as a label, and not as a missing one
    """
    seen: dict[str, str] = {}
    for name in names:
        if (
            other := seen.setdefault(unicodedata.normalize("NFKC", name).casefold().rstrip("."), name)
        ) != name:
            yield f"the labels {other!r} and {name!r} look alike, but count as two"
            break
    for name in names:
        parts = [part.strip().casefold() for part in re.split("[|;,]", name)]
        if len(parts) > 1 and any(part in seen for part in parts):
            yield f"{name!r} counts as one label; --label-separator splits a cell into several"
            break
    for name in {"NA", "NaN", "N/A", "NULL"}.intersection(names):
        yield f"{name!r} counts as a label, and not as a missing one"
    if advice := _hidden_parts(names, examples):
        yield advice
    elif len(names) > max(10, 0.9 * examples):
        yield "nearly every example has a label of its own; is the label column the right one?"


def _hidden_parts(names: Sequence[str], examples: int) -> str | None:
    """Advice if most labels are made of far fewer parts: of tags, or of a label and a text's first word.

    >>> _hidden_parts([f"{a} {b}" for a in "abcde" for b in "abcde"], 50)
    "there are 25 labels such as 'a a'; if spaces separate tags, give --label-separator ' '"
    >>> _hidden_parts([f"{label},{word}" for label in "ab" for word in "cdefg"], 30)
    "there are 10 labels such as 'a,c'; a label on a line ends only at a space, so put one before the text"
    """
    if len(names) <= max(STRAY_COUNT, MANY_RARE_LABELS * examples):
        return None
    tagged = [name for name in names if " " in name]
    if 2 * len(tagged) > len(names) > len({tag for name in names for tag in name.split()}):
        advice = "if spaces separate tags, give --label-separator ' '"
        return f"there are {len(names):,} labels such as {tagged[0]!r}; {advice}"
    joined = [re.split("[,;|]", name) for name in names]
    if min(map(len, joined)) > 1 and 2 * len({parts[0] for parts in joined}) < len(names):
        advice = "a label on a line ends only at a space, so put one before the text"
        return f"there are {len(names):,} labels such as {names[0]!r}; {advice}"
    return None


def balanced_weights(counts: NDArray[Any]) -> NDArray[np.float64]:
    """From (classes,) counts, weights that give each class the same total, and an example 1 on average."""
    weights: NDArray[np.float64] = counts.sum() / (np.count_nonzero(counts) * np.where(counts, counts, 1))
    return weights


def rare_label_boosts(counts: NDArray[Any], power: float) -> NDArray[np.float64]:
    """From (labels,) counts, (usual / count)^power and at least 1. Usual is the mean over the examples.

    >>> rare_label_boosts(np.array([990, 10]), 0.5).round(1).tolist()
    [1.0, 9.9]
    """
    usual = float(np.average(counts, weights=counts))
    boosts: NDArray[np.float64] = np.maximum(1, usual / np.maximum(1, counts)) ** power
    return boosts


def class_weights(specifications: Sequence[str], names: Sequence[str], labels: Ragged) -> NDArray[np.float64]:
    """The weight of each label, from specifications such as `balanced` and `spam=3`, which multiply.

    >>> class_weights(["balanced", "b=2"], ["a", "b"], Ragged.of_sizes([0, 0, 0, 0, 1], [1] * 5)).tolist()
    [0.625, 5.0]
    """
    weights = np.ones(len(names))
    for text in specifications:
        if text == "balanced":
            weights *= balanced_weights(np.bincount(labels.ids, minlength=len(names)))
            continue
        written, _, number = text.rpartition("=")
        try:
            name, weight = label_of(written), float(number)
        except ValueError:
            name, weight = "", math.nan
        if not (name and 0 < weight < math.inf):
            raise SettingError(f"a class weight is balanced, or LABEL=WEIGHT above 0, not {text!r}")
        if as_value(name) not in (values := list(map(as_value, names))):
            raise SettingError(f"there is a class weight for {name!r}, but no example has that label")
        weights[values.index(as_value(name))] *= weight
    return weights
