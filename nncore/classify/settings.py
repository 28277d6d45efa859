"""The settings of a classifier, and the defaults that follow from the data."""

from collections.abc import Mapping
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple

from nncore.errors import SettingError
from nncore.labels.tasks import Loss, Task
from nncore.nn import Module
from nncore.optim import Group, PlainSGD
from nncore.settings import Settings, setting
from nncore.training import TrainingSettings
from nncore_spec import Activation

TABLE = "bag.table"
"""The name of the features' rows among the net's weights."""
MAX_WIDTH, MAX_LAYERS = 65_536, 64
WIDTHS = ((300, 192), (50, 128), (16, 64), (4, 32), (0, 16))
"""From how many labels on a text model's hidden layer has which width."""
WIDTH_FOR_NUMBERS = 128
LONG_TEXT_TERMS, DOCUMENT_TERMS = 300, 2_000
MANY_LABELS = 1_000
"""From about here on, the push of all the wrong labels silences ReLUs before they have learnt anything."""
FURTHER_EPOCHS, FURTHER_RATE_SHARE = 5, 0.25
"""A finished model that goes on learning is trained gently, so that it forgets little."""


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    """How a text becomes features."""

    lowercase: bool = setting(True, "Lower-case all text first. On by default.")
    word_ngrams: int = setting(2, "The longest word n-gram. Default: 2.", at_least=1, at_most=8)
    min_characters: int = setting(2, "The shortest character n-gram. Default: 2.", at_least=1, at_most=16)
    max_characters: int = setting(
        5,
        "The longest character n-gram, or 0 for none. Default: 5, and 0 for long documents.",
        at_least=0,
        at_most=16,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_characters < self.min_characters:
            raise SettingError("max_characters must be 0, or at least min_characters")


@dataclass(frozen=True, kw_only=True)
class NetSettings(TrainingSettings):
    """How a classifier's net is shaped and fitted."""

    hidden: tuple[int, ...] = setting(
        (),
        "The widths of an mlp's hidden layers. Default: one for text, and two for numbers.",
        at_least=1,
        at_most=MAX_WIDTH,
    )
    activation: Activation = setting(
        "relu", "Of the hidden layers. Default: relu, and tanh for texts of 1,000 labels or more."
    )
    dropout: float = setting(0.0, "The share of hidden units dropped. Default: 0.2.", at_least=0, below=1)
    loss: Loss = setting("cross-entropy", "Default: hinge for an mlp, and cross-entropy for logistic.")
    bag_learning_rate: float | None = setting(
        None, "The peak rate, for each example, of the plain SGD that trains the features' vectors.", above=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.hidden) > MAX_LAYERS:
            raise SettingError(f"there may be {MAX_LAYERS} hidden layers at most, not {len(self.hidden):,}")

    def parameter_groups(self, net: Module) -> list[Group]:
        """With a `bag_learning_rate`, plain SGD trains the features' table, with no decay or clipping."""
        groups = super().parameter_groups(net)
        if self.bag_learning_rate is None:
            return groups
        table = net.named_weights()[TABLE]
        factor = self.bag_learning_rate * self.batch_size / self.learning_rate  # The loss is a batch's mean.
        others = [
            replace(group, parameters=[w for w in group.parameters if w is not table]) for group in groups
        ]
        return [*others, Group([table], PlainSGD(), rate_factor=factor, clipped=False)]


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(FeatureSettings, NetSettings):
    """All that decides a classifier, apart from its data. `for_data` gives the defaults not shown here."""

    model: Literal["mlp", "logistic", "perceptron"] = setting("mlp", "Default: mlp. The others are linear.")
    task: Task = setting("auto", "Default: auto, where the labels decide.")
    class_weights: tuple[str, ...] = setting((), "balanced, or weights such as spam=3.")
    holdout: float = setting(
        0.1,
        "Share of examples held out to calibrate and stop early, without --valid. Default: 0.1.",
        at_least=0,
        at_most=0.5,
    )
    final_share: float = setting(
        0.5,
        "After calibration, train on for this share of the epochs with the held-out examples. Default: 0.5.",
        at_least=0,
        at_most=1,
    )
    name_examples: int = setting(
        2,
        "How often each label's own name is added as an example of it. Default: 2.",
        at_least=0,
        at_most=100,
    )
    min_count: int | None = setting(
        None, "Leave out n-grams seen less often. Default: 1 while the table is small, else 2.", at_least=1
    )
    max_features: int = setting(
        2_000_000, "Keep this many features, the commonest. Default: 2,000,000.", at_least=1, at_most=1 << 30
    )
    vector_words: int = setting(
        100_000, "How many words to take from the top of a vector file. Default: 100,000.", at_least=1
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model != "mlp" and self.hidden:
            raise SettingError(
                f"the {self.model} model has no hidden layers; leave out hidden, or choose mlp"
            )


class Shape(NamedTuple):
    """What the defaults follow from."""

    examples: int
    labels: int
    terms: float | None
    """The mean number of words and word n-grams in a text, or None if there is no text."""
    words_repeat: bool
    """False for a language without spaces, where most of what counts as a word is a whole phrase."""
    columns: int
    """How many hold numbers."""

    def batch_size(self) -> int:
        """A few long texts get their steps from smaller batches, and not from more passes."""
        return min(64, max(8, self.examples // 64)) if self._exceeds(LONG_TEXT_TERMS) else 64

    def epochs(self, batch_size: int) -> float:
        if self.terms is None:  # A net soon knows a very wide table by heart.
            return min(200, max(10, min(300_000, 2e8 / self.columns) / self.examples))
        # Large sets overfit within a few passes, and tiny ones need a few hundred steps all the same.
        most = 3 if self.labels >= MANY_LABELS else 4 if self._exceeds(LONG_TEXT_TERMS) else 8
        return max(min(most, max(2.5, 90_000 / self.examples)), min(50, 300 * batch_size / self.examples))

    def hidden(self) -> tuple[int, ...]:
        if self.terms is None:
            return WIDTH_FOR_NUMBERS, WIDTH_FOR_NUMBERS
        width = next(width for fewest, width in WIDTHS if self.labels >= fewest)
        return (max(width, WIDTH_FOR_NUMBERS) if self.columns else width,)

    def needs_characters(self) -> bool:
        """A very long text has most character n-grams, and they would drown its words."""
        return not (self.words_repeat and self._exceeds(DOCUMENT_TERMS))

    def _exceeds(self, terms: int) -> bool:
        return self.terms is not None and self.terms > terms


def for_data(changes: Mapping[str, Any], shape: Shape, is_new: bool) -> ClassifierSettings:
    """The defaults for data of this shape, with the user's `changes` on top."""
    model = ClassifierSettings.from_mapping(changes).model
    loss = changes.get("loss", {"mlp": "hinge", "logistic": "cross-entropy"}.get(model, model))
    has_text = shape.terms is not None
    batch_size = min(changes.get("batch_size", shape.batch_size()), shape.examples)
    epochs = shape.epochs(batch_size)
    epochs = changes.get("epochs", round(epochs if is_new else min(epochs, FURTHER_EPOCHS), 1))
    defaults: dict[str, Any] = {
        "loss": loss,
        "epochs": epochs,
        "patience": max(3, int(epochs) // 3),
        "warmup_steps": 20,
        "beta2": 0.99,
        "learning_rate": 0.004 if loss == "hinge" else 0.008,
        "bag_learning_rate": 0.4 if loss == "hinge" else 1.5,
    }
    if model == "mlp" and not has_text:
        defaults |= {"hidden": shape.hidden(), "dropout": 0.2, "learning_rate": 0.01, "weight_decay": 0.1}
    elif model == "mlp":
        defaults |= {"hidden": shape.hidden(), "dropout": 0.2}
        defaults |= {"activation": "tanh"} if shape.labels >= MANY_LABELS else {}
    elif model == "logistic":
        defaults |= {"learning_rate": 0.02}
    else:
        defaults |= {"optimiser": "sgd", "momentum": 0.0, "learning_rate": 1.0, "bag_learning_rate": 1.0}
    if not shape.needs_characters():
        defaults["max_characters"] = 0
    if not is_new:
        defaults |= {
            name: FURTHER_RATE_SHARE * defaults[name] for name in ("learning_rate", "bag_learning_rate")
        }
    chosen = {**defaults, **changes, "batch_size": batch_size}
    if model == "mlp" and not chosen["hidden"]:
        raise SettingError("an mlp needs a hidden layer; for none, choose the model logistic")
    return ClassifierSettings.from_mapping(chosen if has_text else {**chosen, "bag_learning_rate": None})
