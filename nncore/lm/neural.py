"""A trained neural n-gram model."""

import threading
from collections.abc import Callable
from dataclasses import asdict
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.errors import SettingError
from nncore.lm.model import LanguageModel
from nncore.lm.network import DenseInput, NgramNet
from nncore.lm.results import perplexity
from nncore.lm.settings import LanguageModelSettings
from nncore.lm.unnormalised import unnormalised
from nncore.lm.windowed import Windowed, through_net
from nncore.model_file import Contents, section
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vectors import Vectors
from nncore.text.vocabulary import START, Vocabulary
from nncore.training import Epoch, History
from nncore_spec import Array

SCORING_LOGITS = 1 << 22
"""How many logits are worked on at once, on a backend that would hold them all."""


class NeuralModel(Windowed, LanguageModel):
    """What `LanguageModel.train` returns. It stays on the backend where it was trained or loaded.

    The weights of its `net` are not to be changed, since scoring keeps tables that are made from them.
    """

    kind = "neural-lm"
    spelling: SpellingModel

    def __init__(
        self,
        settings: LanguageModelSettings,
        tokenizer: Tokenizer,
        vocabulary: Vocabulary,
        spelling: SpellingModel,
        net: NgramNet,
        history: History,
        pretrained_words: int = 0,
    ) -> None:
        self.settings, self.tokenizer, self.vocabulary, self.spelling = (
            settings,
            tokenizer,
            vocabulary,
            spelling,
        )
        self.net, self.history, self.pretrained_words = net, history, pretrained_words
        self.backend = net.output_bias.backend
        self.reach = settings.window if settings.document else 0
        self._of_thread = threading.local()

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        ops, net = self.backend, self.net
        streams = ops.implements("projection_log_probs")
        rows = None if streams else max(1, SCORING_LOGITS // len(self.vocabulary))

        def score(hidden: Array, targets: Array) -> Array:
            return ops.projection_log_probs(hidden, net.output_weight.array, net.output_bias.array, targets)

        return through_net(net, score, tokens, self.settings.window, boundary, pad, rows)

    def unnormalised(self) -> Windowed:
        return self._unnormalised if self.settings.self_normalisation else super().unnormalised()

    @cached_property
    def _unnormalised(self) -> Windowed:
        return unnormalised(self.net, self.settings, self.reach)

    def word_vectors(self) -> Vectors:
        """The embedding of each word. That of `</s>` also stands for `<s>`."""
        if not isinstance(self.net.input, DenseInput):
            raise SettingError("a model with one-hot inputs has no word vectors")
        return Vectors(list(self.vocabulary), self.net.input.embedding.table.numpy())

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        width = self.settings.window
        window = np.full((1, width), START, np.int64)
        window[0, max(0, width - len(prefix)) :] = prefix[-width:]
        if not hasattr(self._of_thread, "predict"):
            self._of_thread.predict = self._recorded_prediction()
        log_probs: NDArray[np.floating] = self._of_thread.predict(window)
        return log_probs

    def _recorded_prediction(self) -> Callable[[NDArray[np.int64]], NDArray[np.floating]]:
        """For one window, Python's work on each op would outweigh the arithmetic. So the ops are replayed."""
        ops, net = self.backend, self.net
        words = ops.full((1, self.settings.window), START, "int64")
        log_probs = ops.full((1, len(self.vocabulary)), 0)

        def step() -> None:
            logits = ops.project(
                net(Tensor.wrap(ops, words)).array, net.output_weight.array, net.output_bias.array
            )
            ops.assign(log_probs, ops.log_softmax(logits))

        run = ops.record(step)

        def predict(window: NDArray[np.int64]) -> NDArray[np.floating]:
            ops.assign(words, ops.from_numpy(window, copy=False))
            run(1)
            return ops.to_numpy(log_probs).reshape(-1)

        return predict

    def describe(self) -> dict[str, Any]:
        best = self.history.best
        validation = None if best.validation_loss is None else perplexity(-best.validation_loss, 1)
        return {
            "kind": self.kind,
            "vocabulary": len(self.vocabulary),
            "parameters": self.net.parameter_count(),
            "pretrained_words": self.pretrained_words,
            "steps": best.step,
            "validation_perplexity": validation,
            "settings": asdict(self.settings),
        }

    def contents(self) -> Contents:
        header = {
            "settings": asdict(self.settings),
            "history": [asdict(epoch) for epoch in self.history.epochs],
            "pretrained_words": self.pretrained_words,
        }
        arrays: dict[str, NDArray[Any]] = {
            "vocabulary": self.vocabulary.to_array(),
            "spelling": self.spelling.table,
            **self.tokenizer.to_arrays(),
        }
        return Contents(self.kind, header, arrays | section("weights", self.net.weights()))

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        settings = LanguageModelSettings.from_mapping(contents.header["settings"])
        vocabulary = Vocabulary.from_array(contents.arrays["vocabulary"])
        weights = contents.section("weights")
        if any(array.dtype != np.float32 for array in weights.values()):
            raise ValueError("the weights are not float32")
        with nn.shapes_only():
            net = NgramNet(len(vocabulary), settings)
        net.load_weights(weights)
        history = History(tuple(Epoch(**epoch) for epoch in contents.header["history"]))
        tokenizer, spelling = (
            Tokenizer.from_arrays(settings, contents.arrays),
            SpellingModel(contents.arrays["spelling"]),
        )
        return cls(
            settings,
            tokenizer,
            vocabulary,
            spelling,
            net,
            history,
            int(contents.header.get("pretrained_words", 0)),
        )
