"""Finds the labels that are likeliest to be wrong, by cross-validation."""

import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import name_of
from nncore.classify.data.values import Data
from nncore.classify.training import trainer_for
from nncore.errors import InputError, SettingError, warn
from nncore.io.cells import LABEL_PREFIX
from nncore.labels.holdout import FEWEST, every_fold
from nncore.labels.label_sets import Label

MARKED_LABEL = re.compile(rf"(?<!\S){LABEL_PREFIX}\S*\s*")


class Suspect(NamedTuple):
    """An example that a model trained without it labels otherwise."""

    example: int
    """Its place among all the examples, from 0."""
    source: str
    line: int
    """Its line in a file of text, and otherwise its row, from 1."""
    labels: tuple[Label, ...]
    probability: float
    """That of its label. In a multi-label task, that of the least likely of its labels and omissions."""
    suggested: tuple[Label, ...]
    suggested_probability: float
    text: str | None


@dataclass(frozen=True)
class Audit:
    examples: int
    folds: int
    precision_at_1: float
    """The share of examples that have the top label of the model trained without them."""
    suspects: list[Suspect]
    """The likeliest mistakes come first."""


class _Verdicts(NamedTuple):
    """For some examples: which labels they should have, and how likely those and their own labels are."""

    suggested: NDArray[np.bool_]
    suggested_probabilities: NDArray[np.float32]
    probabilities: NDArray[np.float32]


def audit(data: Data, folds: int, given: Mapping[str, Any]) -> Audit:
    """Train on all folds but one in turn, with the `given` settings of training, and score that one."""
    if not isinstance(folds, int | np.integer) or folds < 2:
        raise SettingError(f"folds must be a whole number from 2 up, not {folds!r}")
    # The hinge loss crowds the scores of all unlikely labels together, and those are what an audit ranks.
    loss = {"loss": "cross-entropy"} if given.get("model", "mlp") == "mlp" else {}
    places = _Places()
    trainer = trainer_for(data, None, {**loss, **given, "holdout": 0}, on_block=places.add)
    examples, suspects, hits = trainer.examples, [], 0
    own = examples.labels.take(np.arange(examples.examples))
    parts = every_fold(own, examples.fingerprints, trainer.settings.seed, folds)
    if len(parts) < 2:
        raise InputError(f"{name_of(data)} has only one distinct example, so none can be held out")
    if examples.examples < FEWEST:
        warn(f"an audit of {examples.examples} examples says little")

    def named(flags: NDArray[np.bool_]) -> tuple[Label, ...]:
        return tuple(examples.values[number] for number in np.flatnonzero(flags))

    is_multi_label, needs_label = examples.task == "multi-label", bool(own.sizes.all())
    judge = partial(_judge_label_sets, needs_label) if is_multi_label else _judge_single_labels
    for chunk, probabilities in (scored for fold in parts for scored in trainer.out_of_fold(fold)):
        has = own.take(chunk).indicators(len(examples.values))
        hits += int(has[np.arange(len(chunk)), probabilities.argmax(1)].sum())
        verdicts = judge(probabilities, has)
        for row in np.flatnonzero((verdicts.suggested != has).any(1)):
            source, line, text = places.examples[index := int(chunk[row])]
            mine = named(has[row]), float(verdicts.probabilities[row])
            better = named(verdicts.suggested[row]), float(verdicts.suggested_probabilities[row])
            suspects.append(Suspect(index, source, line, *mine, *better, text))
    suspects.sort(key=lambda suspect: (suspect.probability, suspect.example))
    return Audit(examples.examples, len(parts), hits / examples.examples, suspects)


def _judge_single_labels(probabilities: NDArray[np.float32], has: NDArray[np.bool_]) -> _Verdicts:
    suggested = probabilities.argmax(1)[:, None] == np.arange(has.shape[1])
    return _Verdicts(suggested, probabilities.max(1), probabilities[has])


def _judge_label_sets(
    needs_label: bool, probabilities: NDArray[np.float32], has: NDArray[np.bool_]
) -> _Verdicts:
    """Each label is a decision of its own, and a set is as likely as its least likely decision."""

    def least_likely(flags: NDArray[np.bool_]) -> NDArray[np.float32]:
        least: NDArray[np.float32] = np.where(flags, probabilities, 1 - probabilities).min(1)
        return least

    suggested = probabilities > 0.5
    if needs_label:
        suggested[np.arange(len(has)), probabilities.argmax(1)] = True
    return _Verdicts(suggested, least_likely(suggested), least_likely(has))


class _Places:
    """The source, the line and the text of each example."""

    def __init__(self) -> None:
        self.examples: list[tuple[str, int, str | None]] = []

    def add(self, block: Examples) -> None:
        assert block.batch is not None
        source = block.batch.source.name
        texts: Sequence[str | None] = block.texts or [None] * len(block)
        if block.texts and block.batch.is_plain:
            texts = [MARKED_LABEL.sub("", text) for text in block.texts]
        self.examples += [
            (source, int(line), text) for line, text in zip(block.batch.numbers, texts, strict=True)
        ]
