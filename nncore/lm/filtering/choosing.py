"""Chooses the filter's rule for a model, from the user's settings and any clean text."""

from collections.abc import Sequence
from typing import Protocol

from nncore.errors import InputError, SettingError, warn
from nncore.io.blocks import Block, Reading, read_records
from nncore.io.sources import Data, name_of
from nncore.lm.filtering.calibration import MAX_CHARACTERS, Calibration
from nncore.lm.filtering.rules import Bounds, FilterSettings, Resemblance, Rule
from nncore.text.corpus import encode_like, first_blocks
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import UNKNOWN, Vocabulary

OPEN_SIZE = 5000
"""If a vocabulary has over this many words, this many tokens of new text will hold one that it lacks."""


class FilterModel(Protocol):
    """What a rule needs of a `LanguageModel`."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    spelling: SpellingModel | None
    calibration: Calibration | None

    def calibration_on(self, blocks: Sequence[Block]) -> Calibration | None: ...


def filter_rule(model: FilterModel, settings: FilterSettings, valid: Data | None, how: Reading) -> Rule:
    """What decides the model's verdicts, for a block at a time."""
    if settings.has_bounds:
        if valid is not None:
            raise SettingError("valid sets the line when there is no bound; leave out one of them")
        if model.spelling is None:
            warn("this old count model does not charge for spelling, so gibberish may pass; count it again")
        return Bounds(settings)
    calibration = model.calibration if valid is None else _calibration_from(model, valid, how)
    if calibration is None:
        raise SettingError(
            "this model has no scores of held-out text to filter by; give clean text that it has not "
            "seen as --valid, or give --max-perplexity"
        )
    return Resemblance(model.tokenizer, model.vocabulary, calibration, settings)


def _calibration_from(model: FilterModel, valid: Data, how: Reading) -> Calibration:
    blocks = first_blocks(read_records(valid, how), MAX_CHARACTERS)
    if (calibration := model.calibration_on(blocks)) is None:
        raise InputError(f"{name_of(valid)} has no words to set the filter's line by")
    tokens = encode_like(model.tokenizer, model.vocabulary, blocks)
    is_open = min(len(tokens), len(model.vocabulary)) > OPEN_SIZE and not model.tokenizer.sentencepiece
    if is_open and UNKNOWN not in tokens:
        warn(
            f"the model knows every word of {name_of(valid)}; if it was trained on that text, "
            "the filter will keep almost nothing"
        )
    return calibration
