"""fastText's Python interface for prediction, on an nncore classifier.

Write `from nncore.interop import fasttext` in place of `import fasttext`, and change the model's path.
"""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np

from nncore.classify.data.cells import LABEL_PREFIX
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import ModelFileError
from nncore.model_file import PathLike
from nncore.text.vectors import FASTTEXT_MAGIC
from nncore_spec import Backend


class FastText:
    """A classifier with fastText's names and shapes of results. Labels have the prefix `__label__`."""

    def __init__(self, classifier: TextClassifier) -> None:
        self.classifier = classifier
        self.labels = [LABEL_PREFIX + label for label in classifier.labels]

    def get_labels(self) -> list[str]:
        return list(self.labels)

    def predict(
        self, text: str | Sequence[str], k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[Any, Any]:
        """At most k labels, or all for k = −1, with at least the threshold's probability.

        One string gives a tuple of labels and an array of probabilities. A list gives a list of lists of
        labels and a list of arrays. `on_unicode_error` has no effect, since labels are always valid text.
        """
        texts, limit = [text] if isinstance(text, str) else text, len(self.labels) if k == -1 else k
        rows = self.classifier.predict(texts, limit, threshold)
        labels = [[LABEL_PREFIX + found.label for found in row] for row in rows]
        probabilities = [np.array([found.probability for found in row]) for row in rows]
        return (tuple(labels[0]), probabilities[0]) if isinstance(text, str) else (labels, probabilities)

    def test(self, path: PathLike, k: int = 1) -> tuple[int, float, float]:
        """The number of examples in a labelled file, and the precision and the recall at k."""
        found = self.classifier.evaluate(Path(path), len(self.labels) if k == -1 else k)
        return found.examples, found.precision_at_k, found.recall_at_k


def load_model(path: PathLike, backend: str | Backend | None = None) -> FastText:
    """Open a classifier that nncore trained."""
    try:
        return FastText(TextClassifier.load(path, backend))
    except ModelFileError:
        if not _is_from_fasttext(Path(path)):
            raise
    raise ModelFileError(
        f"{path} is one of fastText's own models, which nncore cannot load; "
        "retrain from the same text file with `nncore classify train FILE -o MODEL`"
    )


def _is_from_fasttext(path: Path) -> bool:
    try:
        with path.open("rb") as file:
            return file.read(len(FASTTEXT_MAGIC)) == FASTTEXT_MAGIC
    except OSError:
        return False
