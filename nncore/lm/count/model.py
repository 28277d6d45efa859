"""A back-off n-gram model, estimated here or read from an ARPA file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import SettingError, warn
from nncore.io.atomic import PathLike
from nncore.io.blocks import Reading
from nncore.io.lines import Text
from nncore.io.model_file import Contents, section
from nncore.io.sources import Data
from nncore.lm.count.arpa import has_arpa_name, is_ngram_file
from nncore.lm.count.settings import CountSettings
from nncore.lm.count.trie import LN_10, Trie
from nncore.lm.count.trie_kernels import LineWorkspace, score_sentence
from nncore.lm.model import LanguageModel, Predictor
from nncore.text.corpus import RawCorpus
from nncore.text.holding_out import choose_sample
from nncore.text.settings import TokenizerKind, with_implied_tokenizer
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizer_choice import REASONS, choose_tokenizer
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import END, SPECIAL_WORDS, START, Vocabulary
from nncore_jit.threads import shared_property

SENTENCE_BYTES = 1 << 16
"""The longest sentence that `log_prob` keeps scratch arrays for."""


class CountModel(LanguageModel):
    """Has KenLM's probabilities. An unseen word costs P(`<unk>`) and, unlike there, its spelling too.

    >>> lm = CountModel.estimate(["the cat sat", "the cat ran", "a dog ran"], order=3)
    >>> lm.next_words("the", k=1)[0].word
    'cat'
    """

    kind = "count-lm"
    recognises = staticmethod(is_ngram_file)
    """Whether `nncore.load` should hand a file to `from_arpa`."""

    def __init__(
        self,
        settings: CountSettings,
        tokenizer: Tokenizer,
        vocabulary: Vocabulary,
        trie: Trie,
        spelling: SpellingModel | None,
        discounts: Sequence[Sequence[float]] = (),
    ) -> None:
        self.settings, self.tokenizer, self.vocabulary, self.trie = settings, tokenizer, vocabulary, trie
        self.spelling = spelling
        """None makes every score KenLM's, as in a file of format version 1."""
        self.discounts = [tuple(map(float, of_length)) for of_length in discounts]
        """For each length, those of adjusted counts 1, 2 and 3 or more. An ARPA file does not tell them."""

    @classmethod
    def estimate(
        cls,
        corpus: Data,
        *,
        like: LanguageModel | None = None,
        vocabulary: Text | None = None,
        sentencepiece: Path | None = None,
        for_arpa: bool = False,
        **settings: Any,
    ) -> Self:
        """Estimate an interpolated modified Kneser-Ney model from files, a data frame or lines.

        `CountSettings` lists the `settings`. `like` is a model whose tokenizer and vocabulary are taken
        over. ARPA records neither a tokenizer nor held-out scores, so with `for_arpa` text is split at white
        space by default, and none is held out. The other arguments are as in `LanguageModel.train`.
        """
        from nncore.lm.count.kneser_ney import check_memory

        reading, pieces = Reading.taken_from(settings), None
        if like is not None:
            if settings.keys() - {"order", "prune", "holdout"} or not (vocabulary is sentencepiece is None):
                raise SettingError(
                    "like fixes the tokenizer and the vocabulary, so only order, prune and holdout can be set"
                )
            settings |= {"tokenizer": like.tokenizer.kind, "lowercase": like.tokenizer.lowercase}
            vocabulary, pieces = like.vocabulary, like.tokenizer.sentencepiece
        chosen = CountSettings.from_mapping(with_implied_tokenizer(settings, sentencepiece))
        raw = RawCorpus.read(
            corpus,
            chosen,
            reading,
            vocabulary=vocabulary,
            sentencepiece=pieces or sentencepiece,
            choose=_whitespace_for_arpa if for_arpa else choose_tokenizer,
            check=check_memory,
        )
        chosen = replace(chosen, tokenizer=raw.tokenizer.kind, holdout=0 if for_arpa else chosen.holdout)
        return cls._of_corpus(raw, chosen)

    @classmethod
    def _of_corpus(cls, raw: RawCorpus, settings: CountSettings) -> Self:
        """The model counts all the text, as KenLM's does. A sample is scored as if it had been held out."""
        from nncore.lm.count.kneser_ney import estimate
        from nncore.lm.count.leaving_out import LeftOut

        sample = choose_sample(raw.tokens, settings.holdout)
        records = raw.as_text(sample.one_copy(raw.tokens)) if sample else []
        corpus = raw.finish(settings)
        vocabulary = corpus.vocabulary
        left_out = LeftOut(sample.every_copy(corpus.tokens), corpus.counts) if sample else None
        trie, discounts = estimate(corpus.tokens, len(vocabulary), settings.order, settings.prune, left_out)
        model = cls(settings, corpus.tokenizer, vocabulary, trie, _spelling_of(vocabulary), discounts)
        model.training_tokens = len(corpus.tokens)
        if left_out is not None:
            min_count = settings.min_count if raw.fixed_vocabulary is None else 1
            model.calibration = left_out.calibration(model, records, min_count)
        return model

    @classmethod
    def from_arpa(cls, path: PathLike, *, sentencepiece: Path | None = None, **settings: Any) -> Self:
        """Read an ARPA file, compressed or not.

        The file does not say how its text was split. Unless that was at white space, name the `tokenizer`
        or the `sentencepiece` model, and `lowercase`.
        """
        from nncore.lm.count.arpa_reading import read_arpa
        from nncore.text.subwords import read_model

        chosen = CountSettings.from_mapping(with_implied_tokenizer(settings, sentencepiece))
        if settings.keys() - {"tokenizer", "lowercase"}:
            raise SettingError("only tokenizer and lowercase can be set for an ARPA file")
        if (chosen.tokenizer == "sentencepiece") != (sentencepiece is not None):
            raise SettingError("the sentencepiece tokenizer, and no other, needs a SentencePiece model")
        pieces = b"" if sentencepiece is None else read_model(sentencepiece)
        vocabulary, trie = read_arpa(Path(path))
        kind = chosen.stated_tokenizer
        chosen = replace(chosen, tokenizer=kind, order=trie.order, holdout=0)
        return cls(
            chosen, Tokenizer(kind, chosen.lowercase, pieces), vocabulary, trie, _spelling_of(vocabulary)
        )

    def save(self, path: PathLike) -> None:
        """Write a model file, or ARPA if the name ends in `.arpa` or, compressed, in one like `.arpa.gz`."""
        if has_arpa_name(path):
            self.save_arpa(path)
        else:
            super().save(path)

    def save_arpa(self, path: PathLike) -> None:
        """Write ARPA, whatever the name. The tokenizer is not stored."""
        from nncore.lm.count.arpa_writing import write_arpa

        write_arpa(self.vocabulary, self.trie, path)
        if self.tokenizer != Tokenizer():
            warn(f"{path} does not record the tokenizer; split text in the same way before scoring with it")

    def log_prob(self, text: str, bos: bool = True, eos: bool = True) -> float:
        """The log probability of one record. One line takes one compiled call, unless it is very long."""
        if not self._is_warm:  # This saves a call, in a method that takes a microsecond.
            self.warm_up()
        spaced = self.tokenizer.spaced_line(text)
        if len(spaced) > SENTENCE_BYTES or "\n" in text:
            return self.log_probs([text], bos, eos)[0]
        return self._score_sentence(spaced, bos, eos)

    @shared_property
    def _score_sentence(self) -> Callable[[bytes, bool, bool], float]:
        workspace = LineWorkspace.allocate(
            self.vocabulary.table.arrays, self.trie.tables, self.spelling, SENTENCE_BYTES
        )
        return score_sentence.bind(workspace, b"", True, True)

    def token_log_probs(self, tokens: NDArray[np.int64], bos: bool = True) -> NDArray[np.floating]:
        return self.trie.log_probs(tokens, bos)

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        context = [START, *prefix[-self.trie.order :].tolist()]
        return np.multiply(self.trie.distribution(context), LN_10, dtype=np.float64)

    def predictor(self) -> Predictor:
        step, order = self.trie.step, self.trie.order

        def predict(context: tuple[int, ...], word: int) -> tuple[float, int, int]:
            # No n-gram goes on after `</s>`, so earlier sentences in the context drop out by themselves.
            log10_prob, length, needed = step(context[-order:], word)
            return log10_prob * LN_10, length, 1 if word == END else needed

        return Predictor(order, predict)

    def _kernel_facts(self) -> object:
        return self.tokenizer.kind, self.trie.order

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "vocabulary": len(self.vocabulary),
            "ngrams": self.trie.sizes,
            "discounts": {f"{n}-grams": list(values) for n, values in enumerate(self.discounts, 1)} or None,
            "held_out": self.calibration and self.calibration.describe(),
            "settings": asdict(self.settings),
        }

    def _contents(self) -> Contents:
        header: dict[str, Any] = {"settings": asdict(self.settings), "discounts": self.discounts}
        arrays = {"vocabulary": self.vocabulary.to_array(), **self.tokenizer.to_arrays()}
        if self.spelling is not None:
            header["has_spelling"], arrays["spelling"] = True, self.spelling.table
        return Contents(self.kind, header, arrays | section("ngrams", self.trie.arrays))

    @classmethod
    def _from_contents(cls, contents: Contents) -> Self:
        settings = CountSettings.from_mapping(contents.header["settings"])
        vocabulary = Vocabulary.from_array(contents.arrays["vocabulary"])
        trie = Trie(len(vocabulary), settings.order, contents.section("ngrams"))
        tokenizer = Tokenizer.from_arrays(settings, contents.arrays)
        has_spelling = int(contents.header.get("has_spelling", False))
        spelling = SpellingModel(contents.arrays["spelling"]) if has_spelling else None
        return cls(settings, tokenizer, vocabulary, trie, spelling, contents.header["discounts"])


def _whitespace_for_arpa(text: str) -> TokenizerKind:
    if (kind := choose_tokenizer(text)) != "whitespace":
        warn(
            f"{REASONS[kind]}, but ARPA records no tokenizer, so it is split at white space; "
            "tokenise it first, or write a model file"
        )
    return "whitespace"


def _spelling_of(vocabulary: Vocabulary) -> SpellingModel:
    """From the known words alone, so that a model and its ARPA file give the same scores."""
    return SpellingModel.estimate(vocabulary.words[len(SPECIAL_WORDS) :])
