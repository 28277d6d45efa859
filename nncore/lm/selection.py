"""Moore-Lewis selection: keeps the text that an in-domain model likes more than a general one does."""

import heapq
from collections.abc import Iterator
from typing import Any, NamedTuple

import numpy as np

from nncore.errors import SettingError
from nncore.io.blocks import Reading, read_records
from nncore.io.lines import Text
from nncore.lm.difference import Difference
from nncore.lm.model import LanguageModel
from nncore.lm.scoring import score_blocks


class Selected(NamedTuple):
    line: str
    """The record as it stands in the file."""
    difference: float
    """The in-domain model's cross-entropy less the general one's, per token. Lower is more in-domain."""


def select(
    in_domain: LanguageModel,
    general: LanguageModel,
    texts: Text,
    *,
    max_difference: float | None = None,
    keep: int | None = None,
    unnormalised: bool = False,
    **reading: Any,
) -> Iterator[Selected]:
    """The records whose difference is at most `max_difference`, or the `keep` lowest, in their own order.

    With neither, `max_difference` is 0. Both models' scores are divided by the in-domain model's number of
    tokens, so their tokenizers may differ. Only `keep` needs memory, for the records that it keeps.
    A token that the in-domain model does not know always counts against its record, and so does
    gibberish. An in-domain model that is far smaller than the general one is given an allowance.
    """
    if keep is not None and keep < 1:
        raise SettingError(f"keep must be at least 1, not {keep}")
    if max_difference is None:
        max_difference = 0 if keep is None else np.inf
    elif np.isnan(max_difference):
        raise SettingError("max_difference must be a number")
    limit, how = max_difference, Reading(**reading)

    def within_limit() -> Iterator[Selected]:
        models = in_domain, general
        scorers = [model.block_scorer(document=how.document, unnormalised=unnormalised) for model in models]
        difference = Difference(*models)
        for own, other in score_blocks(scorers, read_records(texts, how)):
            differences = difference(own, other)
            for index in np.flatnonzero(differences <= limit).tolist():
                yield Selected(own.block.lines[index], float(differences[index]))

    if keep is None:
        return within_limit()
    best = heapq.nsmallest(keep, enumerate(within_limit()), key=lambda numbered: numbered[1].difference)
    return (record for _, record in sorted(best))
