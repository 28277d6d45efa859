"""Runs the training loop on an n-gram net, and fits its classes and its cache along the way."""

from collections.abc import Iterable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore import training
from nncore.lm.neural.batch_loss import NextWordLoss
from nncore.lm.neural.inference import Inference
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.neural.word_classes import update_classes
from nncore.text.array_types import Integers
from nncore.text.vocabulary import DOCUMENT_END, END, START
from nncore.training.loop import LastStage
from nncore.training.stepping import BatchLossFunction


@dataclass
class Fitting:
    """Each validation sees the net as it would be saved. `earlier` is any net that it started from."""

    net: NgramNet
    loss: NextWordLoss
    settings: LanguageModelSettings
    earlier: NgramNet | None
    are_classes_in_loss: bool = False

    def run(
        self,
        held_out: Integers | None,
        progress: training.ProgressCallback | bool,
        data: Iterable[NDArray[Any]],
    ) -> training.History:
        """`progress` and `data` are as in `training.fit`."""
        share = 0 if self.net.classes is None else self.settings.class_steps
        history = training.fit(
            self.net,
            self.loss,
            self.loss.tokens,
            self.settings,
            None if held_out is None else partial(self._validate, held_out),
            progress,
            data,
            pretrained=self.earlier is not None,
            last_stage=LastStage(share, self._update_classes, self._loss_with_classes),
        )
        if held_out is None:
            self._update_classes()
        return history

    def _update_classes(self) -> None:
        if self.net.classes is not None and not self.are_classes_in_loss:
            update_classes(self.net, self.loss, self.earlier)

    def _loss_with_classes(self) -> BatchLossFunction:
        assert self.net.classes is not None
        self.are_classes_in_loss = True
        return partial(self.loss, class_of=self.net.backend.cast(self.net.classes.of_words.array, "int64"))

    def _validate(self, tokens: Integers) -> float:
        self._update_classes()
        boundary, cache = DOCUMENT_END if self.settings.document else END, self.net.cache
        log_probs = Inference(self.net).net_log_probs(tokens, boundary, START)
        if cache is not None and np.isfinite(log_probs).all():
            cache.mixing.assign(cache.on_host().fitted_weights(log_probs, tokens, boundary))
            log_probs = cache.on_host().mixed_in(log_probs, tokens, boundary)
        return -float(log_probs.mean(dtype=np.float64))
