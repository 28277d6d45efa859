"""The settings of a classifier. The tuned values of their defaults are in `presets.py`."""

# ruff: noqa: RUF009 - like `setting`, the calls in defaults return dataclass fields

import re
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Any, Literal, Self

from nncore.classify import presets
from nncore.errors import SettingError
from nncore.labels.tasks import Loss, Task
from nncore.nn import Module
from nncore.optim import Group
from nncore.settings import Settings, Varying, override, setting
from nncore.training.settings import OptimiserName, TrainingSettings, with_plain_table
from nncore_spec import Activation

TABLE = "bag.table"
"""The name of the features' rows among the net's weights."""
MAX_WIDTH, MAX_LAYERS = 65_536, 64

SIZE = re.compile(r"(\d{1,15}(?:\.\d*)?) ?(?:([kmg])(i)?)?b?", re.IGNORECASE | re.ASCII)
BEFORE_THEY_EXISTED = {"repeats": False, "bits": 16, "kept_share": 1.0, "bins": 0}
"""What a model file means if it lacks these settings."""

FROM_DATA = "chosen from the data"
FOR_TASK = "{} for a small set of texts, and else chosen to suit the model and the task"


@dataclass(frozen=True, kw_only=True)
class FeatureSettings(Settings):
    """How a text becomes features."""

    lowercase: bool = setting(True, "Lower-case all text first.")
    word_ngrams: int = setting(2, "The longest word n-gram.", at_least=1, at_most=8)
    min_characters: int = setting(2, "The shortest character n-gram.", at_least=1, at_most=16)
    max_characters: int = setting(
        Varying(5, "{}, and 0 for long documents"),
        "The longest character n-gram, or 0 for none.",
        at_least=0,
        at_most=16,
    )
    repeats: bool = setting(
        Varying(True, f"on, with more than {presets.MOST_RATINGS} labels"),
        "A word that a text has n times counts 1 + log2(n) times, and not once.",
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if 0 < self.max_characters < self.min_characters:
            raise SettingError("max_characters must be 0, or at least min_characters")


@dataclass(frozen=True, kw_only=True)
class NetSettings(TrainingSettings):
    """How a classifier's net is shaped and fitted."""

    hidden: tuple[int, ...] = setting(
        (), "The widths of an mlp's hidden layers.", at_least=1, at_most=MAX_WIDTH
    )
    activation: Activation = setting("relu", "Of the hidden layers.")
    dropout: float = setting(0.0, "The share of hidden units dropped.", at_least=0, below=1)
    loss: Loss = setting("cross-entropy", "The loss of each example's scores.")
    bag_learning_rate: float | None = setting(
        None, "The peak rate, for each example, of the plain SGD that trains the features' vectors.", above=0
    )
    rare_boost: float = setting(
        0.0, "A label that is n times rarer than usual weighs n to this power.", at_least=0, at_most=1
    )
    negatives: int = setting(
        0, "Train on this many sampled labels at each step, or with 0 on all.", at_least=0
    )
    column_dropout: float = setting(
        0.0, "The share of examples that a step learns from their text alone.", at_least=0, below=1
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
        factor = self.bag_learning_rate * self.batch_size / self.learning_rate  # The loss is a batch's mean.
        return with_plain_table(groups, net.named_weights()[TABLE], factor)


def _for_text_mlp(name: str, rule: str) -> Any:
    """Declare a setting again, with the default that an mlp on short texts gets, and the exceptions."""
    tuned = presets.HINGE_RATES | presets.MODELS["mlp"] | presets.TEXT_MLP
    return override(NetSettings, name, Varying(tuned.get(name, getattr(NetSettings, name)), rule))


@dataclass(frozen=True, kw_only=True)
class ClassifierSettings(FeatureSettings, NetSettings):
    """All that decides a classifier, apart from its data. `for_data` settles the `Varying` defaults."""

    hidden: tuple[int, ...] = _for_text_mlp("hidden", FROM_DATA)
    epochs: float = _for_text_mlp("epochs", FROM_DATA)
    batch_size: int = _for_text_mlp("batch_size", FROM_DATA)
    patience: int | None = _for_text_mlp("patience", FROM_DATA)
    activation: Activation = _for_text_mlp(
        "activation", f"{{}}, and tanh from {presets.MANY_LABELS:,} labels on"
    )
    dropout: float = _for_text_mlp(
        "dropout", f"{{}} for an mlp, and {presets.TABLE_MLP['dropout']} on a table"
    )
    loss: Loss = _for_text_mlp(
        "loss", "{} for an mlp on text, perceptron for the perceptron, and else cross-entropy"
    )
    optimiser: OptimiserName = _for_text_mlp(
        "optimiser", "{}; sparse-adamw with negatives; sgd for the perceptron"
    )
    momentum: float = _for_text_mlp("momentum", "{}, and 0 for the perceptron")
    weight_decay: float = _for_text_mlp("weight_decay", FOR_TASK)
    learning_rate: float = _for_text_mlp("learning_rate", FOR_TASK)
    bag_learning_rate: float | None = _for_text_mlp("bag_learning_rate", FOR_TASK)
    rare_boost: float = _for_text_mlp("rare_boost", "{} for an mlp on text, and else 0")
    negatives: int = _for_text_mlp(
        "negatives",
        f"{{}}, and {presets.NEGATIVES} for an mlp with {presets.MANY_LABELS:,} labels or more",
    )
    column_dropout: float = _for_text_mlp(
        "column_dropout", f"{{}}, and {presets.COLUMN_DROPOUT} with both text and other columns"
    )
    warmup_steps: int = override(NetSettings, "warmup_steps", presets.WARMUP_STEPS)
    beta2: float = override(NetSettings, "beta2", presets.BETA2)

    model: Literal["mlp", "logistic", "perceptron"] = setting("mlp", "All but mlp are linear.")
    task: Task = setting(Varying("auto", "{}, where the labels decide"), "How many labels an example has.")
    class_weights: tuple[str, ...] = setting(Varying((), "none"), "balanced, or weights such as spam=3.")
    holdout: float = setting(
        0.1,
        "Share of examples held out to calibrate and stop early, without --valid.",
        at_least=0,
        at_most=0.5,
    )
    final_share: float = setting(
        0.5,
        "After calibration, train on for this share of the epochs with the held-out examples.",
        at_least=0,
        at_most=1,
    )
    name_examples: int = setting(
        2, "How often each label's own name is added as an example of it.", at_least=0, at_most=100
    )
    idf_power: float = setting(
        Varying(0.5, FOR_TASK), "How much more a rare feature weighs.", at_least=0, at_most=2
    )
    skew_power: float = setting(
        Varying(0.4, FOR_TASK),
        "How much more a feature weighs if it tells labels apart.",
        at_least=0,
        at_most=2,
    )
    ngram_weight: float = setting(
        Varying(1.0, FOR_TASK), "What a word n-gram weighs beside a word.", at_least=0.01, at_most=100
    )
    bins: int = setting(
        Varying(0, f"{FROM_DATA} for an mlp, and else 0"),
        "How many piecewise-linear bins each column of numbers gets.",
        at_least=0,
        at_most=1024,
    )
    min_count: int | None = setting(
        Varying(None, "1 while the table is small, else 2"), "Leave out n-grams seen less often.", at_least=1
    )
    max_features: int = setting(
        presets.MOST_FEATURES,
        "The most features to keep: those that matter most.",
        at_least=1,
        at_most=1 << 30,
    )
    kept_share: float = setting(
        Varying(presets.KEPT_SHARE, "{}, and 1 with --vectors or --start-from"),
        f"The share of the features to keep after training, beyond the first {presets.NEVER_PRUNED:,}.",
        above=0,
        at_most=1,
    )
    bits: int | None = setting(
        Varying(None, f"{presets.BITS}, or {presets.BITS_WHEN_TIGHT} to meet --max-size"),
        "Bits for each number of a feature's vector: 4, 8 or 16.",
    )
    max_size: str | None = setting(None, "The largest model file to write, such as 2MB or 500kB.")
    vector_words: int = setting(100_000, "How many words to take from the top of a vector file.", at_least=1)

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.model != "mlp" and self.hidden:
            raise SettingError(
                f"the {self.model} model has no hidden layers; leave out hidden, or choose mlp"
            )
        if self.model != "mlp" and self.negatives:
            raise SettingError(f"the {self.model} model cannot sample its labels; leave out negatives")
        if self.bits not in (None, 4, 8, 16):
            raise SettingError(f"bits must be 4, 8 or 16, not {self.bits}")
        if self.max_size is not None and not SIZE.fullmatch(self.max_size):
            raise SettingError(f"max_size must be a size such as 2MB or 500kB, not {self.max_size!r}")

    @property
    def max_bytes(self) -> int | None:
        """`max_size` as a number.

        >>> [ClassifierSettings(max_size=size).max_bytes for size in ("1.5MB", "2 KiB", "3m", "900")]
        [1500000, 2048, 3000000, 900]
        """
        if (size := SIZE.fullmatch(self.max_size or "")) is None:
            return None
        number, prefix, is_binary = size.groups("")
        return int(float(number) * (1024 if is_binary else 1000) ** " kmg".index(prefix.lower() or " "))

    @classmethod
    def for_data(cls, changes: Mapping[str, Any], data: presets.DataSummary, is_warm_start: bool) -> Self:
        """The defaults for this data, with the user's `changes` on top."""
        model = cls.from_mapping(changes).model
        settings = cls.from_mapping(presets.with_defaults(changes, model, data, is_warm_start))
        if model == "mlp" and not settings.hidden:
            raise SettingError("an mlp needs a hidden layer; for none, choose the model logistic")
        if settings.negatives and data.labels <= max(2, settings.negatives):
            raise SettingError(
                f"{data.labels:,} labels are too few to sample {settings.negatives:,} negatives"
            )
        return settings

    @classmethod
    def from_file(cls, stored: Mapping[str, Any]) -> Self:
        """A model file that omits a setting of the net means the plain default, and not the tuned one."""
        return cls.from_mapping({**asdict(NetSettings()), **BEFORE_THEY_EXISTED, **stored})
