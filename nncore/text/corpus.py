"""Reads training text once, into one array of word numbers in which `</s>` ends each sentence."""

import heapq
import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.blocks import PLAIN, Block, Reading, read_records
from nncore.io.lines import Text
from nncore.io.sources import Data, name_of
from nncore.text import subwords, token_file
from nncore.text.array_types import Integers
from nncore.text.holding_out import hold_out
from nncore.text.sentences import look_up
from nncore.text.settings import MAX_VOCABULARY, TextSettings
from nncore.text.splitting import GAP
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import DOCUMENT_END, END, SPECIAL_WORDS, Vocabulary, from_utf8, join_words, utf8
from nncore.text.word_lists import read_vocabulary, vocabulary_of
from nncore.text.word_table import WordTable
from nncore_jit.threads import in_threads

MAX_DISTINCT_WORDS = 100_000_000
MAX_SEEN_WORDS = 200_000


@dataclass(frozen=True)
class Corpus:
    """Training text, with the tokenizer and the vocabulary that it gave."""

    tokenizer: Tokenizer
    vocabulary: Vocabulary
    tokens: Integers
    """Memory-mapped. If it was read as documents, each ends in `DOCUMENT_END`."""
    counts: Integers
    """How often each word of the vocabulary occurs in `tokens`."""
    held_out: Integers | None
    """Passages kept for validation. They are not in `tokens`, and add no word to the vocabulary."""
    seen_words: list[str]
    """The distinct words of the text, also those too rare for the vocabulary; an even sample, if many."""


def read_corpus(
    text: Data,
    settings: TextSettings,
    reading: Reading = PLAIN,
    *,
    vocabulary: Text | None = None,
    sentencepiece: Path | bytes | None = None,
    holdout: float = 0.0,
    seed: int = 0,
    resize: Callable[[int], TextSettings] | None = None,
    check: token_file.Check = None,
) -> Corpus:
    """Read `text`, hold out about a share `holdout` of it, and number its words by frequency.

    `vocabulary` fixes the words and their order. `sentencepiece` is a model to use instead of training one.
    `resize` is given the number of tokens, and returns the settings that choose the vocabulary. `check` is
    given the number so far, from time to time, and may raise.
    """
    if sentencepiece is not None and settings.tokenizer != "sentencepiece":
        raise SettingError(f"a SentencePiece model does not go with the {settings.tokenizer} tokenizer")
    if vocabulary is not None and not isinstance(vocabulary, Vocabulary):
        vocabulary = read_vocabulary(vocabulary, settings.lowercase, reading.encoding)
    name, table = name_of(text), WordTable(join_words(SPECIAL_WORDS))
    records = read_records(text, reading, in_pieces=True)

    def add(spaced: bytes) -> Integers:
        found = look_up(table, spaced)
        found.tokens[found.unseen_positions] = table.add(found.unseen_text)
        if len(table) > MAX_DISTINCT_WORDS:
            raise InputError(
                f"{name} has over {MAX_DISTINCT_WORDS:,} distinct words; use the sentencepiece tokenizer"
            )
        return found.tokens

    with _tokenizer_for(records, settings, sentencepiece, name) as (tokenizer, blocks):
        tokens = token_file.mapped(_numbered(blocks, tokenizer, add, reading.document), check)
    if len(table) == len(SPECIAL_WORDS):
        raise InputError(f"{name} has no words to train on")
    if reading.document:
        tokens[-1] = DOCUMENT_END
    tokens, held_out = hold_out(tokens, holdout, seed, reading.document)

    counts = token_file.count_words(tokens, len(table))
    seen = np.flatnonzero(counts[len(SPECIAL_WORDS) :]) + len(SPECIAL_WORDS)
    if vocabulary is None and tokenizer.kind == "sentencepiece":
        vocabulary = vocabulary_of(tokenizer.subwords.pieces())
    chosen = vocabulary or _commonest(table, seen, counts, resize(len(tokens)) if resize else settings, name)

    numbers = _new_numbers(table, chosen)
    token_file.renumber(tokens, numbers)
    if held_out is not None:
        token_file.renumber(held_out, numbers)
    counts = np.bincount(numbers, counts, len(chosen)).astype(np.int64)
    seen_words = _words(table, seen[:: len(seen) // MAX_SEEN_WORDS + 1])
    return Corpus(tokenizer, chosen, tokens, counts, held_out, seen_words)


def encode_like(
    tokenizer: Tokenizer,
    vocabulary: Vocabulary,
    blocks: Iterable[Block],
    document: bool = False,
    check: token_file.Check = None,
) -> Integers:
    """The (tokens,) word numbers of other text, such as validation text, laid out as `Corpus.tokens`."""
    parts = _numbered(blocks, tokenizer, lambda spaced: look_up(vocabulary.table, spaced).tokens, document)
    return token_file.mapped(parts, check)


def has_words(tokens: Integers) -> bool:
    return any((np.abs(chunk) != END).any() for chunk in token_file.chunks(tokens))


@contextmanager
def _tokenizer_for(
    blocks: Iterator[Block], settings: TextSettings, sentencepiece: Path | bytes | None, name: str
) -> Iterator[tuple[Tokenizer, Iterator[Block]]]:
    """The tokenizer and the blocks. To train SentencePiece, they are spooled to disk: a pipe is read once."""
    if settings.tokenizer != "sentencepiece" or sentencepiece is not None:
        given = sentencepiece or b""
        model = given if isinstance(given, bytes) else subwords.read_model(Path(given))
        yield Tokenizer(settings.tokenizer, settings.lowercase, model), blocks
        return
    with token_file.scratch_file() as file:
        split, stored = Tokenizer(lowercase=settings.lowercase).split, 0

        def sentences() -> Iterator[list[str]]:
            nonlocal stored
            for block in blocks:
                pickle.dump(block, file)
                stored += 1
                yield from map(split, block.sentences)

        model = subwords.train_model(sentences(), settings.pieces, name)
        file.seek(0)
        yield (
            Tokenizer("sentencepiece", settings.lowercase, model),
            (pickle.load(file) for _ in range(stored)),
        )


def _numbered(
    blocks: Iterable[Block],
    tokenizer: Tokenizer,
    number: Callable[[bytes], Integers],
    document: bool,
) -> Iterator[Integers]:
    """The tokens of each block. Splitting is done in threads, and `number` is called in order."""
    is_after_letter = False
    for block, spaced in in_threads(lambda block: (block, tokenizer.spaced(block.sentences)), blocks):
        has_tokens = not spaced.startswith(b"\n")
        if is_after_letter and has_tokens:  # The space at which the line was cut is a token.
            spaced = utf8(f"{GAP} ") + spaced
        is_after_letter = block.goes_on and tokenizer.kind == "chars" and (is_after_letter or has_tokens)
        tokens = number(spaced[:-1] + b" " if block.goes_on else spaced)
        if document and block.are_documents:
            tokens[np.flatnonzero(tokens == END)[block.last_sentences]] = DOCUMENT_END
        yield tokens


def _commonest(
    table: WordTable, seen: NDArray[np.intp], counts: Integers, settings: TextSettings, name: str
) -> Vocabulary:
    """The most frequent of the `seen` words. Ties go by spelling, whatever the order of the lines."""
    candidates = seen[counts[seen] >= settings.min_count]
    if not len(candidates):
        raise InputError(f"no word occurs {settings.min_count} times in {name}; lower min_count")
    if settings.max_vocabulary is None and len(candidates) > MAX_VOCABULARY:
        raise InputError(f"{name} gives over {MAX_VOCABULARY:,} words; set min_count or max_vocabulary")
    size = min(len(candidates), (settings.max_vocabulary or MAX_VOCABULARY) - len(SPECIAL_WORDS))
    candidates = candidates[counts[candidates] >= np.partition(counts[candidates], -size)[-size]]
    # Millions of rare words can tie for the last places, so they are spelt out a part at a time.
    parts = np.array_split(candidates, len(candidates) // MAX_SEEN_WORDS + 1)
    ranks = (
        rank for part in parts for rank in zip((-counts[part]).tolist(), _words(table, part), strict=True)
    )
    return Vocabulary(word for _, word in heapq.nsmallest(size, ranks))


def _words(table: WordTable, numbers: NDArray[np.intp]) -> list[str]:
    return from_utf8(table.spell(numbers)).split(" ")[:-1]


def _new_numbers(table: WordTable, vocabulary: Vocabulary) -> Integers:
    """The vocabulary's number for each word of the table."""
    known = look_up(table, join_words(vocabulary.words[len(SPECIAL_WORDS) :])).tokens
    numbers = np.zeros(len(table), np.int64)
    numbers[known] = np.arange(len(SPECIAL_WORDS), len(vocabulary))
    numbers[: len(SPECIAL_WORDS)] = range(len(SPECIAL_WORDS))
    return numbers
