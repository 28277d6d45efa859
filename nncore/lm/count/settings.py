"""The settings of a count model."""

from dataclasses import dataclass

from nncore.errors import SettingError
from nncore.lm.count.trie import MAX_ORDER
from nncore.settings import Varying, setting
from nncore.text.settings import TextSettings


@dataclass(frozen=True, kw_only=True)
class CountSettings(TextSettings):
    order: int = setting(5, "Words in the longest n-gram.", at_least=1, at_most=MAX_ORDER)
    prune: tuple[int, ...] = setting(
        (),
        "For each length, drop n-grams seen at most this often. The last value serves the longer ones.",
        at_least=0,
    )
    holdout: float = setting(
        Varying(0.05, "{}, and 0 for ARPA"),
        "Share that is also scored as if it had not been counted, to set filter's line.",
        at_least=0,
        at_most=0.5,
    )

    def __post_init__(self) -> None:
        super().__post_init__()
        if len(self.prune) > self.order:
            raise SettingError(f"prune has {len(self.prune)} values, and the order is only {self.order}")
        if any(self.prune[:1]):
            raise SettingError("prune must begin with 0; to drop rare words, use min_count")
        if list(self.prune) != sorted(self.prune):
            raise SettingError(
                "prune may not fall from one length to the next, as n-grams need their contexts"
            )
