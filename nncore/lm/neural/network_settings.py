"""The settings that shape the neural n-gram net and its loss."""

from dataclasses import dataclass
from typing import Literal

from nncore.errors import SettingError
from nncore.settings import setting
from nncore.training import TrainingSettings
from nncore_spec import Activation

MAX_WIDTH = 65_536


@dataclass(frozen=True, kw_only=True)
class NetworkSettings(TrainingSettings):
    """The defaults here describe the plainest net. Training starts from a preset."""

    inputs: Literal["dense", "one-hot"] = setting("dense", "Embeddings, or the lecture's one-hot vectors.")
    context: int = setting(5, "Previous words that have an input slot each.", at_least=1, at_most=1024)
    decays: tuple[float, ...] = setting(
        (), "One more slot for each: a sum of earlier words that fades at this rate.", above=0, below=1
    )
    history: int = setting(24, "How many words those sums reach back.", at_least=1, at_most=1024)
    embedding_size: int = setting(300, "Width of a word's vector.", at_least=1, at_most=MAX_WIDTH)
    hidden_size: int = setting(300, "Width of the hidden layer.", at_least=1, at_most=MAX_WIDTH)
    activation: Activation = setting("tanh", "Of the hidden layer.")
    skip_layers: int = setting(0, "Gated skip layers after the hidden layer.", at_least=0, at_most=64)
    tied: bool = setting(False, "Use the embeddings as the output weights too.")
    direct: bool = setting(
        False, "Add the last decayed sum to the vector that tied embeddings are scored by."
    )
    input_dropout: float | None = setting(None, "A dropout rate for the inputs alone.", at_least=0, below=1)
    dropout: float = setting(
        0.0, "Share of inputs and hidden units dropped in training.", at_least=0, below=1
    )
    samples: int = setting(0, "Words in the sampled softmax; 0 trains on the full one.", at_least=0)
    self_normalisation: float = setting(0.0, "Weight of a penalty on (log Z)².", at_least=0)
    activation_penalty: float = setting(
        0.0, "Weight of a penalty on the last layer's squared length.", at_least=0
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
