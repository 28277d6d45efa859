"""Splits words into SentencePiece pieces, and trains such a model."""

import io
from collections.abc import Iterable, Iterator
from itertools import chain, groupby, islice, pairwise
from pathlib import Path
from typing import Any

from nncore.errors import InputError, SettingError
from nncore.io.lines import open_binary
from nncore.text.vocabulary import SPECIAL_WORDS, UNKNOWN
from nncore_jit.threads import shared_property

UNKNOWN_WORD = SPECIAL_WORDS[UNKNOWN]
MAX_MODEL_BYTES = 1 << 28
SAMPLE_CHARACTERS = 1 << 24
"""SentencePiece learns from an even sample of at most this much text, since it holds it all in memory."""
PASSAGE_CHARACTERS = 1000
"""SentencePiece ignores long lines, so they are cut into passages."""


class Subwords:
    """A SentencePiece model. A literal `<unk>` stays one token."""

    def __init__(self, model: bytes, name: str = "the stored tokenizer") -> None:
        self._processor = _library().SentencePieceProcessor()
        try:
            self._processor.LoadFromSerializedProto(model)
        except (RuntimeError, ValueError) as error:
            raise InputError(f"{name} is not a SentencePiece model") from error
        self._unknown = self._processor.unk_id()

    def split(self, words: list[str]) -> list[str]:
        return f" {UNKNOWN_WORD} ".join(map(self._encode, _runs(words))).split()

    def spaced(self, sentences: list[list[str]]) -> str:
        """A line of pieces for each list of words. The library is quickest with a batch, and with numbers."""
        runs, spellings = list(map(_runs, sentences)), self._spellings
        texts = list(chain.from_iterable(runs))
        pieces = (
            self._encode(text) if self._unknown in numbers else " ".join([spellings[i] for i in numbers])
            for text, numbers in zip(texts, self._processor.encode(texts, num_threads=1), strict=True)
        )
        return "".join([f" {UNKNOWN_WORD} ".join(islice(pieces, len(own))) + "\n" for own in runs])

    def _encode(self, text: str) -> str:
        """The pieces with spaces between them. A foreign model's piece that holds white space is split."""
        return " ".join(" ".join(self._processor.encode(text, out_type=str)).split())

    @shared_property
    def _spellings(self) -> list[str]:
        processor = self._processor
        return [" ".join(processor.id_to_piece(i).split()) for i in range(processor.get_piece_size())]

    def join(self, pieces: Iterable[str]) -> str:
        runs = groupby(pieces, UNKNOWN_WORD.__eq__)
        return " ".join(
            " ".join(run) if is_unknown else self._processor.decode_pieces(list(run))
            for is_unknown, run in runs
        )

    def pieces(self) -> list[str]:
        """Every piece that text can be split into."""
        processor = self._processor
        return [
            part
            for number, spelling in enumerate(self._spellings)
            if not (processor.is_control(number) or processor.is_unknown(number))
            for part in spelling.split()
        ]


def read_model(path: Path) -> bytes:
    """The bytes of a SentencePiece model file, once they are known to load."""
    with open_binary(path) as file:
        model = file.read(MAX_MODEL_BYTES)
    Subwords(model, str(path))
    return model


def train_model(sentences: Iterable[list[str]], pieces: int, name: str) -> bytes:
    """A unigram model of at most `pieces` pieces, from the words of each sentence."""
    library, sample, model = _library(), _even_sample(_passages(sentences)), io.BytesIO()
    if not sample:
        raise InputError(f"{name} has no words to train on")
    try:
        library.SentencePieceTrainer.train(
            sentence_iterator=iter(sample),
            model_writer=model,
            vocab_size=pieces,
            hard_vocab_limit=False,
            normalization_rule_name="identity",
            num_threads=1,  # The pieces would otherwise depend on the number of threads.
            minloglevel=2,
        )
    except (RuntimeError, ValueError) as error:
        if "required_chars" in str(error):
            raise SettingError(
                f"{name} has more distinct characters than {pieces} pieces; raise pieces"
            ) from error
        raise InputError(f"SentencePiece cannot learn from {name}: {error}") from error
    return model.getvalue()


def _runs(words: list[str]) -> list[str]:
    """The text before, between and after the literal `<unk>`s."""
    if UNKNOWN_WORD not in words:
        return [_valid(" ".join(words))]
    edges = [-1, *(i for i, word in enumerate(words) if word == UNKNOWN_WORD), len(words)]
    return [_valid(" ".join(words[before + 1 : after])) for before, after in pairwise(edges)]


def _passages(sentences: Iterable[list[str]]) -> Iterator[str]:
    for words in sentences:
        text = " ".join([word for word in words if word != UNKNOWN_WORD])
        for start in range(0, len(text), PASSAGE_CHARACTERS):
            yield _valid(text[start : start + PASSAGE_CHARACTERS])


def _even_sample(passages: Iterable[str]) -> list[str]:
    """Every passage, or every second one, or every fourth…, whichever first fits."""
    sample, stride, length = [], 1, 0
    for index, passage in enumerate(passages):
        if index % stride == 0:
            sample.append(passage)
            if (length := length + len(passage)) > SAMPLE_CHARACTERS:
                sample, stride = sample[::2], stride * 2
                length = sum(map(len, sample))
    return sample


def _valid(text: str) -> str:
    """SentencePiece refuses half of a surrogate pair, which text from JSON can hold."""
    return text if text.isascii() else text.encode(errors="replace").decode()


def _library() -> Any:
    try:
        import sentencepiece
    except ImportError:
        raise SettingError("SentencePiece is missing; install nncore with its `subword` extra") from None
    return sentencepiece
