"""Fits a classifier's net, calibrates it on the held-out examples, and then learns from those too."""

import math
from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial

import numpy as np
from numpy.typing import NDArray

from nncore import training
from nncore.classify import presets
from nncore.classify.features.known import KnownFeatures
from nncore.classify.features.table import FeatureTable
from nncore.classify.fitting import Fitting
from nncore.classify.network import PLAIN, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.parts import ClassifierParts, Origin
from nncore.classify.presets import FINAL_MIN_HELD_OUT_SHARE, FINAL_RATE_FACTOR
from nncore.classify.scoring import CalibratedNet
from nncore.classify.settings import TABLE, ClassifierSettings
from nncore.classify.shrinking import shrunk
from nncore.classify.tables.encoding import TableEncoding
from nncore.classify.training_set import TrainingSet
from nncore.errors import warn
from nncore.labels.calibration import Calibration
from nncore.labels.guessing import failure_to_beat_guessing
from nncore.labels.holdout import FEWEST, MOST
from nncore.labels.label_sets import class_weights, rare_label_boosts
from nncore.registry import get_backend
from nncore.training import ProgressCallback
from nncore.training.jobs import current_job
from nncore_spec import Bags

LOSS_ARRAYS = 8
"""How many (batch, units) arrays the loss and its gradient take, for the memory estimate."""
MOST_SCORES = 1 << 22
"""The most (example, unit) scores that calibration holds at once."""
MOST_VALIDATED_SCORES = 1 << 25
"""With thousands of labels, early stopping looks at fewer examples, to stay within this many scores."""
SCORE_RMS_EXAMPLES = 1_000


class Trainer:
    """Fits and calibrates a net. Sums of pretrained vectors are `vector_width` inputs after the numbers."""

    def __init__(
        self,
        examples: TrainingSet,
        table: FeatureTable | None,
        settings: ClassifierSettings,
        start: ClassifierParts | None,
        vector_width: int,
    ) -> None:
        self.examples, self._table, self.settings = examples, table, settings
        own, self._units = np.arange(examples.examples), units_for(settings.task, len(examples.names))
        self._start, self._vector_width = start, vector_width
        self._drops_columns = table is not None and settings.column_dropout > 0
        encoding = None if start is None else start.encoding
        if examples.numbers is not None and start is None:
            numbers, labels = examples.numbers[: len(own)], examples.labels.take(own)
            encoding = TableEncoding.of(numbers, labels, examples.columns, settings.bins, self._drops_columns)
            if current_job().revision == 1:  # It had no inputs that say "missing".
                encoding = replace(encoding, flagged=encoding.flagged[:0])
        self._encoding = encoding
        self._columns, self._layout = (
            (0, PLAIN) if encoding is None else (encoding.plain_inputs, encoding.layout)
        )
        self._class_weights = class_weights(settings.class_weights, examples.names, examples.labels.take(own))
        self._label_counts = np.bincount(examples.labels.take(own).ids, minlength=len(examples.names))

    def run(self, progress: ProgressCallback | bool) -> ClassifierParts:
        examples, settings = self.examples, self.settings
        fitting = self._new_fitting(examples.training)
        validate = self._validation(fitting, examples.validation)
        history = fitting.fit(examples.training, settings, validate, progress, self._start is not None)
        calibration, validated = Calibration.prior(settings.loss, settings.task), examples.validation
        if len(validated):
            sample = self._sample(validated, len(validated))
            self._check_usefulness(scores := fitting.scores(sample), sample, "held-out")
            calibration = self._calibrated(scores, sample)
        elif self._start is not None:
            calibration = self._start.calibration
        elif examples.folds and not _is_cut_short():
            validated = np.concatenate(examples.folds)
            scores = np.concatenate([self._fitted_without(fold).scores(fold) for fold in examples.folds])
            self._check_usefulness(scores, validated, "held-out")
            calibration = self._calibrated(scores, validated)
            self._read_inputs(fitting, examples.training)
        if not len(validated):
            if self._start is None:
                warn("no examples were held out, so the probabilities are not calibrated")
            sample = self._sample(examples.training, SCORE_RMS_EXAMPLES)
            self._check_usefulness(fitting.scores(sample), sample, "training")
        is_worthwhile = (
            settings.final_share and len(examples.held_out) > FINAL_MIN_HELD_OUT_SHARE * examples.examples
        )
        if is_worthwhile and history.best.step and not _is_cut_short():
            before = self._score_rms(fitting)
            self._final_round(fitting, history.best.epoch)
            # Scores grow more on training examples than on new ones, hence the square root.
            calibration = calibration.rescaled(math.sqrt(self._score_rms(fitting) / before))

        features, net = self._finished(fitting.net)
        origin = Origin(examples=examples.examples, validated=len(validated), strays=examples.strays)
        parts = examples.columns, features, self._encoding, net, calibration, origin, history
        model = ClassifierParts(settings, tuple(examples.values), *parts, tuple(self._label_counts.tolist()))
        return shrunk(model, settings, 1.0 if self._table is None or self._start else self._table.usage())

    def out_of_fold(self, fold: NDArray[np.int64]) -> Iterator[tuple[NDArray[np.int64], NDArray[np.float32]]]:
        """Chunks of these examples, with the probabilities that a net trained on all the others gives them.

        If they are enough, they decide when it stops, and calibrate it.
        """
        settings, is_large = self.settings, len(fold) >= FEWEST
        fitting = self._fitted_without(fold, stops_early=is_large)
        calibration = Calibration.prior(settings.loss, settings.task)
        if is_large:
            sample = self._sample(fold, MOST)
            calibration = self._calibrated(fitting.scores(sample), sample)
        scorer = CalibratedNet(fitting.net, calibration, settings.task)
        for chunk, batch in fitting.batches(fold):
            scores, probabilities_of = scorer.score(batch)
            yield chunk, scorer.ops.to_numpy(probabilities_of(scores))

    def _new_fitting(self, indices: NDArray[np.int64]) -> Fitting:
        """A net with its first weights, ready to learn from these examples."""
        settings, features = self.settings, len(self._table or ())
        net = training.build_if_it_fits(
            lambda: ClassifierNet(
                features, self._columns + self._vector_width, self._units, settings, self._layout
            ),
            settings,
            settings.batch_size * (sum(settings.hidden) + LOSS_ARRAYS * (settings.negatives or self._units)),
        )
        fitting = Fitting(net, self.examples.labels, self._class_weights, settings.task, settings)
        if self._start is None:
            fitting.start_from_priors(indices)
        else:
            weights = self._start.net.weights()
            if features:
                weights[TABLE] = np.pad(weights[TABLE], ((0, features - len(weights[TABLE])), (0, 0)))
            net.load_weights(weights)
        if self._vector_width and net.dense is not None:
            weights = net.dense.weights()
            weights["weight"][-self._vector_width :] = (
                0  # A random projection would be noise for unseen words.
            )
            net.dense.load_weights(weights | {"bias": np.full_like(weights["bias"], presets.INITIAL_BIAS)})
        self._read_inputs(fitting, indices)
        return fitting

    def _validation(self, fitting: Fitting, examples: NDArray[np.int64]) -> Callable[[], float] | None:
        sample = self._sample(examples, len(examples), MOST_VALIDATED_SCORES)
        return partial(fitting.loss_on, sample) if len(sample) else None

    def _read_inputs(self, fitting: Fitting, indices: NDArray[np.int64]) -> None:
        """Give `fitting` all examples' inputs, with features weighted by the labels of `indices` alone."""
        examples, columns, blank = self.examples, [], None
        levels: tuple[Bags, ...] = () if self._table is None else self._table.weigh(examples.labels, indices)
        if self._encoding is not None and examples.numbers is not None:
            columns.append(self._encoding.apply(examples.numbers))
            if self._drops_columns:
                blank = self._encoding.apply(np.full_like(examples.numbers[:1], np.nan))
        if self._table is not None and self._vector_width:
            columns.append(self._table.vector_sums(get_backend(), levels[0], len(examples.labels)))
        fitting.read(levels, np.hstack(columns) if columns else None, blank)

    def _calibrated(self, scores: NDArray[np.float32], examples: NDArray[np.int64]) -> Calibration:
        settings, labels = self.settings, self.examples.labels.take(examples)
        prior = Calibration.prior(settings.loss, settings.task)
        shifts = not self.examples.folds  # With so few examples, a shift would follow their noise.
        return prior.fitted(scores, labels, settings.task, self._class_weights, shifts)

    def _check_usefulness(self, scores: NDArray[np.float32], examples: NDArray[np.int64], kind: str) -> None:
        labels = self.examples.labels.take(examples)
        failure = failure_to_beat_guessing(scores, labels, self._label_counts, self._class_weights)
        if failure and not _is_cut_short():
            warn(
                f"the model is no better than guessing: on {len(examples):,} {kind} examples {failure}; "
                "check the labels and the input columns, and any learning rate or epochs that you set"
            )

    def _fitted_without(self, fold: NDArray[np.int64], stops_early: bool = False) -> Fitting:
        others = np.delete(self.examples.training, fold)
        fitting = self._new_fitting(others)
        validate = self._validation(fitting, self._sample(fold, MOST)) if stops_early else None
        _fit_outside_job(fitting, others, self.settings, validate)
        return fitting

    def _final_round(self, fitting: Fitting, epochs: float) -> None:
        """Go on at lower rates, with the held-out examples too."""
        examples, settings, bag_rate = self.examples, self.settings, self.settings.bag_learning_rate
        final = replace(
            settings,
            epochs=settings.final_share * max(epochs, min(presets.FINAL_MIN_EPOCHS, settings.epochs)),
            learning_rate=FINAL_RATE_FACTOR * settings.learning_rate,
            bag_learning_rate=None if bag_rate is None else FINAL_RATE_FACTOR * bag_rate,
        )
        self._read_inputs(fitting, examples.everything)
        # The held-out examples come twice, since the net has not yet trained on them.
        chosen = np.concatenate([examples.everything, examples.held_out])
        _fit_outside_job(fitting, self._with_rare_ones_repeated(chosen), final)

    def _with_rare_ones_repeated(self, chosen: NDArray[np.int64]) -> NDArray[np.int64]:
        """Early stopping follows the common classes, and may leave a rare one too few steps to be learnt."""
        if self.settings.task == "multi-label":
            return chosen
        boosts = rare_label_boosts(self._label_counts, self.settings.rare_boost)
        extra = boosts[self.examples.labels.take(chosen).ids] - 1
        extra *= min(1, presets.FINAL_MOST_REPEATS * len(chosen) / max(1, extra.sum()))
        return np.repeat(chosen, 1 + extra.astype(np.int64))

    def _score_rms(self, fitting: Fitting) -> float:
        """The root mean square of a sample of scores. More training raises it, and with it the confidence."""
        scores = fitting.scores(self._sample(self.examples.training, SCORE_RMS_EXAMPLES))
        return float(np.sqrt(np.square(scores, dtype=np.float64).mean())) or 1.0

    def _sample(self, examples: NDArray[np.int64], most: int, scores: int = MOST_SCORES) -> NDArray[np.int64]:
        """Evenly spaced examples: `most` of them, or fewer if they would have over so many `scores`."""
        return examples[:: max(1, math.ceil(len(examples) / max(1, min(most, scores // self._units))))]

    def _finished(self, trained: ClassifierNet) -> tuple[KnownFeatures | None, ClassifierNet]:
        """The features and the net to predict with. Feature weights and vectors are folded into its table."""
        ops, projection = get_backend(), None
        if self._table is None or trained.bag is None:
            return None, trained
        weights = {name: w.numpy() for name, w in trained.named_weights().items() if name != TABLE}
        if self._vector_width:
            weights["dense.weight"], for_vectors = np.split(weights["dense.weight"], [-self._vector_width])
            projection = ops.from_numpy(for_vectors)
            if not self._columns:
                weights["bias"] = weights.pop("dense.bias")
                del weights["dense.weight"]
        features, weights[TABLE] = self._table.folded(ops, trained.bag.table.array, projection)
        return features, ClassifierNet.from_weights(
            weights, len(features), self._columns, self._units, self.settings, self._layout
        )


def _is_cut_short() -> bool:
    return bool(current_job().interrupted or current_job().divergence)


def _fit_outside_job(
    fitting: Fitting,
    examples: NDArray[np.int64],
    settings: ClassifierSettings,
    validate: Callable[[], float] | None = None,
) -> None:
    """Fit outside the current job: with no checkpoint, and whole on each MPI rank, as suits a short run."""
    outer = current_job()
    with training.job() as inner:
        inner.keeps_best_on_failure = outer.keeps_best_on_failure
        fitting.fit(examples, settings, validate)
    outer.interrupted |= inner.interrupted
    outer.divergence = outer.divergence or inner.divergence
