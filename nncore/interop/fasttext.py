"""fastText's Python interface for supervised models, on an nncore classifier.

Write `from nncore.interop import fasttext` in place of `import fasttext`.
"""

import logging
from collections import Counter
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify.text_classifier import TextClassifier
from nncore.errors import InputError, ModelFileError, SettingError
from nncore.io.atomic import PathLike
from nncore.io.cells import LABEL_PREFIX
from nncore.io.lines import read_blocks
from nncore.labels.metrics import Evaluation, LabelFigures
from nncore.labels.ranking import Ranking
from nncore.text.features import split_terms
from nncore.text.vectors import FASTTEXT_MAGIC
from nncore_jit.threads import shared_property
from nncore_spec import Backend

log = logging.getLogger(__name__)

SETTINGS = {
    "wordNgrams": "word_ngrams",
    "minn": "min_characters",
    "maxn": "max_characters",
    "minCount": "min_count",
    "seed": "seed",
    "pretrainedVectors": "vectors",
    "pretrained_vectors": "vectors",
    "autotuneValidationFile": "valid",
}
"""The arguments of `train_supervised` that carry over, with their names here."""
IGNORED = {
    *("lr", "lrUpdateRate", "epoch", "dim", "bucket", "ws", "neg", "t", "minCountLabel", "thread"),
    "lr_update_rate",
    *("autotuneMetric", "autotunePredictions", "autotuneDuration", "autotuneModelSize"),
}
"""These tune fastText's own net and training, whose good values are not those of nncore's."""
LOSS_SETTINGS: dict[str, dict[str, str]] = {
    **{name: {} for name in ("softmax", "hs", "ns")},
    **{name: {"task": "multi-label"} for name in ("ova", "one-vs-all")},
}
"""What each of fastText's losses means here. Any other name is taken for one of nncore's."""


class FastText:
    """A classifier with fastText's names and shapes of results. Labels have the prefix `__label__`.

    `on_unicode_error` has no effect, since labels and words are always valid text.
    """

    def __init__(self, classifier: TextClassifier, trained_on: Path | None = None) -> None:
        self.classifier, self._trained_on = classifier, trained_on
        self.labels = [LABEL_PREFIX + label for label in classifier.labels]

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> list[str]:
        _refuse_counts(include_freq)
        return list(self.labels)

    @shared_property
    def words(self) -> list[str]:
        """Those of the training file, commonest first."""
        if self._trained_on is None:
            raise InputError("a model file holds only hashes of its words; ask before saving and loading it")
        counts: Counter[bytes] = Counter()
        for block in read_blocks(self._trained_on):
            terms = split_terms(block, self.classifier.settings.lowercase, 1)
            text = terms.text.tobytes()
            counts.update([text[start:stop] for start, stop in terms.spans.tolist()])
        return [word.decode() for word, _ in counts.most_common()]

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> list[str]:
        _refuse_counts(include_freq)
        return list(self.words)

    def __contains__(self, word: str) -> bool:
        return word in self.words

    def predict(
        self, text: str | Sequence[str], k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[Any, Any]:
        """At most k labels, or all for k = −1, with at least the threshold's probability.

        One string gives a tuple of labels and an array of probabilities. A list gives a list of lists of
        labels and a list of arrays.
        """
        limit = self._limit(k)
        if isinstance(text, str):
            names, values = self.classifier.likeliest(text, limit, threshold)
            return tuple([LABEL_PREFIX + name for name in names]), np.array(values)
        labels, probabilities = [], []
        for found in self.classifier.map_rankings(self._rows, text, limit, threshold, {}):
            labels += found[0]
            probabilities += found[1]
        return labels, probabilities

    def test(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of examples in a labelled file, and the precision and the recall of `predict`."""
        found = self._evaluate(path, k, threshold)
        return found.examples, found.micro_precision, found.micro_recall

    def test_label(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> dict[str, dict[str, float]]:
        """The same for each of the model's labels. A ratio with nothing to divide by is 0."""
        found = self._evaluate(path, k, threshold).labels
        figures = (found.get(label, LabelFigures(0.0, 0.0, 0.0, 0)) for label in self.classifier.labels)
        return {
            label: {"precision": of.precision, "recall": of.recall, "f1score": of.f1}
            for label, of in zip(self.labels, figures, strict=True)
        }

    def get_sentence_vector(self, text: str) -> NDArray[np.float32]:
        """The weighted sum of the text's features, which the hidden layer starts from."""
        vector: NDArray[np.float32] = self.classifier.vectors([text])[0]
        return vector

    get_word_vector = __getitem__ = get_sentence_vector

    def get_dimension(self) -> int:
        return len(self.get_sentence_vector(""))

    def quantize(self, *_: Any, **__: Any) -> None:
        """Does nothing: the model's table is already sized to its data, and is saved in 16 bits."""

    def is_quantized(self) -> bool:
        return False

    def save_model(self, path: PathLike) -> None:
        """Write an nncore model file, whatever the name's ending."""
        self.classifier.save(path)

    def _limit(self, k: int) -> int:
        return len(self.labels) if k == -1 else k

    def _rows(self, found: Ranking) -> tuple[list[list[str]], list[NDArray[np.float32]]]:
        return found.labels.split(found.names(self.labels)), found.labels.split(found.probabilities)

    def _evaluate(self, path: PathLike, k: int, threshold: float) -> Evaluation:
        return self.classifier.evaluate(
            Path(path), threshold=threshold, at_most=self._limit(k), format="lines"
        )


def _refuse_counts(include_freq: bool) -> None:
    if include_freq:
        raise SettingError("a model keeps no counts of its words or labels; leave out include_freq")


def train_supervised(
    input: PathLike, *, loss: str = "softmax", label: str = LABEL_PREFIX, verbose: int = 2, **arguments: Any
) -> FastText:
    """Train a classifier on a file of `__label__` lines. The loss `ova` makes the task multi-label.

    Beside fastText's arguments, it takes the keyword arguments of `TextClassifier.train`.
    """
    if (label := arguments.pop("label_prefix", label)) != LABEL_PREFIX:
        raise SettingError(f"labels must begin with {LABEL_PREFIX}; replace {label!r} by that in {input}")
    ignored = sorted(IGNORED & arguments.keys()) + [f"loss={loss}"] * (loss in ("hs", "ns"))
    if verbose and ignored:
        log.warning("nncore chooses its own recipe, and ignores %s", ", ".join(ignored))
    settings = {SETTINGS.get(name, name): value for name, value in arguments.items() if name not in IGNORED}
    for name in ("vectors", "valid"):
        settings[name] = Path(settings[name]) if settings.get(name) else None
    if settings.get("min_characters") == 0:  # fastText's way to ask for no lower limit.
        settings["min_characters"] = 1
    settings |= LOSS_SETTINGS.get(loss, {"loss": loss})
    settings = {"format": "lines", "progress": verbose > 1, **settings}
    return FastText(TextClassifier.train(Path(input), **settings), Path(input).absolute())


def load_model(path: PathLike, backend: str | Backend | None = None) -> FastText:
    """Open a classifier that nncore trained."""
    try:
        return FastText(TextClassifier.load(path, backend))
    except ModelFileError:
        if not _is_from_fasttext(Path(path)):
            raise
    raise ModelFileError(
        f"{path} is one of fastText's own models, which nncore cannot load; "
        "retrain from the same text file with `train_supervised`, or `nncore classify train FILE -o MODEL`"
    )


def _is_from_fasttext(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(FASTTEXT_MAGIC)) == FASTTEXT_MAGIC
    except OSError:
        return False
