"""The settings of a neural language model. Presets decide most of them."""

from dataclasses import dataclass
from typing import Any, Literal

from nncore.errors import SettingError
from nncore.settings import Varying, override, setting
from nncore.text.settings import TextSettings
from nncore.training import TrainingSettings
from nncore.training.settings import OptimiserName
from nncore_spec import Activation
from nncore_spec.composites.quantised import MAX_INPUTS

MAX_WIDTH = 65_536


def _preset(omitted: Any) -> Varying:
    """The preset decides this setting. `omitted` is its value where a preset or a model file has none."""
    return Varying(omitted, "the preset's")


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(TrainingSettings):
    """The net's shape and its loss."""

    inputs: Literal["dense", "one-hot"] = setting("dense", "Embeddings, or the lecture's one-hot vectors.")
    context: int = setting(_preset(5), "Previous words with an input slot each.", at_least=1, at_most=1024)
    decays: tuple[float, ...] = setting(
        _preset(()),
        "One more slot for each: a sum of earlier words that fades at this rate.",
        above=0,
        below=1,
    )
    history: int = setting(_preset(24), "How many words those sums reach back.", at_least=1, at_most=1024)
    embedding_size: int = setting(_preset(300), "Width of a word's vector.", at_least=1, at_most=MAX_WIDTH)
    word_pairs: int = setting(
        _preset(0),
        "The most pairs of neighbouring words that have a vector of their own.",
        at_least=0,
        at_most=10_000_000,
    )
    hidden_size: int = setting(_preset(300), "Width of the hidden layer.", at_least=1, at_most=MAX_WIDTH)
    activation: Activation = setting(_preset("tanh"), "Of the hidden layer.")
    skip_layers: int = setting(
        _preset(0), "Gated skip layers after the hidden layer.", at_least=0, at_most=64
    )
    tied: bool = setting(_preset(False), "Use the embeddings as the output weights too.")
    direct: bool = setting(
        _preset(False), "Add the last decayed sum to the vector that tied embeddings are scored by."
    )
    initial_embeddings: Literal["random", "counts"] = setting(
        _preset("random"),
        "counts starts them from the counts of each word's neighbours. --vectors overrides it.",
    )
    input_dropout: float | None = setting(
        _preset(None), "Overrides dropout for the inputs.", at_least=0, below=1
    )
    dropout: float = setting(
        _preset(0.0), "Share of inputs and hidden units dropped in training.", at_least=0, below=1
    )
    softmax: Literal["auto", "classes", "full"] = setting(
        _preset("full"),
        "classes is P(class) × P(word | class), which scores far faster. auto goes by the vocabulary.",
    )
    word_classes: int = setting(
        _preset(512), "The most classes of that softmax.", at_least=1, at_most=MAX_WIDTH
    )
    class_steps: float = setting(
        _preset(0.0),
        "The last share of the steps, in which the classes train with the net. 0 fits them after it.",
        at_least=0,
        at_most=1,
    )
    cache: int = setting(
        _preset(0), "How many earlier words are made likelier to recur.", at_least=0, at_most=10_000
    )
    samples: int = setting(_preset(0), "Words in the sampled softmax; 0 trains on the full one.", at_least=0)
    self_normalisation: float = setting(_preset(0.0), "Weight of a penalty on (log Z)².", at_least=0)
    activation_penalty: float = setting(
        _preset(0.0), "Weight of a penalty on the last layer's squared length.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inputs == "one-hot" and (self.tied or self.decays):
            raise SettingError("one-hot inputs have no embeddings, so they go with neither tied nor decays")
        if self.word_pairs and (self.inputs == "one-hot" or self.window < 2):
            raise SettingError("word_pairs needs embeddings, and a context of two words or more")
        if self.direct and not (self.tied and self.decays):
            raise SettingError("direct needs both tied embeddings and decays")
        if self.softmax == "classes" and self.output_size > MAX_INPUTS:
            name = "embedding_size" if self.tied else "hidden_size"
            raise SettingError(f"a softmax of classes needs {name} to be at most {MAX_INPUTS:,}")

    @property
    def output_size(self) -> int:
        """The width of the vector that the output layer reads."""
        return self.embedding_size if self.tied else self.hidden_size

    @property
    def window(self) -> int:
        """How many previous words the net reads."""
        return max(self.context, self.history if self.decays else 0)


@dataclass(frozen=True, kw_only=True)
class LanguageModelSettings(TextSettings, NetworkSettings):
    """How text is read, on top of how the net is shaped and trained."""

    epochs: float = override(TrainingSettings, "epochs", _preset(10.0))
    batch_size: int = override(TrainingSettings, "batch_size", _preset(32))
    optimiser: OptimiserName = override(TrainingSettings, "optimiser", _preset("adamw"))
    learning_rate: float = override(TrainingSettings, "learning_rate", _preset(0.001))
    muon_rate: float = override(TrainingSettings, "muon_rate", _preset(1.0))
    warmup_steps: int = override(TrainingSettings, "warmup_steps", _preset(0))
    beta2: float = override(TrainingSettings, "beta2", _preset(0.999))
    weight_decay: float = override(TrainingSettings, "weight_decay", _preset(0.0))
    min_count: int = override(TextSettings, "min_count", _preset(1))
    max_vocabulary: int | None = override(TextSettings, "max_vocabulary", _preset(None))
    document: bool = setting(False, "Let the window reach across the lines of a file or a JSON Lines record.")
    freeze_embeddings: bool = setting(False, "Leave the embeddings as they start; see --vectors.")
    holdout: float = setting(
        0.05, "Share held out without --valid, up to about 50,000 tokens.", at_least=0, at_most=0.5
    )
