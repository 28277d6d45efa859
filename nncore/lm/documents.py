"""Scores documents with a model that reads each sentence by itself."""

from collections.abc import Callable

import numpy as np
from numpy.typing import NDArray

from nncore.text.vocabulary import END


def sentence_by_sentence(
    token_log_probs: Callable[[NDArray[np.int64], bool], NDArray[np.floating]],
    tokens: NDArray[np.int64],
    starts: NDArray[np.intp],
    bos: bool,
) -> NDArray[np.floating]:
    """The score of each token of the documents that begin at `starts`.

    `bos` is for a document's first sentence only: the others follow a `</s>`, so they are known to begin.
    """
    log_probs = token_log_probs(tokens, True)
    if not bos:
        is_end = tokens == END
        sentences = is_end.cumsum() - is_end
        is_opening = np.isin(sentences, sentences[starts])
        log_probs[is_opening] = token_log_probs(tokens[is_opening], False)
    return log_probs
