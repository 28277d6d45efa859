"""Tells whether a model's scores are any better than always answering with the commonest labels."""

import math

import numpy as np
from numpy.typing import NDArray

from nncore.text.ragged import Ragged


def failure_to_beat_guessing(
    scores: NDArray[np.floating], labels: Ragged, counts: NDArray[np.integer], weights: NDArray[np.float64]
) -> str | None:
    """What to tell the user, unless the (examples, units) scores lead by over one standard error.

    A true label is found if it is among as many top labels as its example has. The guess ranks the labels by
    their (labels,) `counts` in training. Both go by the class `weights`. The error is McNemar's.

    >>> labels, counts = Ragged.of_sizes([0, 0, 1, 1], [1] * 4), np.array([6, 4])
    >>> failure_to_beat_guessing(np.array([[-1], [-1], [1], [1]]), labels, counts, np.ones(2))
    >>> failure_to_beat_guessing(-np.ones((4, 1)), labels, counts, np.ones(2))
    'it finds 50% of the labels, and always answering with the commonest finds 50%'
    """
    if scores.shape[1] < len(counts):  # A binary task scores only its second label.
        scores = np.hstack([np.zeros_like(scores), scores])
    wanted, worth = labels.spread(labels.sizes), weights[labels.ids]
    rows, falling = labels.spread(np.arange(len(labels))), np.sort(scores, axis=1)[:, ::-1]
    runners_up = np.where(wanted < len(counts), falling[rows, wanted % len(counts)], -np.inf)
    is_found = scores[rows, labels.ids] > runners_up
    is_guessed = np.argsort(np.argsort(-counts * weights, kind="stable"))[labels.ids] < wanted
    leads = worth * (is_found.astype(int) - is_guessed)
    if is_guessed.all() or leads.sum() > math.sqrt(leads @ leads):
        return None
    found, guessed = (np.average(hits, weights=worth) for hits in (is_found, is_guessed))
    return f"it finds {found:.0%} of the labels, and always answering with the commonest finds {guessed:.0%}"
