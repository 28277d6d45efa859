"""What decides a tagger, and how its data is read. The tuned numbers are all here."""

from collections.abc import Container
from dataclasses import dataclass, replace
from typing import Any, Literal, NamedTuple, Self, TypeAlias

from nncore.io.formats import Format
from nncore.io.reading import ReadSettings
from nncore.nn import Module
from nncore.optim import Group
from nncore.settings import Settings, Varying, override, setting
from nncore.training.settings import TrainingSettings, with_plain_table

Scheme: TypeAlias = Literal["auto", "plain", "iob1", "bio", "bioes", "bilou", "bmes"]

TABLE = "features.table"
ROW_WORDS = 59
"""A training example is a row of this many consecutive words, whatever sentences they belong to."""
MAX_RATE_WORDS = 512
"""In a larger batch, common features would get too large a step if the table's rate grew with the words."""
INITIAL_DEVIATION = 0.05
DICTIONARY_FOLDS = 20
USUAL_WORDS = 200_000
"""A preset's epochs are for this much text. Less text gets more epochs, by the cube root of the ratio."""
MIN_EPOCHS, MAX_EPOCHS = 5, 300
FEW_WORDS = 5_000
USUAL_SCALE = 0.55
"""The inverse temperature without validation data. With it, calibration finds 0.4 to 0.7 on real text."""


class Preset(NamedTuple):
    width: int
    feature_dropout: float
    epochs: int


FOR_PLAIN_TAGS, FOR_SPANS = Preset(64, 0.4, 20), Preset(96, 0.3, 10)
"""With more epochs, the narrower and faster net is as good at parts of speech, but not at unseen names."""


def _by_preset(name: str, note: str = "") -> Any:
    return Varying(getattr(FOR_PLAIN_TAGS, name), f"{{}}, or {getattr(FOR_SPANS, name)} for spans{note}")


@dataclass(frozen=True, kw_only=True)
class TaggerSettings(TrainingSettings):
    """All that decides a tagger, apart from its data."""

    scheme: Scheme = setting("auto", "How tags mark spans. Plain tags, such as parts of speech, mark none.")
    width: int = setting(
        _by_preset("width"), "The size of a word's vector in every layer.", at_least=1, at_most=4096
    )
    layers: int = setting(3, "Hidden layers. Each sees one more word on either side.", at_least=1, at_most=12)
    dropout: float = setting(0.1, "The dropout rate of every layer.", at_least=0, below=1)
    feature_dropout: float = setting(
        _by_preset("feature_dropout"), "The share of a word's features to drop.", at_least=0, below=1
    )
    min_count: int = setting(
        Varying(3, f"{{}}, or 1 below {FEW_WORDS:,} words"),
        "Leave out features that occur less often.",
        at_least=1,
    )
    recall_bias: float = setting(
        1.0,
        "Taken from the log probability of O. More finds more spans, and more wrong ones.",
        at_least=-100,
        at_most=100,
    )
    holdout: float = setting(
        0.0, "The share of sentences to validate on, if there is no --valid.", at_least=0, at_most=0.5
    )
    epochs: float = override(
        TrainingSettings, "epochs", _by_preset("epochs", f"; more below {USUAL_WORDS:,} words")
    )
    batch_size: int = setting(8, f"Rows of {ROW_WORDS} words in each minibatch.", at_least=1, at_most=65_536)
    learning_rate: float = override(TrainingSettings, "learning_rate", 0.003)
    bag_learning_rate: float = setting(0.13, "The peak rate of the features' table, for each word.", above=0)
    warmup_steps: int = override(TrainingSettings, "warmup_steps", 100)
    beta2: float = override(TrainingSettings, "beta2", 0.99)
    weight_decay: float = override(TrainingSettings, "weight_decay", 0.03)
    patience: int | None = override(TrainingSettings, "patience", Varying(None, "half of the epochs"))

    def for_data(self, words: int, given: Container[str]) -> Self:
        """Settle the defaults that depend on the scheme and the amount of text, unless they were `given`."""
        preset = FOR_PLAIN_TAGS if self.scheme == "plain" else FOR_SPANS
        usual = min(max(round(preset.epochs * (USUAL_WORDS / words) ** (1 / 3)), MIN_EPOCHS), MAX_EPOCHS)
        epochs = self.epochs if "epochs" in given else usual
        return replace(
            self,
            width=self.width if "width" in given else preset.width,
            feature_dropout=self.feature_dropout if "feature_dropout" in given else preset.feature_dropout,
            epochs=epochs,
            patience=self.patience if "patience" in given else max(1, round(epochs / 2)),
            min_count=self.min_count if "min_count" in given or words >= FEW_WORDS else 1,
            batch_size=min(self.batch_size, -(-words // ROW_WORDS)),
        )

    def parameter_groups(self, net: Module) -> list[Group]:
        """Plain SGD trains the features' table. It is as accurate there as Adam, in half the step's time."""
        words = min(self.batch_size * ROW_WORDS, MAX_RATE_WORDS)  # The loss is a mean over them.
        factor = self.bag_learning_rate * words / self.learning_rate
        return with_plain_table(super().parameter_groups(net), net.named_weights()[TABLE], factor)


WORD_NAMES = ("tokens", "words", "token", "word", "form", "forms")
TAG_NAMES = ("tags", "ner_tags", "labels", "tag", "label", "ner", "upos", "pos_tags", "pos", "chunk_tags")
"""The usual names of the two columns. The first that the data has is taken."""


@dataclass(frozen=True, kw_only=True)
class Columns(Settings):
    """Where the words and tags stand. A model remembers these, and uses them on data that has them."""

    tag_column: str | None = setting(
        None, "upos, xpos or feats in CoNLL-U, a number from 1 in other columns, or a field's name."
    )
    word_column: str | None = setting(None, "The column or the field of the words, named in the same way.")
    tag_names: tuple[str, ...] = setting((), "The names of tags that are stored as the numbers 0, 1, 2, ...")

    def __post_init__(self) -> None:
        for name in "tag_column", "word_column":
            if type(number := getattr(self, name)) is int:
                vars(self)[name] = str(number)
        super().__post_init__()


@dataclass(frozen=True, kw_only=True)
class DataSettings(Columns, ReadSettings):
    """How sentences are read."""

    format: Literal[Format, "conll"] = setting(  # type: ignore[assignment]
        "auto", "conll is CoNLL-U or other columns, and lines is raw text. By default the file decides."
    )

    @property
    def columns(self) -> Columns:
        return Columns(tag_column=self.tag_column, word_column=self.word_column, tag_names=self.tag_names)
