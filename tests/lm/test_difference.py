import math
import random
import statistics
import string

import pytest

import nncore
from nncore import CountModel
from nncore.lm.difference import size_allowance
from nncore.lm.selection import select
from tests.lm.tiny import train

SYLLABLES = [start + vowel for start in "tnslrdmkpbgvfhwjzcxq" for vowel in "eaiou"]
CHINESE = [chr(0x4E00 + i) for i in range(3000)]


def skewed(generator, choices):
    return choices[int(len(choices) ** generator.random()) - 1]


def lines_of(domain, count, seed=0, parts=SYLLABLES, space=" "):
    """The domains share most of their words, and each has its own liking for the rest."""
    generator = random.Random(0)
    shared = ["".join(skewed(generator, parts) for _ in range(generator.randint(1, 3))) for _ in range(2000)]
    own, generator = random.Random(domain).sample(shared, len(shared)), random.Random(seed)
    return [
        space.join(skewed(generator, own if generator.random() < 0.6 else shared) for _ in range(12))
        for _ in range(count)
    ]


def mixed_lines(count, seed, **language):
    return [line for domain in range(10) for line in lines_of(domain, count // 10, seed + domain, **language)]


def kept_share(own, other, lines):
    return len(list(select(own, other, lines))) / len(lines)


def differences(own, other, lines):
    return [record.difference for record in select(own, other, lines, max_difference=math.inf)]


def counted(lines, tokenizer, order=4):
    return CountModel.estimate(lines, order=order, tokenizer=tokenizer, pieces=500)


WANTED, UNWANTED = lines_of(0, 100, seed=1), mixed_lines(110, seed=2)[11:]


@pytest.mark.parametrize("other_tokenizer", ["the same", "whitespace"])
@pytest.mark.parametrize("tokenizer", ["chars", pytest.param("sentencepiece", marks=pytest.mark.slow)])
def test_a_model_of_subwords_keeps_no_gibberish(tokenizer, other_tokenizer):
    own = counted(lines_of(0, 150), tokenizer)
    other = counted(mixed_lines(600, seed=20), other_tokenizer.replace("the same", tokenizer))
    generator = random.Random(0)
    junk = [
        " ".join("".join(generator.choices(alphabet, k=5)) for _ in range(6))
        for alphabet in (string.ascii_lowercase, string.hexdigits, "αβγδεζηθ")
        for _ in range(10)
    ]
    assert kept_share(own, other, junk) == 0
    assert kept_share(own, other, WANTED) > 0.2
    assert {record.line for record in select(own, other, junk + WANTED, keep=80)}.isdisjoint(junk)


def test_a_net_of_characters_keeps_no_gibberish():
    own = train(lines_of(0, 40), tokenizer="chars", max_steps=40)
    other = train(mixed_lines(100, seed=20), tokenizer="chars", max_steps=120)
    assert kept_share(own, other, ["xqzv jkwq qqzx", "zzkj wvx plmq xqzv", "hgfd sdfg kjhg"]) == 0


@pytest.mark.parametrize(("tokenizer", "count"), [("whitespace", 25), ("chars", 50)])
def test_a_model_of_little_text_still_ranks_its_domain_first(tokenizer, count):
    own, other = counted(lines_of(0, count), tokenizer, 6), counted(mixed_lines(3000, seed=20), tokenizer, 6)
    assert sum(record.line in WANTED for record in select(own, other, WANTED + UNWANTED, keep=100)) > 70


@pytest.mark.parametrize("other_tokenizer", ["whitespace", "chars"])
@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_blank_lines_are_of_no_domain(tokenizer, other_tokenizer):
    own, other = counted(lines_of(0, 25), tokenizer), counted(mixed_lines(300, seed=20), other_tokenizer)
    pool = ["", WANTED[0], "  ", UNWANTED[0]]
    assert all(record.line.strip() for record in select(own, other, pool))
    assert [record.line for record in select(own, other, pool, keep=2)] == pool[1::2]


def test_the_default_bound_allows_for_a_small_in_domain_model(tmp_path):
    counted(lines_of(0, 25), "whitespace").save(tmp_path / "own.nnc")
    own, other = nncore.load(tmp_path / "own.nnc"), counted(mixed_lines(1000, seed=20), "whitespace")
    bound, found = 20 / math.sqrt(25 * 13) - 20 / math.sqrt(1000 * 13), differences(own, other, WANTED)
    kept = [record.difference for record in select(own, other, WANTED)]
    assert kept == [difference for difference in found if difference <= bound]
    assert max(kept) > 0
    assert all(record.difference <= 0 for record in select(own, other, WANTED, plain=True))
    assert size_allowance(other, own) == 0


def test_a_literal_unknown_is_not_a_word():
    own, other = counted([*WANTED, *["<unk> <unk>"] * 9], "whitespace"), counted(UNWANTED, "whitespace")
    assert differences(own, other, ["<unk> <unk>"]) == [math.inf]


def test_text_with_no_order_in_it_is_not_noise_to_its_own_model():
    generator = random.Random(0)
    reads = ["".join(generator.choices("ACGT", k=60)) for _ in range(150)]
    own, other = counted(reads[:100], "chars"), counted(mixed_lines(100, seed=20), "chars")
    assert kept_share(own, other, reads[100:]) == 1


def test_the_unknown_characters_of_a_large_alphabet_are_not_noise():
    language = {"parts": CHINESE, "space": ""}
    own = counted(lines_of(0, 30, **language), "chars")
    other = counted(lines_of(1, 30, seed=3, **language), "chars")
    assert statistics.median(differences(own, other, lines_of(0, 100, seed=1, **language))) < 0.5


def test_on_known_words_the_difference_is_the_published_one():
    own, other = counted(WANTED, "whitespace"), counted(WANTED[:50] + UNWANTED, "whitespace")
    expected = [(other.log_prob(line) - own.log_prob(line)) / 13 for line in WANTED[:50]]
    assert differences(own, other, WANTED[:50]) == pytest.approx(expected)


def test_an_unknown_word_counts_for_at_most_three_nats():
    own, other = counted(WANTED, "whitespace", 1), counted([*WANTED, "nananana"], "whitespace", 1)
    without, with_word = differences(own, other, [WANTED[0], f"{WANTED[0]} nananana"])
    assert with_word * 14 - without * 13 == pytest.approx(3)


def test_plain_is_the_published_difference_on_any_text():
    own, other = counted(WANTED, "whitespace"), counted(UNWANTED, "whitespace")
    [found] = select(own, other, ["xqzv jkwq"], keep=1, plain=True)
    assert found.difference == pytest.approx((other.log_prob("xqzv jkwq") - own.log_prob("xqzv jkwq")) / 3)


@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_a_repeated_word_is_of_no_domain(tokenizer):
    own, other = counted(lines_of(0, 150), tokenizer), counted(mixed_lines(600, seed=20), tokenizer)
    repeated = [" ".join(line.split()[:1] * 12) for line in WANTED]
    assert set(differences(own, other, repeated)) == {math.inf}
    assert math.inf not in differences(own, other, WANTED)


def test_repeats_are_kept_where_the_domain_has_them():
    choruses = [" ".join([line] * 4) for line in lines_of(0, 400)]
    own, other = counted(choruses[:350], "whitespace"), counted(mixed_lines(600, seed=20), "whitespace")
    assert math.inf not in differences(own, other, choruses[350:])


def test_gibberish_in_an_alphabet_of_two_bytes_is_noise():
    cyrillic = str.maketrans(string.ascii_lowercase, "абвгдежзиклмнопрстуфхцчшщэ")
    generator = random.Random(0)
    junk = [
        " ".join("".join(generator.choices(string.ascii_lowercase, k=6)) for _ in range(8)) for _ in WANTED
    ]
    own, other, junk, wanted = (
        [line.translate(cyrillic) for line in lines]
        for lines in (lines_of(0, 150), mixed_lines(600, seed=20), junk, WANTED)
    )
    own, other = counted(own, "chars"), counted(other, "chars")
    assert set(differences(own, other, junk)) == {math.inf}
    assert math.inf not in differences(own, other, wanted)
