"""The filter's two rules: perplexities between given bounds, or resemblance to held-out records."""

import math
from abc import ABC, abstractmethod
from dataclasses import dataclass
from typing import Literal, TypeAlias, get_args

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError, warn
from nncore.io.fields import Answer
from nncore.lm.annotation import ScoreFields
from nncore.lm.filtering import tuning
from nncore.lm.filtering.calibration import Calibration
from nncore.lm.filtering.measures import Measurer, Measures
from nncore.lm.scoring import ScoredBlock
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import Vocabulary

Verdict: TypeAlias = Literal[
    "kept",
    "skipped",
    "empty",
    "repetitive",
    "few letters",
    "high perplexity",
    "low perplexity",
    "unlikely order",
]
VERDICTS: tuple[Verdict, ...] = get_args(Verdict)
KEPT, SKIPPED = 0, 1
"""The later verdicts are the reasons to drop a record."""

Floats: TypeAlias = NDArray[np.float64]
Faults: TypeAlias = dict[Verdict, NDArray[np.bool_]]
"""Which records fail each test. The first that a record fails is its verdict."""

FEW_RECORDS = 40
MIN_SPREAD = 0.01
"""In nats. Held-out records that are all alike would give a spread of 0."""


@dataclass(frozen=True)
class FilterSettings:
    keep_fraction: float | None = None
    """The share to keep of text like the held-out records. The default depends on their length."""
    max_perplexity: float | None = None
    min_perplexity: float | None = None

    def __post_init__(self) -> None:
        if self.keep_fraction is None:
            return
        if self.has_bounds:
            raise SettingError("keep_fraction sets the line when there is no bound; leave out one of them")
        if not 0 < self.keep_fraction <= 1:
            raise SettingError(f"keep_fraction must be above 0 and at most 1, not {self.keep_fraction:g}")

    @property
    def has_bounds(self) -> bool:
        return self.max_perplexity is not None or self.min_perplexity is not None


class Rule(ABC):
    """Threads may share a rule."""

    limits: tuple[float, float]
    """With the model, they decide every verdict."""

    def __call__(self, scored: ScoredBlock) -> NDArray[np.intp]:
        """(records,) the index of each one's verdict in `VERDICTS`."""
        faults: Faults = {"skipped": np.isnan(scored.log_probs), **self._faults(scored)}
        return np.select(list(faults.values()), list(map(VERDICTS.index, faults)), KEPT)

    def answer(self, scored: ScoredBlock, added: ScoreFields | None) -> Answer:
        """The records to write, with any `added` fields, and how many are dropped for each reason."""
        if added:
            added.screen(scored)
        verdicts = self(scored)
        kept, counts = np.flatnonzero(verdicts == KEPT), np.bincount(verdicts).tolist()
        dropped = {str(VERDICTS[i]): count for i, count in enumerate(counts) if count and i > SKIPPED}
        return Answer(scored.block.batch, kept, added.values(scored, kept) if added else (), dropped=dropped)

    @abstractmethod
    def _faults(self, scored: ScoredBlock) -> Faults: ...


class Bounds(Rule):
    """Keeps the records whose perplexity is within bounds, whatever they hold."""

    def __init__(self, settings: FilterSettings) -> None:
        low, high = settings.min_perplexity or 0, settings.max_perplexity
        self.limits = low, high = low, math.inf if high is None else high
        if not (low <= high and high >= 1):
            raise SettingError(f"no perplexity lies between {low:g} and {high:g}")

    def _faults(self, scored: ScoredBlock) -> Faults:
        low, high = self.limits
        return {"high perplexity": scored.perplexities > high, "low perplexity": scored.perplexities < low}


class Resemblance(Rule):
    """Drops what is plainly not text, and keeps a share `keep_fraction` of records like the held-out ones.

    A record's cross-entropy may be above the held-out median, and its gain below theirs, by the same number
    of median absolute deviations. That margin is wider for a short record, and alone would let shuffled ones
    through. So the total gain must also reach a floor.
    """

    def __init__(
        self, tokenizer: Tokenizer, vocabulary: Vocabulary, calibration: Calibration, settings: FilterSettings
    ) -> None:
        self._measure = Measurer(tokenizer, vocabulary, calibration.unigram)
        self._median = Measures(*np.median(calibration.measures, axis=1))
        is_junk = np.any(list(self._junk(calibration.measures).values()), axis=0)
        held_out = Measures(*np.array(calibration.measures)[:, ~is_junk | is_junk.all()])
        if (count := len(held_out.tokens)) < FEW_RECORDS:
            warn(
                f"only {count} held-out records set the filter's line, so it is rough; give more with --valid"
            )

        self._spreads = np.maximum(np.median(np.abs(self._shortfalls(held_out)), axis=1), MIN_SPREAD)
        self._floor, self._margin = -math.inf, math.inf
        totals = held_out.gain * held_out.tokens
        keep_fraction = settings.keep_fraction or _default_keep_fraction(totals)
        if keep_fraction < 1:
            lowest = -_upper_limit(-totals, 1 - tuning.FLOOR_SHARE * (1 - keep_fraction))
            self._floor = min(tuning.FLOOR, lowest)
            passes = totals >= self._floor
            distances = self._distances(held_out).max(0)[passes]
            self._margin = _upper_limit(distances, keep_fraction / passes.mean())
        self.limits = self._floor, self._margin

    @property
    def typical_tokens(self) -> float:
        return float(self._median.tokens)

    @property
    def typical_bound(self) -> float:
        """The highest perplexity that a record of `typical_tokens` may have."""
        return float(np.exp(self._median.cross_entropy + self._margin * self._spreads[0]))

    def _faults(self, scored: ScoredBlock) -> Faults:
        records = self._measure(scored)
        by_perplexity, by_gain = self._distances(records)
        return {
            **self._junk(records),
            "high perplexity": by_perplexity > np.maximum(self._margin, by_gain),
            "unlikely order": (by_gain > self._margin) | (records.gain * records.tokens < self._floor),
        }

    def _junk(self, records: Measures) -> Faults:
        return {
            "empty": np.isnan(records.letter_share),
            "repetitive": records.fresh_share < tuning.MIN_USUAL_SHARE * self._median.fresh_share,
            "few letters": records.letter_share < tuning.MIN_USUAL_SHARE * self._median.letter_share,
        }

    def _shortfalls(self, records: Measures) -> Floats:
        """(2, records) how much worse than their medians the cross-entropy and gain are, for the length."""
        worse = records.cross_entropy - self._median.cross_entropy, self._median.gain - records.gain
        # At the median length, half of the variance is taken to be chance, which falls as 1 / tokens.
        return np.asarray(np.array(worse) / np.sqrt((1 + self._median.tokens / records.tokens) / 2))

    def _distances(self, records: Measures) -> Floats:
        return np.asarray(self._shortfalls(records) / self._spreads[:, None])


def _default_keep_fraction(total_gains: Floats) -> float:
    affordable = 1 - np.mean(total_gains < tuning.FLOOR) / tuning.FLOOR_SHARE
    return float(np.clip(affordable, tuning.LOWEST_KEEP_FRACTION, tuning.KEEP_FRACTION))


def _upper_limit(values: Floats, share: float) -> float:
    """What this share of further values will not exceed, or the highest value if there are too few to tell.

    >>> _upper_limit(np.arange(1.0, 20), 0.9), _upper_limit(np.arange(1.0, 20), 0.99)
    (18.0, 19.0)
    """
    return float(np.quantile(values, min(share, 1), method="weibull"))
