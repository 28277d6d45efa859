"""What a trained classifier consists of, and how a model file holds it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

from nncore.classify import stored_weights
from nncore.classify.data.settings import Columns
from nncore.classify.features.known import KnownFeatures
from nncore.classify.network import PLAIN, ClassifierNet
from nncore.classify.objective import units_for
from nncore.classify.settings import ClassifierSettings
from nncore.classify.tables.encoding import TableEncoding
from nncore.io.model_file import Contents, section
from nncore.labels.calibration import Calibration
from nncore.labels.label_sets import Label
from nncore.model import Model
from nncore.settings import Settings, setting
from nncore.training import History


@dataclass(frozen=True, kw_only=True)
class Origin(Settings):
    """What a model was trained on."""

    examples: int = setting(1, "Examples in the training data.", at_least=1)
    validated: int = setting(0, "Examples for early stopping and calibration.", at_least=0)
    strays: int = setting(
        0, "Examples of a single-label task that lost all labels but the first.", at_least=0
    )


@dataclass(eq=False, repr=False)
class ClassifierParts(Model):
    """What training produces, and can start from. `TextClassifier` adds predicting and evaluating."""

    kind = "text-classifier"

    settings: ClassifierSettings
    labels: tuple[Label, ...]
    columns: Columns
    features: KnownFeatures | None
    """None if the model reads no text."""
    encoding: TableEncoding | None
    """None if it reads only text."""
    net: ClassifierNet
    calibration: Calibration
    origin: Origin
    history: History
    label_counts: tuple[int, ...]
    """How many training examples had each label. It is empty for a file that does not say."""

    @property
    def threshold(self) -> float | None:
        """The least probability of a label that a multi-label model predicts by default."""
        return self.calibration.threshold if self.settings.task == "multi-label" else None

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "task": self.settings.task,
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
        header["label_counts"] = list(self.label_counts)
        arrays = section("weights", stored_weights.stored(self.net.weights(), self.settings.bits or 16))
        if self.features is not None:
            arrays |= section("features", self.features.to_arrays())
        if self.encoding is not None:
            arrays |= section("scaling", self.encoding.to_arrays())
        return Contents(self.kind, header, arrays)

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, features, encoding = contents.header, None, None
        settings = ClassifierSettings.from_file(header["settings"])
        columns, labels = Columns.from_mapping(header["columns"]), header["labels"]
        if not (isinstance(labels, list) and set(map(type, labels)) in ({str}, {int}, {float}, {bool})):
            raise ValueError("the labels are not a list of names or of numbers")
        fits = {"binary": len(labels) == 2, "multi-class": len(labels) > 1, "multi-label": len(labels) > 0}
        if not fits.get(settings.task) or len(set(labels)) != len(labels):
            raise ValueError(f"the labels do not suit a task that is {settings.task}")
        if columns.text_columns:
            features = KnownFeatures.from_arrays(contents.section("features"), settings)
        if columns.table_columns:
            encoding = TableEncoding.from_arrays(contents.section("scaling"), columns)
        elif features is None:
            raise ValueError("the model reads neither text nor numbers")

        plain, layout = (0, PLAIN) if encoding is None else (encoding.plain_inputs, encoding.layout)
        sizes = len(features or ()), plain, units_for(settings.task, len(labels))
        weights = stored_weights.restored(contents.section("weights"), (*settings.hidden, sizes[2])[0])
        net = ClassifierNet.from_weights(weights, *sizes, settings, layout)
        calibration, origin = (
            Calibration.from_mapping(header["calibration"]),
            Origin.from_mapping(header["origin"]),
        )
        history = History.from_records(header["history"])
        if not history.epochs:
            raise ValueError("the history of training is empty")
        counts = tuple(header.get("label_counts", ()))
        if len(counts) not in (0, len(labels)) or not set(map(type, counts)) <= {int}:
            raise ValueError("the counts do not fit the labels")
        return cls(
            settings, tuple(labels), columns, features, encoding, net, calibration, origin, history, counts
        )
