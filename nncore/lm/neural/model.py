"""A trained neural n-gram model."""

from collections.abc import Sequence
from dataclasses import asdict
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.errors import SettingError
from nncore.io.model_file import Contents, section
from nncore.lm.model import LanguageModel
from nncore.lm.neural.network import DenseInput, NgramNet
from nncore.lm.neural.replay import MAX_K, MAX_TOKENS, Replay, Window
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.neural.unnormalised import unnormalised
from nncore.lm.neural.windowed import Windowed, through_net
from nncore.lm.results import perplexity
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vectors import Vectors
from nncore.text.vocabulary import START, Vocabulary
from nncore.training import History
from nncore_jit.threads import shared_property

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
        training_characters: int | None = None,
    ) -> None:
        self.settings, self.tokenizer = settings, tokenizer
        self.vocabulary, self.spelling = vocabulary, spelling
        self.net, self.history, self.pretrained_words = net, history, pretrained_words
        self.training_characters = training_characters
        """The length of all the text that it has been trained on, if its file tells."""
        self.backend = net.output_bias.backend
        self.reach = settings.window if settings.document else 0
        self._rows: int | None = None
        if not self.backend.implements("projection_log_probs"):
            self._rows = max(1, SCORING_LOGITS // len(vocabulary))

    @shared_property
    def replay(self) -> Replay:
        return Replay(self.net)

    def window_log_probs(self, tokens: NDArray[np.int64], boundary: int, pad: int) -> NDArray[np.floating]:
        if 0 < len(tokens) <= min(MAX_TOKENS, self._rows or MAX_TOKENS):
            return self.replay.window_log_probs(tokens, boundary, pad)
        return through_net(self.net, self.net.log_probs, tokens, boundary, pad, self._rows)

    def unnormalised(self) -> Windowed:
        return self._unnormalised if self.settings.self_normalisation else super().unnormalised()

    @shared_property
    def _unnormalised(self) -> Windowed:
        return unnormalised(self.net, self.settings, self.reach)

    def word_vectors(self) -> Vectors:
        """The embedding of each word. That of `</s>` also stands for `<s>`."""
        if not isinstance(self.net.input, DenseInput):
            raise SettingError("a model with one-hot inputs has no word vectors")
        return Vectors(list(self.vocabulary), self.net.input.embedding.table.numpy())

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        return self.replay.log_probs(self._window(prefix.tolist()))

    def _likeliest(self, prefix: list[str], k: int) -> tuple[list[int], list[float]]:
        if k > MAX_K:
            return super()._likeliest(prefix, k)
        numbers = list(map(self.vocabulary.number, prefix[-self.net.window :]))
        return self.replay.likeliest(self._window(numbers), k)

    def _chances(self, prefixes: Sequence[Sequence[int]], temperature: float) -> NDArray[np.floating]:
        return self.replay.chances([self._window(prefix) for prefix in prefixes], temperature)

    def _window(self, prefix: Sequence[int]) -> Window:
        width = self.net.window
        return [*[START] * (width - len(prefix)), *prefix[-width:]]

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
            "history": self.history.to_records(),
            "pretrained_words": self.pretrained_words,
            "training_characters": self.training_characters,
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
        history = History.from_records(contents.header["history"])
        tokenizer = Tokenizer.from_arrays(settings, contents.arrays)
        spelling = SpellingModel(contents.arrays["spelling"])
        pretrained_words = int(contents.header.get("pretrained_words", 0))
        stored = contents.header.get("training_characters")
        characters = None if stored is None else int(stored)
        return cls(settings, tokenizer, vocabulary, spelling, net, history, pretrained_words, characters)
