"""A trained neural n-gram model."""

from collections.abc import Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore import nn
from nncore.errors import SettingError
from nncore.io.blocks import Reading
from nncore.io.lines import Text
from nncore.io.model_file import Contents, section
from nncore.io.sources import Data
from nncore.lm.generation import GenerationSettings, Prefixes
from nncore.lm.model import LanguageModel, Predictor
from nncore.lm.neural.class_sampling import quick_draws
from nncore.lm.neural.inference import MAX_K, Inference, Uncached
from nncore.lm.neural.network import DenseInput, NgramNet
from nncore.lm.neural.parts import ModelParts
from nncore.lm.neural.presets import Preset
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.neural.unnormalised import Logits
from nncore.lm.neural.windowed import TABLE_BLOCK_SCALE, Windowed
from nncore.lm.results import perplexity
from nncore.lm.scoring import TokenScorer
from nncore.registry import use_backend
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vectors import Vectors
from nncore.text.vocabulary import END, START, UNKNOWN, Vocabulary
from nncore.training import History, ProgressCallback
from nncore_jit.threads import shared_property
from nncore_spec import Backend


class NeuralModel(ModelParts, LanguageModel):
    """What `LanguageModel.train` returns. It stays on the backend where it was trained or loaded.

    The weights of its `net` are not to be changed, since scoring keeps tables that are made from them.
    """

    kind = "neural-lm"
    spelling: SpellingModel
    backend: Backend

    def __init__(self, parts: ModelParts) -> None:
        super().__init__(**vars(parts))
        self.backend, self._inference = self.net.backend, Inference(self.net)
        self.reach = self._inference.reach if self.settings.document else 0
        self._uncached = Uncached(self._inference, self.reach)
        self.scores_on_host = self._inference.is_light
        self.block_scale = TABLE_BLOCK_SCALE if self.scores_on_host and not self.settings.decays else 1

    @classmethod
    def train(
        cls,
        corpus: Data,
        valid: Data | None = None,
        *,
        preset: Preset = "default",
        vocabulary: Text | None = None,
        sentencepiece: Path | None = None,
        vectors: Path | None = None,
        start_from: "LanguageModel | Path | None" = None,
        backend: str | Backend | None = None,
        progress: ProgressCallback | bool = False,
        **settings: Any,
    ) -> Self:
        """Train on files, a data frame or lines.

        `settings` change the preset; `LanguageModelSettings` lists them. Without `valid`, some of
        the corpus is held out. `progress` is True for a progress bar, or a callback.

        `vocabulary` lists the words to know, `sentencepiece` is a model to split text with, and `vectors`
        is a file that the embeddings start from. `start_from` is a model to train further, which itself
        stays as it is. The settings of `TextColumn`, such as `field`, say how the data is read.
        """
        from nncore.lm.neural.training import Sources, train  # Scoring starts faster without it.

        if not isinstance(start_from, LanguageModel | None):
            start_from = NeuralModel.load(start_from, backend)
        if not isinstance(start_from, NeuralModel | None):
            raise SettingError("training can start only from a neural model")
        reading = Reading.taken_from(settings)
        sources = Sources(corpus, valid, vocabulary, sentencepiece, vectors, start_from, reading)
        with use_backend(backend):
            parts, read = train(sources, preset, settings, progress)
        model = cls(parts)
        # Text for fine-tuning may be too short to tell the words' frequencies.
        model.calibration = model.calibration_on(read.held_out_records, None if start_from else read.counts)
        model.training_tokens = 0 if start_from else len(read.tokens)
        return model

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        log_probs, cache = self._uncached.token_log_probs(tokens, bos), self._inference.cache
        return log_probs if cache is None else cache.mixed_in(log_probs, tokens, END)

    def block_log_probs(
        self, tokens: NDArray[np.int64], starts: NDArray[np.intp] | None, bos: bool = True
    ) -> NDArray[np.floating]:
        rows, cache = self._uncached.block_log_probs(tokens, starts, bos), self._inference.cache
        if cache is None:
            return rows
        return np.vstack([cache.mixed_in(rows[0], *self._uncached.with_boundaries(tokens, starts)), rows])

    def predictor(self) -> Predictor:
        reach, log_prob = self._inference.reach, self._inference.word_scorer()
        unknown = (UNKNOWN,) * self.settings.window

        def predict(context: tuple[int, ...], word: int) -> tuple[float, int, int]:
            context = context[-reach:]
            while not self.reach and START in context[1:]:
                context = context[1:]
            padding = () if context[:1] == (START,) else unknown[len(context) :]
            needed = 1 if word == END and not self.reach else reach
            return log_prob(padding + context, word), len(context) + 1, needed

        return Predictor(reach + 1, predict)

    def unnormalised(self) -> TokenScorer:
        return self._unnormalised if self.settings.self_normalisation else super().unnormalised()

    @shared_property
    def _unnormalised(self) -> Windowed:
        return Logits(self.net, self.reach)

    def word_vectors(self) -> Vectors:
        """The embedding of each word. That of `</s>` also stands for `<s>`."""
        if not isinstance(self.net.input, DenseInput):
            raise SettingError("a model with one-hot inputs has no word vectors")
        return Vectors(list(self.vocabulary), self.net.input.embedding.table.numpy())

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        return self._inference.log_probs(prefix.tolist())

    def _likeliest(self, prefix: list[str], k: int) -> tuple[list[int], list[float]]:
        if k > MAX_K:
            return super()._likeliest(prefix, k)
        numbers = list(map(self.vocabulary.number, prefix[-self._inference.reach :]))
        probabilities, words = self._inference.likeliest([numbers], k)
        return words[0].tolist(), probabilities[0].tolist()

    def _draw_next(
        self, prefixes: Prefixes, generators: Sequence[np.random.Generator], settings: GenerationSettings
    ) -> list[int]:
        if not self._inference.has_classes:
            return super()._draw_next(prefixes, generators, settings)
        words = quick_draws(self._inference, prefixes, generators, settings)
        for i in range(len(words)):
            if words[i] == UNKNOWN:
                [words[i]] = super()._draw_next([prefixes[i]], [generators[i]], settings)
        return words

    def _sampling_weights(self, prefixes: Prefixes, temperature: float) -> NDArray[np.floating]:
        return self._inference.probabilities(prefixes, temperature)

    def _kernel_facts(self) -> object:
        return replace(self.settings, seed=0), len(self.vocabulary)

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
            "held_out": self.calibration and self.calibration.describe(),
            "settings": asdict(self.settings),
        }

    def _contents(self) -> Contents:
        header = {
            "settings": asdict(self.settings),
            "history": self.history.to_records(),
            "pretrained_words": self.pretrained_words,
        }
        arrays: dict[str, NDArray[Any]] = {
            "vocabulary": self.vocabulary.to_array(),
            "spelling": self.spelling.table,
            **self.tokenizer.to_arrays(),
        }
        return Contents(self.kind, header, arrays | section("weights", self.net.weights()))

    @classmethod
    def _from_contents(cls, contents: Contents) -> Self:
        settings = LanguageModelSettings.from_mapping(contents.header["settings"])
        vocabulary = Vocabulary.from_array(contents.arrays["vocabulary"])
        weights = contents.section("weights")
        if any(array.dtype != np.float32 for array in weights.values()):
            raise ValueError("the weights are not float32")
        with nn.shapes_only():
            net = NgramNet(len(vocabulary), settings)
        net.load_weights(weights)
        if net.classes is not None and not net.classes.is_partition():
            raise ValueError("the words are not divided among the classes")
        if any((array < 0).any() for name, array in weights.items() if name.startswith("cache.")):
            raise ValueError("the cache has a negative weight")
        history = History.from_records(contents.header["history"])
        tokenizer = Tokenizer.from_arrays(settings, contents.arrays)
        spelling = SpellingModel(contents.arrays["spelling"])
        pretrained = int(contents.header.get("pretrained_words", 0))
        return cls(ModelParts(settings, tokenizer, vocabulary, spelling, net, history, pretrained))
