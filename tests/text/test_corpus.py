import errno
import tracemalloc

import numpy as np
import pytest

from nncore import InputError
from nncore.io import lines as reading
from nncore.io.blocks import Reading
from nncore.text import corpus as corpora
from nncore.text import token_file
from nncore.text.corpus import read_corpus
from nncore.text.settings import TextSettings
from nncore.text.vocabulary import DOCUMENT_END

LINES = ["b a c a", "", "<s> d <unk> b a </s>"]
NUMBERED = [f"line {i}" for i in range(400)]


def text_of(corpus, tokens):
    """Tokens as text, with | at the end of a sentence and || at the end of a document."""
    marks = {1: "|", DOCUMENT_END: "||"}
    return " ".join(marks.get(token, corpus.vocabulary.words[token]) for token in tokens.tolist())


@pytest.fixture
def small_chunks(monkeypatch):
    monkeypatch.setattr(token_file, "CHUNK_TOKENS", 7)
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 50)


@pytest.mark.parametrize(
    ("settings", "words", "counts"),
    [
        ({}, "a b c d", [1, 3, 3, 2, 1, 1]),
        ({"min_count": 2}, "a b", [3, 3, 3, 2]),
        ({"max_vocabulary": 5}, "a b c", [2, 3, 3, 2, 1]),
    ],
)
def test_words_are_numbered_by_count_and_then_by_spelling(settings, words, counts):
    for lines in (LINES, LINES[::-1]):
        corpus = read_corpus(lines, TextSettings(**settings))
        assert corpus.vocabulary.words[2:] == tuple(words.split())
        assert corpus.counts.tolist() == np.bincount(corpus.tokens).tolist() == counts
        assert sorted(corpus.seen_words) == ["a", "b", "c", "d"]


def test_a_fixed_vocabulary_is_taken_as_it_is():
    corpus = read_corpus(LINES, TextSettings(min_count=9), vocabulary=["z", "d", "a"])
    assert corpus.vocabulary.words[2:] == ("z", "d", "a")
    assert text_of(corpus, corpus.tokens) == "<unk> a <unk> a | | d <unk> <unk> a |"


def test_the_vocabulary_can_be_sized_to_the_corpus():
    corpus = read_corpus(LINES, TextSettings(), resize=lambda tokens: TextSettings(max_vocabulary=tokens - 8))
    assert corpus.vocabulary.words[2:] == ("a",)


@pytest.mark.usefixtures("small_chunks")
def test_held_out_lines_leave_the_corpus_and_its_vocabulary():
    corpus = read_corpus(NUMBERED, TextSettings(), holdout=0.1)
    kept = [line for line in NUMBERED if line.split()[1] in corpus.vocabulary]
    assert len(kept) == 360
    assert text_of(corpus, corpus.tokens) == " ".join(f"{line} |" for line in kept)
    assert text_of(corpus, corpus.held_out) == " ".join(["line <unk> |"] * 40)
    assert (
        read_corpus(NUMBERED, TextSettings(), holdout=0.1, seed=1).vocabulary.words != corpus.vocabulary.words
    )
    assert read_corpus(NUMBERED[:20], TextSettings(), holdout=0.1).held_out is None


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("seed", range(4))
def test_no_document_reaches_across_held_out_lines(seed):
    words = ["line", *map(str, range(400))]
    corpus = read_corpus(
        NUMBERED, TextSettings(), Reading(document=True), vocabulary=words, holdout=0.3, seed=seed
    )
    found = []
    for tokens in (corpus.tokens, corpus.held_out):
        for document in text_of(corpus, tokens).split("||")[:-1]:
            numbers = [int(word) for word in document.split() if word.isdigit()]
            assert numbers == list(range(numbers[0], numbers[-1] + 1))
            assert len(numbers) > 10 or tokens is corpus.tokens or numbers[-1] == 399
            found += numbers
    assert sorted(found) == list(range(400))


def sides(lines, **options):
    """The sentences that are trained on, and those that are held out."""
    words = sorted({word for line in lines for word in line.split()})
    corpus = read_corpus(lines, TextSettings(), vocabulary=words, holdout=0.1, **options)
    return [
        [line.strip() for line in text_of(corpus, np.abs(tokens)).split("|")[:-1]]
        for tokens in (corpus.tokens, corpus.held_out)
    ]


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("document", [False, True])
@pytest.mark.parametrize("seed", range(8))
def test_copies_go_to_one_side_and_common_lines_stay(document, seed):
    lines = [line for own in NUMBERED for line in (own, "", "click here")] * 2 + NUMBERED[::7]
    kept, held_out = sides(lines, reading=Reading(document=document), seed=seed)
    assert not set(kept) & set(held_out)
    assert {"", "click here"} <= set(kept)
    assert 10 < len(held_out) == len(set(held_out)) < 120


@pytest.mark.parametrize("document", [False, True])
@pytest.mark.parametrize(("lines", "length"), [(1, 6000), (40, 150), (60, 12)])
def test_few_or_long_lines_are_still_validated(lines, length, document):
    words = np.arange(lines * length).astype(str)
    text = map(" ".join, words.reshape(lines, length))
    corpus = read_corpus(text, TextSettings(), Reading(document=document), vocabulary=words, holdout=0.05)
    both = np.concatenate([corpus.tokens, corpus.held_out])
    assert 0.03 < len(corpus.held_out) / len(both) < 0.07
    assert sorted(both[both > 1]) == list(range(2, len(words) + 2))


def test_each_record_is_a_document_only_on_request():
    records = [r'{"text": "a\nb"}', '{"text": "c"}']
    for document, expected in ((False, "a | b | c |"), (True, "a | b || c ||")):
        corpus = read_corpus(records, TextSettings(), Reading(format="jsonl", document=document))
        assert text_of(corpus, corpus.tokens) == expected


def test_the_tokens_are_never_all_in_private_memory(monkeypatch):
    monkeypatch.setattr(token_file, "CHUNK_TOKENS", 1 << 14)
    monkeypatch.setattr(reading, "BLOCK_CHARACTERS", 1 << 14)
    read_corpus(LINES, TextSettings())
    tracemalloc.start()
    corpus = read_corpus(
        (" ".join(str(i)) + " a b c" * 100 for i in range(10_000)), TextSettings(), holdout=0.05
    )
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert peak < corpus.tokens.nbytes / 10


@pytest.mark.parametrize(
    ("lines", "settings", "cause"),
    [([], {}, "no words"), (["", "<unk>"], {}, "no words"), (LINES, {"min_count": 9}, "lower min_count")],
)
def test_text_with_nothing_to_learn_is_refused(lines, settings, cause):
    with pytest.raises(InputError, match=cause):
        read_corpus(lines, TextSettings(**settings))


@pytest.mark.parametrize("limit", ["MAX_VOCABULARY", "MAX_DISTINCT_WORDS"])
def test_too_many_words_are_refused(monkeypatch, limit):
    monkeypatch.setattr(corpora, limit, 100)
    with pytest.raises(InputError, match="over 100 "):
        read_corpus(NUMBERED, TextSettings())


def test_a_full_disk_names_the_fix(monkeypatch):
    def full():
        raise OSError(errno.ENOSPC, "No space left on device")

    monkeypatch.setattr("tempfile.TemporaryFile", full)
    with pytest.raises(InputError, match="No space left on device; set TMPDIR"):
        read_corpus(LINES, TextSettings())


@pytest.mark.usefixtures("small_chunks")
@pytest.mark.parametrize("kind", ["whitespace", "words", "chars"])
def test_a_line_of_any_length_is_one_sentence(tmp_path, monkeypatch, kind):
    monkeypatch.setattr(reading, "MAX_LINE_CHARACTERS", 200)
    lines = [" ".join(NUMBERED), "short", "it's,  long " * 99, "<s> " * 99 + "a" + " </s>" * 99]
    settings = TextSettings(tokenizer=kind)
    (tmp_path / "text").write_text("\n".join(lines))
    cut, whole = read_corpus(tmp_path / "text", settings), read_corpus(lines, settings)
    assert text_of(cut, cut.tokens) == text_of(whole, whole.tokens)


@pytest.mark.usefixtures("small_chunks")
def test_long_lines_keep_their_numbers_and_carriage_returns_still_end_lines(tmp_path):
    (tmp_path / "text").write_bytes(b"a b " * 200 + b"\nb\xe4d\n")
    with pytest.raises(InputError, match="line 2 is not utf-8"):
        read_corpus(tmp_path / "text", TextSettings())
    (tmp_path / "text").write_bytes(b"a b\r" * 200)
    corpus = read_corpus(tmp_path / "text", TextSettings())
    assert text_of(corpus, corpus.tokens) == " ".join(["a b |"] * 200)


@pytest.mark.parametrize("lines", [3, 400])
def test_whole_records_are_held_out_and_keep_their_spellings(lines):
    records = ["\n".join(f"line {line} of r{record}" for line in range(lines)) for record in range(200)]
    corpus = read_corpus(records, TextSettings(), holdout=0.05)
    [block] = corpus.held_out_records
    assert set(block.sentence_counts.tolist()) == {lines}
    names = {sentence.split()[-1] for sentence in block.sentences}
    assert names == {f"r{record}" for record in range(200)} - set(corpus.vocabulary)
    assert len(names) == 10
