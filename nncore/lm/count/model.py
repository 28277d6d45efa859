"""A back-off n-gram model, estimated here or read from an ARPA file."""

from collections.abc import Callable, Sequence
from dataclasses import asdict, replace
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.atomic import PathLike
from nncore.io.blocks import Format, Reading, read_records
from nncore.io.lines import Text, name_of
from nncore.io.model_file import Contents, section
from nncore.lm.count.arpa import has_arpa_name, is_ngram_file
from nncore.lm.count.settings import CountSettings
from nncore.lm.count.trie import LN_10, Trie
from nncore.lm.count.trie_kernels import LineWorkspace, score_sentence
from nncore.lm.model import LanguageModel, Predictor
from nncore.text.corpus import encode_like, has_words, read_corpus
from nncore.text.settings import with_implied_tokenizer
from nncore.text.spelling import SpellingModel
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
        corpus: Text,
        *,
        like: LanguageModel | None = None,
        vocabulary: Text | None = None,
        sentencepiece: Path | None = None,
        encoding: str = "utf-8",
        format: Format = "auto",
        field: str | None = None,
        **settings: Any,
    ) -> Self:
        """Estimate an interpolated modified Kneser-Ney model from a `Path` or from lines.

        `CountSettings` lists the `settings`. `like` is a model whose tokenizer and vocabulary are taken
        over. The other arguments are as in `LanguageModel.train`.
        """
        from nncore.lm.count.kneser_ney import check_memory, estimate

        reading = Reading(encoding=encoding, format=format, field=field)
        if like is None:
            chosen = CountSettings.from_mapping(with_implied_tokenizer(settings, sentencepiece))
            read = read_corpus(
                corpus,
                chosen,
                reading,
                vocabulary=vocabulary,
                sentencepiece=sentencepiece,
                check=check_memory,
            )
            tokenizer, words, tokens = read.tokenizer, read.vocabulary, read.tokens
        else:
            tokenizer, words = like.tokenizer, like.vocabulary
            chosen = CountSettings.from_mapping(
                {**settings, "tokenizer": tokenizer.kind, "lowercase": tokenizer.lowercase}
            )
            if settings.keys() - {"order", "prune"} or vocabulary is not None or sentencepiece is not None:
                raise SettingError(
                    "like fixes the tokenizer and the vocabulary, so only order and prune can be set"
                )
            tokens = encode_like(
                tokenizer, words, read_records(corpus, reading, in_pieces=True), check=check_memory
            )
            if not has_words(tokens):
                raise InputError(f"{name_of(corpus)} has no words to train on")
        trie, discounts = estimate(tokens, len(words), chosen.order, chosen.prune)
        return cls(chosen, tokenizer, words, trie, _spelling_of(words), discounts)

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
        tokenizer = Tokenizer(chosen.tokenizer, chosen.lowercase, pieces)
        return cls(replace(chosen, order=trie.order), tokenizer, vocabulary, trie, _spelling_of(vocabulary))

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
        return np.multiply(self.trie.score(tokens, bos), LN_10, dtype=np.float64)

    def next_log_probs(self, prefix: NDArray[np.int64]) -> NDArray[np.floating]:
        context = [START, *prefix[-self.trie.order :].tolist()]
        return np.multiply(self.trie.distribution(context), LN_10, dtype=np.float64)

    def training_words(self) -> float:
        """The number of n-grams, which also stops growing when more text would not help."""
        return max(self.trie.sizes)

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
            "settings": asdict(self.settings),
        }

    def contents(self) -> Contents:
        header: dict[str, Any] = {"settings": asdict(self.settings), "discounts": self.discounts}
        arrays = {"vocabulary": self.vocabulary.to_array(), **self.tokenizer.to_arrays()}
        if self.spelling is not None:
            header["has_spelling"], arrays["spelling"] = True, self.spelling.table
        return Contents(self.kind, header, arrays | section("ngrams", self.trie.arrays))

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        settings = CountSettings.from_mapping(contents.header["settings"])
        vocabulary = Vocabulary.from_array(contents.arrays["vocabulary"])
        trie = Trie(len(vocabulary), settings.order, contents.section("ngrams"))
        tokenizer = Tokenizer.from_arrays(settings, contents.arrays)
        has_spelling = int(contents.header.get("has_spelling", False))
        spelling = SpellingModel(contents.arrays["spelling"]) if has_spelling else None
        return cls(settings, tokenizer, vocabulary, trie, spelling, contents.header["discounts"])


def _spelling_of(vocabulary: Vocabulary) -> SpellingModel:
    """From the known words alone, so that a model and its ARPA file give the same scores."""
    return SpellingModel.estimate(vocabulary.words[len(SPECIAL_WORDS) :])
