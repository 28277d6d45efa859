"""The settings of a neural language model."""

from dataclasses import dataclass

from nncore.lm.network_settings import NetworkSettings
from nncore.settings import setting
from nncore.text.tokenizers import TokenizerKind


@dataclass(frozen=True, kw_only=True)
class LanguageModelSettings(NetworkSettings):
    """How text is read, on top of how the net is shaped and trained."""

    tokenizer: TokenizerKind = setting("whitespace", "How lines are split into tokens.")
    lowercase: bool = setting(False, "Lower-case all text first.")
    min_count: int = setting(1, "Words seen less often become <unk>.", at_least=1)
    max_vocabulary: int | None = setting(None, "Keep this many words, <unk> and </s> included.", at_least=3)
    holdout: float = setting(
        0.05, "Share of lines held out when there is no validation text.", at_least=0, at_most=0.5
    )
