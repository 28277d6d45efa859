"""Reads training text once, into one array of word numbers in which `</s>` ends each sentence."""

import pickle
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from itertools import chain
from pathlib import Path
from typing import Any, Self

import numpy as np
from numpy.typing import NDArray

from nncore.errors import InputError, SettingError
from nncore.io.blocks import PLAIN, Block, Reading, read_records
from nncore.io.lines import Text
from nncore.io.sources import Data, name_of
from nncore.text import subwords, token_file
from nncore.text.array_types import Integers
from nncore.text.holding_out import MIN_SAMPLES, count_records, hold_out
from nncore.text.passages import MAX_SPAN, passages
from nncore.text.sentences import look_up
from nncore.text.settings import MAX_VOCABULARY, TextSettings, TokenizerKind
from nncore.text.splitting import GAP
from nncore.text.tokenizer_choice import SAMPLE_CHARACTERS, choose_tokenizer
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
    held_out_records: list[Block]
    """The same as text, or the first of it."""
    seen_words: list[str]
    """The distinct words of the text, also those too rare for the vocabulary; an even sample, if many."""


@dataclass(frozen=True)
class RawCorpus:
    """Text as it was read, with words numbered in order of arrival. Each record ends in `DOCUMENT_END`."""

    name: str
    tokenizer: Tokenizer
    table: WordTable
    tokens: Integers
    is_document: bool
    """Whether plain lines make up one record, and the finished corpus keeps the ends of records."""
    fixed_vocabulary: Vocabulary | None

    @classmethod
    def read(
        cls,
        text: Data,
        settings: TextSettings,
        reading: Reading = PLAIN,
        *,
        vocabulary: Text | None = None,
        sentencepiece: Path | bytes | None = None,
        choose: Callable[[str], TokenizerKind] = choose_tokenizer,
        check: token_file.Check = None,
    ) -> Self:
        """`vocabulary` fixes the words and their order. `sentencepiece` is a model to use, and not to train.

        `choose` is given the start of the text if the tokenizer is `auto`. `check` is given the number of
        tokens so far, from time to time, and may raise.
        """
        if sentencepiece is not None and settings.tokenizer != "sentencepiece":
            raise SettingError(f"a SentencePiece model does not go with the {settings.tokenizer} tokenizer")
        if vocabulary is not None and not isinstance(vocabulary, Vocabulary):
            vocabulary = read_vocabulary(vocabulary, settings.lowercase, reading.encoding)
        name, table = name_of(text), WordTable(join_words(SPECIAL_WORDS))
        records, kind = read_records(text, reading, in_pieces=True), settings.tokenizer
        if kind == "auto":
            first = first_blocks(records, SAMPLE_CHARACTERS)
            kind = choose("\n".join(sentence for block in first for sentence in block.sentences))
            records = chain(first, records)

        def add(spaced: bytes) -> Integers:
            found = look_up(table, spaced)
            found.tokens[found.unseen_positions] = table.add(found.unseen_text)
            if len(table) > MAX_DISTINCT_WORDS:
                raise InputError(
                    f"{name} has over {MAX_DISTINCT_WORDS:,} distinct words; use the sentencepiece tokenizer"
                )
            return found.tokens

        with _tokenizer_for(records, kind, settings, sentencepiece, name) as (tokenizer, blocks):
            numbered = _numbered(blocks, tokenizer, add, mark_documents=True, mark_lines=not reading.document)
            tokens = token_file.mapped(numbered, check)
        if len(table) == len(SPECIAL_WORDS):
            raise InputError(f"{name} has no words to train on")
        tokens[-1] = DOCUMENT_END
        if vocabulary is None and kind == "sentencepiece":
            vocabulary = vocabulary_of(tokenizer.subwords.pieces())
        return cls(name, tokenizer, table, tokens, reading.document, vocabulary)

    def finish(
        self,
        settings: TextSettings,
        holdout: float = 0.0,
        seed: int = 0,
        resize: Callable[[int], TextSettings] | None = None,
        whole_records: bool = True,
    ) -> Corpus:
        """Hold out about a share `holdout`, and number the words by frequency. This overwrites `tokens`.

        `resize` is given the number of tokens, and returns the settings that choose the vocabulary.
        `whole_records` is for `choose_sample`.
        """
        table, has_records = self.table, not self.is_document or count_records(self.tokens) > 1
        tokens, held_out = hold_out(self.tokens, holdout, seed, self.is_document, whole_records)
        has_records &= whole_records or self.is_document
        records = [] if held_out is None else self.as_text(held_out, has_records)

        counts = token_file.count_words(tokens, len(table))
        seen = np.flatnonzero(counts[len(SPECIAL_WORDS) :]) + len(SPECIAL_WORDS)
        chosen = self.fixed_vocabulary or _commonest(
            table, seen, counts, resize(len(tokens)) if resize else settings, self.name
        )
        numbers = _new_numbers(table, chosen)
        for part in [tokens] if held_out is None else [tokens, held_out]:
            token_file.renumber(part, numbers, DOCUMENT_END if self.is_document else END)
        counts = np.bincount(numbers, counts, len(chosen)).astype(np.int64)
        seen_words = _words(table, seen[:: len(seen) // MAX_SEEN_WORDS + 1])
        return Corpus(self.tokenizer, chosen, tokens, counts, held_out, records, seen_words)

    def as_text(self, tokens: Integers, has_records: bool = True) -> list[Block]:
        """Tokens as text again, in which a word that the vocabulary will lack still has its spelling."""
        numbers, texts = np.flatnonzero(token_file.count_words(tokens, len(self.table))), []
        words = dict(zip(numbers.tolist(), _words(self.table, numbers), strict=True))
        words[END] = words[DOCUMENT_END] = "\n"
        longest = len(tokens) if count_records(tokens) >= MIN_SAMPLES else MAX_SPAN
        # Spaces alone part `words` tokens again, and are far faster than ordinary spacing.
        join = " ".join if self.tokenizer.kind == "words" else self.tokenizer.join
        for found in passages(tokens, longest, of_records=has_records):
            for start, stop in zip(found.starts.tolist(), found.stops.tolist(), strict=True):
                lines = " ".join([words[token] for token in tokens[start:stop].tolist()]).split("\n")
                texts.append("\n".join(join(line.split()) for line in lines))
        return list(read_records(texts, Reading(format="lines")))


def read_corpus(
    text: Data,
    settings: TextSettings,
    reading: Reading = PLAIN,
    *,
    holdout: float = 0.0,
    seed: int = 0,
    resize: Callable[[int], TextSettings] | None = None,
    whole_records: bool = True,
    **sources: Any,
) -> Corpus:
    """`RawCorpus.read`, which takes the `sources`, and then `finish`."""
    raw = RawCorpus.read(text, settings, reading, **sources)
    return raw.finish(settings, holdout, seed, resize, whole_records)


def first_blocks(blocks: Iterator[Block], characters: int) -> list[Block]:
    """Take blocks until they hold this much text, and leave the rest."""
    taken = []
    for block in blocks:
        taken.append(block)
        if (characters := characters - sum(map(len, block.sentences)) - len(block)) <= 0:
            break
    return taken


def encode_like(
    tokenizer: Tokenizer, vocabulary: Vocabulary, blocks: Iterable[Block], document: bool = False
) -> Integers:
    """The (tokens,) word numbers of other text, such as validation text, laid out as `Corpus.tokens`."""
    parts = _numbered(blocks, tokenizer, lambda spaced: look_up(vocabulary.table, spaced).tokens, document)
    return token_file.mapped(parts)


def has_words(tokens: Integers) -> bool:
    return any((np.abs(chunk) != END).any() for chunk in token_file.chunks(tokens))


@contextmanager
def _tokenizer_for(
    blocks: Iterator[Block],
    kind: TokenizerKind,
    settings: TextSettings,
    sentencepiece: Path | bytes | None,
    name: str,
) -> Iterator[tuple[Tokenizer, Iterator[Block]]]:
    """The tokenizer and the blocks. To train SentencePiece, they are spooled to disk: a pipe is read once."""
    if kind != "sentencepiece" or sentencepiece is not None:
        given = sentencepiece or b""
        model = given if isinstance(given, bytes) else subwords.read_model(Path(given))
        yield Tokenizer(kind, settings.lowercase, model), blocks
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
    mark_documents: bool,
    mark_lines: bool = False,
) -> Iterator[Integers]:
    """The tokens of each block. Splitting is done in threads, and `number` is called in order.

    The two flags say whether documents, and plain lines, end in `DOCUMENT_END`.
    """
    is_after_letter = False
    for block, spaced in in_threads(lambda block: (block, tokenizer.spaced(block.sentences)), blocks):
        has_tokens = not spaced.startswith(b"\n")
        if is_after_letter and has_tokens:  # The space at which the line was cut is a token.
            spaced = utf8(f"{GAP} ") + spaced
        is_after_letter = block.goes_on and tokenizer.kind == "chars" and (is_after_letter or has_tokens)
        tokens = number(spaced[:-1] + b" " if block.goes_on else spaced)
        if mark_documents if block.are_documents else mark_lines:
            ends = np.flatnonzero(tokens == END)
            tokens[ends[block.last_sentences] if block.are_documents else ends] = DOCUMENT_END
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
    least = np.partition(counts[candidates], -size)[-size]
    above, tied = candidates[counts[candidates] > least], candidates[counts[candidates] == least]
    count_of = dict(zip(_words(table, above), counts[above].tolist(), strict=True))
    ranked = sorted(sorted(count_of), key=count_of.__getitem__, reverse=True)
    # Millions of rare words can tie for the last places, so they are spelt out a part at a time.
    last: list[str] = []
    for part in np.array_split(tied, len(tied) // MAX_SEEN_WORDS + 1):
        last = sorted(last + _words(table, part))[: size - len(ranked)]
    return Vocabulary(ranked + last)


def _words(table: WordTable, numbers: NDArray[np.intp]) -> list[str]:
    return from_utf8(table.spell(numbers)).split(" ")[:-1]


def _new_numbers(table: WordTable, vocabulary: Vocabulary) -> Integers:
    """The vocabulary's number for each word of the table."""
    known = look_up(table, join_words(vocabulary.words[len(SPECIAL_WORDS) :])).tokens
    numbers = np.zeros(len(table), np.int64)
    numbers[known] = np.arange(len(SPECIAL_WORDS), len(vocabulary))
    numbers[: len(SPECIAL_WORDS)] = range(len(SPECIAL_WORDS))
    return numbers
