"""The settings of a neural language model. Those that a preset decides have no default of their own."""

from collections.abc import Callable
from dataclasses import MISSING, dataclass, field
from typing import Any, Literal, TypeVar

from nncore.errors import SettingError
from nncore.settings import setting
from nncore.text.settings import TextSettings
from nncore.training import TrainingSettings
from nncore_spec import Activation

MAX_WIDTH = 65_536
BY_PRESET: Any = MISSING

Class = TypeVar("Class", bound=type)


def _by_preset(base: Any, *names: str) -> Callable[[Class], Class]:
    """Declare these settings of a base class again, as `BY_PRESET`."""

    def declare(cls: Class) -> Class:
        for inherited in (base.__dataclass_fields__[name] for name in names):
            cls.__annotations__[inherited.name] = inherited.type
            setattr(cls, inherited.name, field(metadata=inherited.metadata))
        return cls

    return declare


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(TrainingSettings):
    """The net's shape and its loss."""

    inputs: Literal["dense", "one-hot"] = setting("dense", "Embeddings, or the lecture's one-hot vectors.")
    context: int = setting(BY_PRESET, "Previous words with an input slot each.", at_least=1, at_most=1024)
    decays: tuple[float, ...] = setting(
        BY_PRESET, "One more slot for each: a sum of earlier words that fades at this rate.", above=0, below=1
    )
    history: int = setting(BY_PRESET, "How many words those sums reach back.", at_least=1, at_most=1024)
    embedding_size: int = setting(BY_PRESET, "Width of a word's vector.", at_least=1, at_most=MAX_WIDTH)
    hidden_size: int = setting(BY_PRESET, "Width of the hidden layer.", at_least=1, at_most=MAX_WIDTH)
    activation: Activation = setting(BY_PRESET, "Of the hidden layer.")
    skip_layers: int = setting(BY_PRESET, "Gated skip layers after the hidden layer.", at_least=0, at_most=64)
    tied: bool = setting(BY_PRESET, "Use the embeddings as the output weights too.")
    direct: bool = setting(
        BY_PRESET, "Add the last decayed sum to the vector that tied embeddings are scored by."
    )
    input_dropout: float | None = setting(BY_PRESET, "Overrides dropout for the inputs.", at_least=0, below=1)
    dropout: float = setting(
        BY_PRESET, "Share of inputs and hidden units dropped in training.", at_least=0, below=1
    )
    samples: int = setting(BY_PRESET, "Words in the sampled softmax; 0 trains on the full one.", at_least=0)
    self_normalisation: float = setting(BY_PRESET, "Weight of a penalty on (log Z)².", at_least=0)
    activation_penalty: float = setting(
        BY_PRESET, "Weight of a penalty on the last layer's squared length.", at_least=0
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.inputs == "one-hot" and (self.tied or self.decays):
            raise SettingError("one-hot inputs have no embeddings, so they go with neither tied nor decays")
        if self.direct and not (self.tied and self.decays):
            raise SettingError("direct needs both tied embeddings and decays")

    @property
    def window(self) -> int:
        """How many previous words the net reads."""
        return max(self.context, self.history if self.decays else 0)


@dataclass(frozen=True, kw_only=True)
@_by_preset(TextSettings, "min_count", "max_vocabulary")
@_by_preset(TrainingSettings, "epochs", "batch_size", "optimiser", "learning_rate", "warmup_steps")
@_by_preset(TrainingSettings, "beta2", "weight_decay")
class LanguageModelSettings(TextSettings, NetworkSettings):
    """How text is read, on top of how the net is shaped and trained."""

    document: bool = setting(False, "Let the window reach across the lines of a file or a JSON Lines record.")
    freeze_embeddings: bool = setting(False, "Leave the embeddings as they start; see --vectors.")
    holdout: float = setting(
        0.05, "Share held out without --valid, up to about 50,000 tokens.", at_least=0, at_most=0.5
    )
