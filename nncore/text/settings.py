"""The settings that turn text into word numbers, which all language models share."""

from dataclasses import dataclass
from pathlib import Path
from typing import Any, Literal, TypeAlias

from nncore.settings import Settings, setting

TokenizerKind: TypeAlias = Literal["whitespace", "words", "chars", "sentencepiece"]

MAX_VOCABULARY = 10_000_000


@dataclass(frozen=True, kw_only=True)
class TextSettings(Settings):
    tokenizer: Literal["auto", TokenizerKind] = setting(
        "auto",
        "How lines are split. auto is whitespace for tokenised text, else words, or chars if unspaced.",
    )
    pieces: int = setting(
        8000, "The most pieces that a newly trained SentencePiece model has.", at_least=16, at_most=1_000_000
    )
    lowercase: bool = setting(False, "Lower-case all text first.")
    min_count: int = setting(1, "Words seen less often become <unk>.", at_least=1)
    max_vocabulary: int | None = setting(
        None, "Keep this many words, <unk> and </s> included.", at_least=3, at_most=MAX_VOCABULARY
    )

    @property
    def stated_tokenizer(self) -> TokenizerKind:
        """For a file, which has no text to choose by. One that names no tokenizer splits at white space."""
        return "whitespace" if self.tokenizer == "auto" else self.tokenizer


def with_implied_tokenizer(settings: dict[str, Any], sentencepiece: Path | None) -> dict[str, Any]:
    """A SentencePiece model implies its kind of tokenizer, unless the settings name another."""
    return settings if sentencepiece is None else {"tokenizer": "sentencepiece", **settings}
