"""A trained classifier of texts, of rows of numbers, or of both."""

import logging
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from dataclasses import asdict, dataclass
from functools import partial
from operator import attrgetter
from pathlib import Path
from typing import Any, Self, TypeVar

import numpy as np
from numpy.typing import NDArray

from nncore.classify.data.examples import Examples
from nncore.classify.data.reader import Reader, name_of
from nncore.classify.data.settings import Columns
from nncore.classify.data.values import Data, paired, refuse_bare
from nncore.classify.features.known import KnownFeatures
from nncore.classify.network import Batch, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.scaling import Scaling
from nncore.classify.scoring import Replay, Scored, Scorer
from nncore.classify.settings import TABLE, ClassifierSettings
from nncore.errors import InputError
from nncore.io.float16 import narrowed, widened
from nncore.io.model_file import Contents, PathLike, section
from nncore.labels.calibration import Calibration
from nncore.labels.metrics import Evaluation, Tally
from nncore.labels.ranking import FIRST_GUESS, Prediction, Ranking, check_choice, rank
from nncore.model import Model
from nncore.registry import use_backend
from nncore.settings import Settings, setting
from nncore.training import History, ProgressCallback
from nncore_jit.threads import in_threads, shared_property
from nncore_spec import Backend, Bags

log = logging.getLogger(__name__)

Result = TypeVar("Result")

SCORING_FLOATS = 1 << 20
"""How many numbers the widest layer holds at once."""
FEW_TEXTS = 40
"""Up to this many are scored sooner one by one than as a block."""


@dataclass(frozen=True, kw_only=True)
class Origin(Settings):
    """What a model was trained on."""

    examples: int = setting(1, "Examples in the training data.", at_least=1)
    validated: int = setting(0, "Examples for early stopping and calibration.", at_least=0)
    strays: int = setting(
        0, "Examples of a single-label task that lost all labels but the first.", at_least=0
    )


class TextClassifier(Model):
    """Made by `train` or `nncore.load`. It stays on the backend where it was trained or loaded.

    Data is a `Path`, or one item for each example: a string, a dict, or a row of numbers. Labels are
    `__label__x` in the string, a field of the dict, the second part of a pair, or given apart in `labels`.
    `options` are the settings of `DataSettings`.

    >>> classifier = TextClassifier.train([("a fine film", "good"), ("a dull film", "bad")], backend="numpy")
    >>> classifier.task, classifier.predict(["so dull"])[0][0].label
    ('binary', 'bad')
    """

    kind = "text-classifier"

    def __init__(
        self,
        settings: ClassifierSettings,
        labels: Sequence[str],
        columns: Columns,
        features: KnownFeatures | None,
        scaling: Scaling | None,
        net: ClassifierNet,
        calibration: Calibration,
        origin: Origin,
        history: History,
    ) -> None:
        self.settings, self.labels, self.columns = settings, tuple(labels), columns
        self.features, self.scaling, self.net = features, scaling, net
        self.calibration, self.origin, self.history = calibration, origin, history
        self.task, self.backend = settings.task, net.output_bias.backend
        self._scorer = Scorer(net, calibration, self.task)

    @staticmethod
    def train(
        data: Data,
        valid: Data | None = None,
        *,
        labels: Iterable[Any] | None = None,
        vectors: PathLike | None = None,
        start_from: "TextClassifier | PathLike | None" = None,
        backend: str | Backend | None = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> "TextClassifier":
        """Train a classifier. `settings` are those of `ClassifierSettings` and `DataSettings`.

        `valid` takes the place of the held-out part. `vectors` is a file of pretrained word vectors.
        """
        from nncore.classify.training import train

        with use_backend(backend):
            if not isinstance(start_from, TextClassifier | None):
                start_from = TextClassifier.load(start_from)
            path = None if vectors is None else Path(vectors)
            return train(paired(data, labels), valid, settings, path, start_from, progress)

    @property
    def threshold(self) -> float | None:
        """The least probability of a label that a multi-label model predicts by default."""
        return self.calibration.threshold if self.task == "multi-label" else None

    def predict(
        self, texts: Data, k: int | None = None, threshold: float | None = None, **options: Any
    ) -> list[list[Prediction]]:
        """For each example, its likeliest labels: at most k, each with at least the threshold's probability.

        With neither, that is the top label, or in a multi-label task all that reach the fitted threshold.
        """
        if (
            not options
            and isinstance(texts, list)
            and len(texts) <= FEW_TEXTS
            and set(map(type, texts)) == {str}
        ):
            rows = (self.likeliest(text, k, threshold) for text in texts)
            return [list(map(Prediction, *row)) for row in rows]
        blocks = self.map_rankings(lambda found: found.predictions(self.labels), texts, k, threshold, options)
        return [row for block in blocks for row in block]

    def likeliest(self, text: str, k: int | None, threshold: float | None) -> tuple[list[str], list[float]]:
        """`predict` for one text, with its labels and their probabilities apart."""
        limit, least = self._choice(k, threshold)
        places = min(len(self.labels), limit or FIRST_GUESS)
        if self._replay is not None and (top := self._replay.top(text, places)) is not None:
            [probabilities], [numbers] = top[0].tolist(), top[1].tolist()
            while probabilities and probabilities[-1] < least:
                del probabilities[-1], numbers[-1]
            if limit or len(numbers) < places or places == len(self.labels):
                return [self.labels[number] for number in numbers], probabilities
        [found] = self.map_rankings(lambda found: found, [text], k, threshold, {})
        return found.names(self.labels), found.probabilities.tolist()

    def map_rankings(
        self,
        use: Callable[[Ranking], Result],
        texts: Data,
        k: int | None,
        threshold: float | None,
        options: Mapping[str, Any],
    ) -> Iterator[Result]:
        """`predict` as a stream: call `use` on each block's ranking, on several threads but in order."""
        choice, blocks = self._choice(k, threshold), self._blocks(texts, options, labelled=False)
        return in_threads(
            lambda block: use(self._rank(self._score(block), *choice)), blocks, attrgetter("before_pause")
        )

    def probabilities(self, texts: Data, **options: Any) -> NDArray[np.float32]:
        """An (examples, labels) matrix, with its columns in the order of `labels`."""

        def of(block: Examples) -> NDArray[np.float32]:
            scores, probabilities_of = self._score(block)
            return self.backend.to_numpy(probabilities_of(scores))

        parts = in_threads(of, self._blocks(texts, options, labelled=False))
        return np.concatenate([np.zeros((0, len(self.labels)), np.float32), *parts])

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        """For each text, the weighted sum of its features' rows, which the first layer starts from."""
        if self.features is None or self.net.bag is None:
            raise InputError("the model reads no text")
        refuse_bare(texts)
        return self.net.bag(*self.features.bags(texts)).numpy()

    def evaluate(
        self,
        data: Data,
        k: int = 1,
        threshold: float | None = None,
        *,
        labels: Iterable[Any] | None = None,
        at_most: int | None = None,
        **options: Any,
    ) -> Evaluation:
        """Precision and recall at k, and the figures of what `predict(data, at_most, threshold)` gives."""
        at_k, chosen = self._choice(k, None), self._choice(at_most, threshold)

        def ranked(block: Examples) -> tuple[Sequence[Sequence[str]], Ranking, Ranking]:
            scored = self._score(block)
            top = self._rank(scored, *at_k)
            return block.labels or (), top, top if chosen == at_k else self._rank(scored, *chosen)

        is_default = threshold is None and at_most is None
        tally = Tally(self.labels, k, self.threshold if is_default else threshold)
        for found in in_threads(ranked, self._blocks(paired(data, labels), options, labelled=True)):
            tally.add(*found)
        if not tally.examples:
            raise InputError(f"{name_of(data)} has no examples")
        result = tally.result()
        if not result.matrix:
            raise InputError(f"{name_of(data)} has no labels, from line 1 to its end")
        if unseen := sorted(result.labels.keys() - self.labels):
            count = sum(result.labels[label].examples for label in unseen)
            message = "%s of the true labels, such as %r, are not the model's, and count as errors"
            log.warning(message, f"{count:,}", unseen[0])
        return result

    def _blocks(self, data: Data, options: Mapping[str, Any], labelled: bool) -> Iterator[Examples]:
        reader = Reader(data, options, self.columns, labelled, labels_optional=self.task == "multi-label")
        rows = max(1, SCORING_FLOATS // max((len(self.labels), *self.settings.hidden)))
        return (part for block in reader for part in block.split(rows))

    def _score(self, block: Examples) -> Scored:
        ops, bags, numbers = self.backend, None, None
        if self.features is not None and block.texts is not None:
            bags = Bags(*(ops.from_numpy(array, copy=False) for array in self.features.bags(block.texts)))
        if self.scaling is not None and block.numbers is not None:
            numbers = ops.from_numpy(self.scaling.apply(block.numbers), copy=False)
        return self._scorer.score(Batch(bags, numbers))

    def _choice(self, k: int | None, threshold: float | None) -> tuple[int | None, float]:
        """The most labels to give for an example, and their least probability."""
        check_choice(k, threshold)
        if k is None and threshold is None:
            return (1, 0) if self.threshold is None else (None, self.threshold)
        return k and int(k), threshold or 0

    def _rank(self, scored: Scored, k: int | None, threshold: float) -> Ranking:
        return rank(partial(self._scorer.top_on_host, scored), len(self.labels), k, threshold)

    @shared_property
    def _replay(self) -> Replay | None:
        if self.features is None or self.scaling is not None:
            return None
        return Replay(self.features, self.settings.lowercase, self._scorer)

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "task": self.task,
            "labels": len(self.labels),
            "features": len(self.features or ()),
            "parameters": self.net.parameter_count(),
            "threshold": self.threshold,
            "trained_on": asdict(self.origin),
            "columns": asdict(self.columns),
            "settings": asdict(self.settings),
        }

    def contents(self) -> Contents:
        header: dict[str, Any] = {
            name: asdict(getattr(self, name)) for name in ("settings", "columns", "calibration", "origin")
        }
        header |= {"labels": list(self.labels), "history": self.history.to_records()}
        weights = {name: narrowed(w) if name == TABLE else w for name, w in self.net.weights().items()}
        arrays = section("weights", weights)
        if self.features is not None:
            arrays |= section("features", self.features.to_arrays())
        if self.scaling is not None:
            arrays |= section("scaling", vars(self.scaling))
        return Contents(self.kind, header, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, features, scaling = contents.header, None, None
        settings = ClassifierSettings.from_mapping(header["settings"])
        columns, labels = Columns.from_mapping(header["columns"]), header["labels"]
        if not (isinstance(labels, list) and all(isinstance(label, str) for label in labels)):
            raise ValueError("the labels are not a list of names")
        fits = {"binary": len(labels) == 2, "multi-class": len(labels) > 1, "multi-label": len(labels) > 0}
        if not fits.get(settings.task) or len(set(labels)) != len(labels):
            raise ValueError(f"the labels do not suit a task that is {settings.task}")
        if columns.text_columns:
            features = KnownFeatures.from_arrays(contents.section("features"), settings)
        if columns.number_columns:
            scaling = Scaling(**contents.section("scaling"))
            if len(scaling.medians) != len(columns.number_columns):
                raise ValueError("the scaling does not fit the numeric columns")
        elif features is None:
            raise ValueError("the model reads neither text nor numbers")

        weights = contents.section("weights")
        if any(
            array.dtype != (np.float16 if name == TABLE else np.float32) for name, array in weights.items()
        ):
            raise ValueError("a weight has the wrong dtype")
        weights = {name: widened(array) if name == TABLE else array for name, array in weights.items()}
        sizes = len(features or ()), len(columns.number_columns), units_for(settings.task, len(labels))
        net = ClassifierNet.around(weights, *sizes, settings)
        calibration, origin = (
            Calibration.from_mapping(header["calibration"]),
            Origin.from_mapping(header["origin"]),
        )
        history = History.from_records(header["history"])
        if not history.epochs:
            raise ValueError("the history of training is empty")
        return cls(settings, labels, columns, features, scaling, net, calibration, origin, history)
