"""The settings of a neural language model."""

from dataclasses import dataclass

from nncore.lm.neural.network_settings import NetworkSettings
from nncore.settings import setting
from nncore.text.settings import TextSettings


@dataclass(frozen=True, kw_only=True)
class LanguageModelSettings(TextSettings, NetworkSettings):
    """How text is read, on top of how the net is shaped and trained."""

    document: bool = setting(False, "Let the window reach across the lines of a file or a JSON Lines record.")
    freeze_embeddings: bool = setting(False, "Leave the embeddings as they start; see --vectors.")
    holdout: float = setting(
        0.05, "Share of the corpus held out when there is no validation text.", at_least=0, at_most=0.5
    )
