import subprocess
import sys
import unicodedata

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from nncore.text.features import PLAIN_FORMS, SYMBOL_EDGES, as_lines, distinct_terms, split_terms
from nncore.text.key_table import KeyTable


def words(text):
    terms = split_terms([text], lowercase=False, longest=1)
    return [terms.text[start:stop].tobytes().decode(errors="surrogatepass") for start, stop in terms.spans]


def keys(text, longest=2):
    return split_terms([text], lowercase=True, longest=longest).keys.tolist()


def character_keys(word, shortest, longest):
    return split_terms([word], True, 1).character_keys(np.array([0]), shortest, longest)[0].tolist()


@pytest.mark.parametrize(
    ("text", "expected"),
    [
        ("Don't pay $5.20!", "Don ' t pay $ 5 . 20 !"),
        ("naïve «Ελλάδα» straße", "naïve « Ελλάδα » straße"),
        ("我爱NLP。コーヒーです", "我 爱 NLP 。 コーヒー で す"),
        ("हिन्दी भाषा। مرحبا، می\u200cروم", "हिन्दी भाषा । مرحبا ، می\u200cروم"),
        ("ok👍👍", "ok 👍 👍"),
        ("a\xa0b\u2009c\u3000d\ne\tf", "a b c d e f"),
        ("__label__x a __label__é-b b x__label__c __lab", "a b x__label__c __lab"),
        ("<s> a </s> b", "< s > a < / s > b"),
    ],
)
def test_words(text, expected):
    assert words(text) == expected.split(" ")


def reference_key(data, start):
    code = start
    for byte in data:
        code = (code ^ byte) * 0x100000001B3 % 2**64
    for shift, factor in ((30, 0xBF58476D1CE4E5B9), (27, 0x94D049BB133111EB)):
        code = (code ^ code >> shift) * factor % 2**64
    return code ^ code >> 31


def test_keys_are_those_that_model_files_hold():
    word = reference_key("é".encode(), 0xCBF29CE484222325)
    opening = reference_key(b"", (0x9E3779B97F4A7C15 * 0x100000001B3 + word) % 2**64)
    closing = reference_key(b"", (word * 0x100000001B3 + 0xD1B54A32D192ED03) % 2**64)
    assert keys("É") == [word, opening, closing]
    grams = [b"\xfe\xc3\xa9", b"\xfe\xc3\xa9\xff", b"\xc3\xa9\xff"]
    assert character_keys("é", 2, 3) == [reference_key(gram, 0x84222325CBF29CE4) for gram in grams]
    assert (np.diff(SYMBOL_EDGES) > 0).all()


def test_case_and_the_form_of_accents_and_quotes_make_no_difference_but_order_does():
    assert keys("Cafe\u0301 NOIR") == keys("café  noir")
    assert keys("“it’s” – so") == keys('"it\'s" - so')
    assert set(keys("a b", 1)) == set(keys("b a", 1))
    assert set(keys("a b")) != set(keys("b a"))


@settings(max_examples=100, derandomize=True, deadline=None, database=None)
@given(
    st.lists(
        st.text(st.characters(exclude_characters=PLAIN_FORMS) | st.sampled_from(" \n\r.a"), max_size=20),
        max_size=5,
    ),
    st.integers(1, 4),
)
def test_any_texts_lose_no_character_and_read_alike_alone_and_together(texts, longest):
    together = split_terms(texts, True, longest)
    for text, start, stop in zip(texts, together.offsets, together.offsets[1:], strict=False):
        assert together.keys[start:stop].tolist() == keys(text, longest)
        found = words(text)
        assert "".join(found) == "".join(unicodedata.normalize("NFC", text.replace("\ufeff", "")).split())
        ngrams = sum(max(0, len(found) + 3 - n) for n in range(2, longest + 1)) if found else 0
        assert len(split_terms([text], False, longest).keys) == len(found) + ngrams


@pytest.mark.parametrize("word", ["a", "word", "слово", "ภาษาไทย"])
def test_character_ngrams_count_characters_and_not_bytes(word):
    assert len(character_keys(word, 2, 5)) == sum(max(0, len(word) + 3 - n) for n in range(2, 6))
    assert character_keys(word, 2, 0) == []


def test_the_key_table_numbers_as_a_dict_would_while_it_grows():
    table, expected, random = KeyTable(), {}, np.random.default_rng(0)
    for size in (0, 1, 7, 300, 2000):
        batch = random.integers(0, 1500, size).astype(np.uint64) << np.uint64(6)  # Many share a slot.
        assert table.find(batch).tolist() == [expected.get(key, -1) for key in batch.tolist()]
        assert table.add(batch).tolist() == [
            expected.setdefault(key, len(expected)) for key in batch.tolist()
        ]
    assert table.keys.tolist() == list(expected)


@pytest.mark.parametrize("lowercase", [False, True])
def test_a_few_texts_outside_ascii_read_as_they_do_alone(lowercase):
    texts = ["One", "Two\nLines", "ÉTÉ\u00a0Cafe\u0301\n\ud800", "", "x", "ΟΔΟΣ"]
    assert as_lines(texts, lowercase) == b"".join(as_lines([text], lowercase) for text in texts)


def test_a_term_is_kept_once_in_each_text_that_has_it():
    texts = ["a b a b", "", "b a b", " ".join(map(str, np.arange(3000) % 1000)), "7 a"]
    found = distinct_terms(texts, True, 2)
    for text, start, stop in zip(texts, found.offsets, found.offsets[1:], strict=False):
        assert found.keys[start:stop].tolist() == list(dict.fromkeys(keys(text)))


def test_features_and_their_table_load_no_model():
    code = (
        "import sys; from nncore.text import features, key_table;"
        "key_table.KeyTable().add(features.distinct_terms(['a b'], True, 2).keys);"
        "print([name for name in ('nncore.classify', 'nncore.labels', 'nncore.lm') if name in sys.modules])"
    )
    assert subprocess.run([sys.executable, "-c", code], capture_output=True, text=True).stdout == "[]\n"
