"""A trained classifier of texts, of rows of numbers, or of both."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass, fields, replace
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify import presets
from nncore.classify.classifier import Classifier
from nncore.classify.data.examples import Examples
from nncore.classify.data.values import Data, paired, refuse_bare
from nncore.classify.network import Batch
from nncore.classify.parts import ClassifierParts
from nncore.classify.predicting import SCORING_FLOATS
from nncore.classify.scoring import CalibratedNet, Scored, SingleTextScorer
from nncore.classify.shrinking import shrunk
from nncore.errors import InputError
from nncore.io.atomic import PathLike
from nncore.labels.ranking import Likeliest
from nncore.registry import use_backend
from nncore.training import ProgressCallback
from nncore_jit.threads import shared_property
from nncore_spec import Backend, Bags

if TYPE_CHECKING:
    from nncore.classify.auditing import Audit

MIN_WARM_UP_WIDTH = 16
"""It limits the rows of a narrow net's largest warm-up block, since more would run no other kernel."""


@dataclass(eq=False, repr=False)
class TextClassifier(ClassifierParts, Classifier):
    """Made by `train` or `nncore.load`. It stays on the backend where it was trained or loaded.

    >>> classifier = TextClassifier.train([("a fine film", "good"), ("a dull film", "bad")], backend="numpy")
    >>> classifier.task, classifier.predict(["so dull"])[0][0].label
    ('binary', 'bad')
    """

    def __post_init__(self) -> None:
        self.task, self.backend = self.settings.task, self.net.output_bias.backend
        self._scorer = CalibratedNet(self.net, self.calibration, self.task)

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
        from nncore.classify.training import trainer_for  # Predicting does not load it.

        with use_backend(backend):
            if not isinstance(start_from, TextClassifier | None):
                start_from = TextClassifier.load(start_from)
            path = None if vectors is None else Path(vectors)
            parts = trainer_for(paired(data, labels), valid, settings, path, start_from).run(progress)
            return TextClassifier(**vars(parts))

    @staticmethod
    def audit(
        data: Data,
        *,
        labels: Iterable[Any] | None = None,
        folds: int = 5,
        backend: str | Backend | None = None,
        **settings: Any,
    ) -> "Audit":
        """Cross-validate with these `settings` of `train`, and list the likeliest wrong labels."""
        from nncore.classify.auditing import audit  # Predicting does not load it.

        with use_backend(backend):
            return audit(paired(data, labels), folds, settings)

    def shrunk(
        self, max_size: str | int | None = None, *, max_features: int | None = None, bits: int | None = None
    ) -> "TextClassifier":
        """A copy whose file is at most `max_size`, such as "2MB", with the features that matter most.

        It needs no data. The settings are those of training, and what is left out stays as it is.
        """
        if bits is None and (max_size is None or self.settings.bits == presets.BITS_WHEN_TIGHT):
            bits = self.settings.bits
        settings = replace(
            self.settings,
            max_size=None if max_size is None else str(max_size),
            max_features=self.settings.max_features if max_features is None else max_features,
            bits=bits,
            kept_share=1,
        )
        parts = ClassifierParts(*(getattr(self, field.name) for field in fields(ClassifierParts)))
        with use_backend(self.backend):
            return TextClassifier(**vars(shrunk(parts, settings)))

    def vectors(self, texts: Sequence[str]) -> NDArray[np.float32]:
        self.warm_up()
        if self.features is None or self.net.bag is None:
            raise InputError("the model reads no text")
        refuse_bare(texts)
        return self.net.bag(*self.features.bags(texts)).numpy()

    def _kernel_facts(self) -> object:
        return replace(self.settings, seed=0), len(self.labels), self.columns, self.net.layout

    def _warm_up_blocks(self) -> Iterator[Examples]:
        columns = len(self.columns.table_columns)
        # The reader's blocks hold up to twice `SCORING_FLOATS` numbers.
        widest = max(self._widest_layer, columns // 2, MIN_WARM_UP_WIDTH)
        for rows in 1, 2, 8, max(1, SCORING_FLOATS // widest):
            yield Examples(["a"] * rows, np.zeros((rows, columns)))

    @property
    def _widest_layer(self) -> int:
        return max((len(self.labels), *self.settings.hidden))

    def _score(self, block: Examples) -> Scored:
        ops, bags, numbers = self.backend, None, None
        if self.features is not None and block.texts is not None:
            bags = Bags(*(ops.from_numpy(array, copy=False) for array in self.features.bags(block.texts)))
        if self.encoding is not None and block.numbers is not None:
            numbers = ops.from_numpy(self.encoding.apply(block.numbers), copy=False)
        return self._scorer.score(Batch(bags, numbers))

    def _top_of_text(self, text: str, k: int) -> Likeliest | None:
        return None if self._replay is None else self._replay.top(text, k)

    @shared_property
    def _replay(self) -> SingleTextScorer | None:
        if self.features is None or self.encoding is not None:
            return None
        return SingleTextScorer(self.features, self.settings.lowercase, self._scorer)
