"""A trained neural n-gram model."""

from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.autograd import Tensor
from nncore.lm.model import LanguageModel
from nncore.lm.network import NgramNet
from nncore.lm.results import perplexity
from nncore.lm.settings import LanguageModelSettings
from nncore.model_file import Contents, section
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, START, UNKNOWN, Vocabulary
from nncore.training import Epoch, History

SCORING_ROWS = 8192
SCORING_LOGITS = 1 << 22
"""How many logits are worked on at once, on a backend that would hold them all."""


class NeuralModel(LanguageModel):
    """What `LanguageModel.train` returns. It stays on the backend where it was trained or loaded."""

    kind = "neural-lm"
    spelling: SpellingModel

    def __init__(
        self,
        settings: LanguageModelSettings,
        vocabulary: Vocabulary,
        spelling: SpellingModel,
        net: NgramNet,
        history: History,
    ) -> None:
        self.settings, self.vocabulary, self.spelling = settings, vocabulary, spelling
        self.net, self.history = net, history
        self.tokenizer = Tokenizer(settings.tokenizer, settings.lowercase)
        self.backend = net.output_bias.backend

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        ops, net = self.backend, self.net
        streams = ops.implements("projection_log_probs")
        rows = SCORING_ROWS if streams else min(SCORING_ROWS, max(1, SCORING_LOGITS // len(self.vocabulary)))
        text, parts = ops.from_numpy(tokens, copy=False), []
        for start in range(0, len(tokens), rows):
            stop = min(len(tokens), start + rows)
            positions = ops.add(ops.arange(stop - start), start)
            windows = ops.windows(text, positions, self.settings.window, END, START if bos else UNKNOWN)
            hidden, targets = net(Tensor.wrap(ops, windows)).array, ops.gather(text, positions)
            parts.append(
                ops.projection_log_probs(hidden, net.output_weight.array, net.output_bias.array, targets)
            )
        return ops.to_numpy(ops.concatenate(parts, 0)) if parts else np.zeros(0, np.float32)

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        ops, net, width = self.backend, self.net, self.settings.window
        window = np.full((1, width), START, np.int64)
        window[0, max(0, width - len(prefix)) :] = prefix[-width:]
        hidden = net(Tensor.wrap(ops, ops.from_numpy(window, copy=False))).array
        logits = ops.project(hidden, net.output_weight.array, net.output_bias.array)
        return ops.to_numpy(ops.log_softmax(logits)).reshape(-1)

    def describe(self) -> dict[str, Any]:
        best = self.history.best
        validation = None if best.validation_loss is None else perplexity(-best.validation_loss, 1)
        return {
            "kind": self.kind,
            "vocabulary": len(self.vocabulary),
            "parameters": self.net.parameter_count(),
            "steps": best.step,
            "validation_perplexity": validation,
            "settings": asdict(self.settings),
        }

    def contents(self) -> Contents:
        header = {
            "settings": asdict(self.settings),
            "history": [asdict(epoch) for epoch in self.history.epochs],
        }
        arrays: dict[str, NDArray[Any]] = {
            "vocabulary": self.vocabulary.to_array(),
            "spelling": self.spelling.table,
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
        return cls(settings, vocabulary, SpellingModel(contents.arrays["spelling"]), net, history)
