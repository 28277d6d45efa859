"""Turns a classifier's inputs into probabilities: a block at a time, or one text by replaying ops."""

from collections.abc import Callable
from functools import partial
from typing import NamedTuple

from nncore.classify.features.known import KnownFeatures, empty_bags
from nncore.classify.network import Batch, ClassifierNet
from nncore.labels.calibration import Calibration
from nncore.labels.ranking import Likeliest, Top
from nncore.labels.tasks import Task
from nncore.nn.recording import RecordingPool
from nncore.text.tokenizers import Tokenizer
from nncore_spec import Array, Backend, Bags, TopK

MAX_LINE_BYTES = 1 << 14
"""A longer text is scored as a block."""
CAPACITIES = (128, 512, 2048, 8192)
"""A text's bag is padded to one of these numbers of entries, so that few shapes need a recording."""
BYTES_PER_ENTRY = 4
"""For a first guess at the capacity that a text needs."""


class Scored(NamedTuple):
    """(examples, labels) scores, and a function that turns any of their columns into probabilities."""

    scores: Array
    probabilities_of: Callable[[Array], Array]


def top_labels(ops: Backend, scored: Scored, k: int) -> TopK:
    """The (examples, k) top labels and probabilities. Scores rank them: probabilities near 1 tie."""
    best = ops.top_k(scored.scores, k)
    return TopK(scored.probabilities_of(best.values), best.indices)


def top_on_host(ops: Backend, scored: Scored, k: int) -> Top:
    return [ops.to_numpy(part) for part in top_labels(ops, scored, k)]


class CalibratedNet:
    """A net with its calibration: from a batch to (examples, labels) scores and probabilities."""

    def __init__(self, net: ClassifierNet, calibration: Calibration, task: Task) -> None:
        self.ops, self._net, self._task = net.output_bias.backend, net, task
        self._logits = partial(calibration.logits, self.ops)

    def score(self, batch: Batch) -> Scored:
        ops, scores = self.ops, self._net(batch).array
        if self._task == "multi-label":
            return Scored(scores, lambda columns: ops.activate(self._logits(columns), "sigmoid"))
        logits = self._logits(scores)
        if self._task == "binary":
            logits = ops.concatenate([ops.full(logits.shape, 0), logits], 1)
        log_total = ops.reshape(ops.logsumexp(logits), (scores.shape[0], 1))
        # Hard tanh keeps rounding from giving a probability above 1.
        return Scored(
            logits, lambda columns: ops.activate(ops.exp(ops.subtract(columns, log_total)), "hard-tanh")
        )


class SingleTextScorer:
    """Scores one text by replaying recorded ops. Threads may share it."""

    def __init__(self, features: KnownFeatures, lowercase: bool, scorer: CalibratedNet) -> None:
        self._as_line = Tokenizer(lowercase=lowercase).spaced_line
        self._run = RecordingPool(partial(_record, features, scorer)).run

    def top(self, text: str, k: int) -> Likeliest | None:
        """The k probabilities and numbers of the likeliest labels, or None if the text is too long."""
        line = self._as_line(text)
        if len(line) > MAX_LINE_BYTES:
            return None
        entries = len(line) // BYTES_PER_ENTRY
        for capacity in CAPACITIES:
            if entries <= capacity:
                entries, top = self._run((1, capacity, k), line)
                if top is not None:
                    return top
        return None


def _record(
    features: KnownFeatures, scorer: CalibratedNet, key: tuple[int, int, int], _line: bytes
) -> Callable[[bytes], tuple[int, Likeliest | None]]:
    """A function from a line to its number of entries and, if those fit the capacity, its top k labels."""
    _, capacity, k = key
    # A filler writes to scratch arrays, so each recording has its own.
    fill = features.filler(min(MAX_LINE_BYTES, BYTES_PER_ENTRY * (capacity + 1)))
    bags = empty_bags(capacity, 1)
    replay = scorer.ops.record_shared(
        lambda *arrays: top_labels(scorer.ops, scorer.score(Batch(Bags(*arrays), None)), k), *bags
    )

    def top(line: bytes) -> tuple[int, Likeliest | None]:
        if (entries := fill(line, bags)) > capacity:
            return entries, None
        probabilities, labels = replay()
        return entries, (probabilities.tolist()[0], labels.tolist()[0])

    return top
