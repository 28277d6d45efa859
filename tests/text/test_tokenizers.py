from functools import cache

import numpy as np
import pytest
from hypothesis import given, strategies

from nncore.text import subwords
from nncore.text.hashing import hash_combine
from nncore.text.sentences import encode, look_up
from nncore.text.tokenizer_choice import choose_tokenizer
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import Vocabulary, from_utf8, join_words
from nncore.text.word_table import WordTable
from tests.text.strategies import SPACES, lines, quick

KINDS = ["whitespace", "words", "chars"]
VOCABULARY = Vocabulary(["a", "the", "seven77", "eight888", "é", "猫", "\0", "\ud83d", "▁"])


def both_encodings(texts, tokenizer):
    return encode(texts, tokenizer, VOCABULARY), look_up(VOCABULARY.table, tokenizer.spaced(texts))


@pytest.mark.parametrize(
    ("kind", "tokens"),
    [
        ("whitespace", ["Cafe!", "<unk>", "हिंदी"]),
        ("words", ["Cafe", "!", "<unk>", "हिंदी"]),
        ("chars", [*"Cafe!▁", "<unk>", "▁", *"हिंदी"]),
    ],
)
def test_each_kind_splits_in_its_way(kind, tokens):
    assert Tokenizer(kind).split(" <s> Cafe!  <unk> </s> हिंदी\r") == tokens


@pytest.mark.parametrize("kind", KINDS)
def test_every_space_is_a_space(kind):
    assert {"\u00a0", "\u2009", "\u202f", "\n"} < set(SPACES)
    tokenizer, texts = Tokenizer(kind), [f"{space}a{space}{space}the" for space in SPACES]
    expected = encode(["a the"] * len(SPACES), tokenizer, VOCABULARY).tokens
    for found in both_encodings(texts, tokenizer):
        assert np.array_equal(found.tokens, expected)


@pytest.mark.parametrize("kind", KINDS)
def test_composed_and_decomposed_accents_are_alike(kind):
    assert Tokenizer(kind, True).split("CAFE\u0301") == Tokenizer(kind).split("caf\u00e9")


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(texts=strategies.lists(lines, max_size=5), lowercase=strategies.booleans())
def test_compiled_code_splits_as_python_does(kind, texts, lowercase):
    tokenizer = Tokenizer(kind, lowercase)
    expected = [token for text in texts for token in [*tokenizer.split(text), "</s>"]]
    for found in both_encodings(texts, tokenizer):
        assert found.words(VOCABULARY) == expected
        assert np.array_equal(found.tokens, VOCABULARY.numbers(expected))
        assert len(found.ends) == len(texts)


@pytest.mark.parametrize("kind", KINDS)
@quick
@given(text=strategies.text("as1 é,.-'’\"(\t", max_size=12))
def test_joined_tokens_split_into_themselves(kind, text):
    tokenizer = Tokenizer(kind)
    assert tokenizer.split(tokenizer.join(tokenizer.split(text))) == tokenizer.split(text)


@pytest.mark.parametrize(
    "text",
    [
        "I didn't like it, (really).",
        'He said: "No!" and "never"... why?',
        "A well-made 'thriller', at $1,250.50 or 9.5/10 [sic]; 3% more",
        "The actors' lines, “as written”, were fine",
        "¿Qué tal? ¡Bien!",
    ],
)
def test_words_are_joined_with_ordinary_spacing(text):
    tokenizer = Tokenizer("words")
    assert tokenizer.join(tokenizer.split(text)) == text


@pytest.mark.parametrize(
    ("text", "kind"),
    [
        ("I liked it, really.\nWho wouldn't?", "words"),
        ("The cat sat. A dog ran. So it goes.", "words"),
        ("Vraiment ? Oui, je crois, mais non.", "words"),
        ("यह अच्छा है। वह घर गया।", "words"),
        ("I liked it , really .\nMr. Smith did n't .", "whitespace"),
        ("mr. smith of u.s. steel corp. said N\nthe <unk> rose", "whitespace"),
        ("今天天气很好，我们去公园散步。\n好的", "chars"),
        ("你好\n谢谢", "chars"),
        ("今日は良い天気ですね。 Python を勉強しています。", "chars"),
        ("วันนี้อากาศดีมาก เราไปเดินเล่นที่สวนกัน", "chars"),
        ("今天 天气 很 好 ， 我们 去 公园 。", "whitespace"),
        ("ACGT" * 20, "chars"),
        ("", "whitespace"),
    ],
)  # fmt: skip
def test_the_tokenizer_follows_the_text(text, kind):
    assert choose_tokenizer(text) == kind


def test_a_growing_table_numbers_words_as_a_dictionary_does():
    generator, table, known = np.random.default_rng(0), WordTable(), {}
    for size in (1, 10, 3000, 20, 9000):
        words = ["".join(generator.choice(["a", "é"], length)) for length in generator.integers(1, 14, size)]
        expected = [known.setdefault(word, len(known)) for word in words]
        assert table.add(join_words(words)).tolist() == expected
    assert table.spell(np.arange(len(table))) == join_words(known)


def test_words_that_begin_alike_are_told_apart():
    words = [start * length + end for start in "a\0" for length in range(300) for end in ("b", "c", "\0b")]
    words = list(dict.fromkeys(words))
    table = Vocabulary(words[::2]).table
    found = look_up(table, join_words(words))
    assert found.tokens[::2].tolist() == list(range(2, len(table)))
    assert found.unseen_text.decode().split() == words[1::2]


def word_with_the_key_of(word, ending):
    """Solve for the first eight bytes that make up for another `ending`. Both words have 9 to 15 bytes."""

    def hashed(tail):
        packed = int.from_bytes(tail, "little") | (8 + len(tail)) << 56
        return int(hash_combine(np.uint64(packed), 0))

    head = int.from_bytes(word[:8], "little") ^ hashed(word[8:]) ^ hashed(ending)
    return head.to_bytes(8, "little") + ending


def test_words_with_the_same_hash_are_told_apart_while_the_table_grows():
    words = [word_with_the_key_of(b"collisions", b"%d" % number) for number in range(200)]
    words, table = [word + b" " for word in words if b" " not in word], WordTable()
    for number, word in enumerate(words):
        assert table.add(word).tolist() == [number]
    assert table.add(b"".join(words)).tolist() == list(range(len(words)))
    assert len(set(table.arrays.keys[1 : len(words) + 1].tolist())) == 1 < len(words)


def test_the_table_refuses_text_that_it_could_run_off_the_end_of():
    with pytest.raises(ValueError, match="line feed"):
        look_up(VOCABULARY.table, b"word")


@pytest.mark.slow
@quick
@given(texts=strategies.lists(lines, max_size=5))
def test_sentencepiece_splits_a_batch_as_it_does_a_line(texts):
    tokenizer = Tokenizer("sentencepiece", sentencepiece=_pieces())
    expected = [tokenizer.split(text) for text in texts]
    assert [line.split() for line in from_utf8(tokenizer.spaced(texts)).split("\n")[:-1]] == expected


@cache
def _pieces():
    return subwords.train_model([["the", "seven77", "it's", "é", "a", "b", "eight888"]] * 50, 40, "text")
