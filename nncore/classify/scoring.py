"""Turns a classifier's inputs into probabilities: a block at a time, or one text with little Python."""

from collections import defaultdict
from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

from numpy.typing import NDArray

from nncore.classify.features.known import KnownFeatures, empty_bags
from nncore.classify.network import Batch, ClassifierNet
from nncore.labels.calibration import Calibration
from nncore.labels.ranking import Top
from nncore.labels.tasks import Task
from nncore.text.tokenizers import Tokenizer
from nncore_spec import Array, Bags, TopK

LONGEST_LINE, ROOMS = 1 << 14, (128, 512, 2048, 8192)
"""The most bytes that a replayed text may have, and the numbers of entries that its bag is padded to."""


class Scored(NamedTuple):
    """(examples, labels) scores, and a function that turns any of their columns into probabilities."""

    scores: Array
    probabilities_of: Callable[[Array], Array]


class Scorer:
    """A net with its calibration."""

    def __init__(self, net: ClassifierNet, calibration: Calibration, task: Task) -> None:
        self.ops, self._net, self._task = net.output_bias.backend, net, task
        self._logits = partial(calibration.logits, self.ops)

    def score(self, batch: Batch) -> Scored:
        ops, scores = self.ops, self._net(batch).array
        if self._task == "multi-label":
            return Scored(scores, lambda some: ops.activate(self._logits(some), "sigmoid"))
        logits = self._logits(scores)
        if self._task == "binary":
            logits = ops.concatenate([ops.full(logits.shape, 0), logits], 1)
        log_total = ops.reshape(ops.logsumexp(logits), (scores.shape[0], 1))
        # Hard tanh keeps rounding from giving a probability above 1.
        return Scored(logits, lambda some: ops.activate(ops.exp(ops.subtract(some, log_total)), "hard-tanh"))

    def top(self, scored: Scored, places: int) -> TopK:
        """The best labels by score, since probabilities near 1 would tie, with their probabilities."""
        best = self.ops.top_k(scored.scores, places)
        return TopK(scored.probabilities_of(best.values), best.indices)

    def top_on_host(self, scored: Scored, places: int) -> Top:
        return [self.ops.to_numpy(part) for part in self.top(scored, places)]


class _Recording(NamedTuple):
    bags: Bags
    run: Callable[..., list[NDArray[Any]]]


class Replay:
    """Scores one text by replaying recorded ops. A call borrows its recording, so threads may share this."""

    def __init__(self, features: KnownFeatures, lowercase: bool, scorer: Scorer) -> None:
        self._as_line = Tokenizer(lowercase=lowercase).spaced_line
        self._fill, self._scorer = features.filler(LONGEST_LINE), scorer
        self._idle: dict[tuple[int, int], list[_Recording]] = defaultdict(list)

    def top(self, text: str, places: int) -> Top | None:
        """The likeliest labels, or None if the text is too long for this."""
        line = self._as_line(text)
        needed = len(line) // 4  # Only a first guess.
        for room in ROOMS:
            if needed > room or len(line) > LONGEST_LINE:
                continue
            idle = self._idle[room, places]
            try:
                recording = idle.pop()
            except IndexError:
                recording = self._record(room, places)
            needed = self._fill(line, recording.bags)
            top = recording.run(*recording.bags) if needed <= room else None
            idle.append(recording)
            if top is not None:
                return top
        return None

    def _record(self, room: int, places: int) -> _Recording:
        scorer = self._scorer  # A recording that referred to `self` would keep a dropped model in memory.

        def top(*bags: Array) -> TopK:
            return scorer.top(scorer.score(Batch(Bags(*bags), None)), places)

        bags = empty_bags(room, 1)
        return _Recording(bags, scorer.ops.record_function(top, *bags))
