import json
import math
import random
import statistics
import string

import pytest

from nncore import CountModel, LanguageModel, MixedModel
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


@pytest.mark.parametrize(("tokenizer", "count", "recall"), [("whitespace", 25, 0.6), ("chars", 50, 0.3)])
def test_a_model_of_little_text_still_finds_its_domain(tokenizer, count, recall):
    own, other = counted(lines_of(0, count), tokenizer, 6), counted(mixed_lines(3000, seed=20), tokenizer, 6)
    assert kept_share(own, other, WANTED) > recall
    assert kept_share(own, other, UNWANTED) < 0.2


@pytest.mark.parametrize("other_tokenizer", ["whitespace", "chars"])
@pytest.mark.parametrize("tokenizer", ["whitespace", "chars"])
def test_blank_lines_are_of_no_domain(tokenizer, other_tokenizer):
    own, other = counted(lines_of(0, 25), tokenizer), counted(mixed_lines(300, seed=20), other_tokenizer)
    pool = ["", WANTED[0], "  ", UNWANTED[0]]
    assert all(record.line.strip() for record in select(own, other, pool))
    assert [record.line for record in select(own, other, pool, keep=2)] == pool[1::2]

    for line in (WANTED[0], "xqzv jkwq"):
        records = [json.dumps({"text": text}) for text in (line, "\n" * 20 + line)]
        plain, padded = select(own, other, records, format="jsonl", keep=2)
        tokens = len(own.tokenizer.split(line)) + 1
        assert padded.difference * (tokens + 20) == pytest.approx(plain.difference * tokens)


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


def test_only_a_model_that_has_seen_less_text_gets_an_allowance(tmp_path, on_numpy):
    few, many = lines_of(0, 10), mixed_lines(300, seed=20)
    other = train(many, max_steps=2)
    train(few, max_steps=2, holdout=0).save(tmp_path / "small.nnc")
    small = LanguageModel.load(tmp_path / "small.nnc")
    assert small.training_characters == sum(len(line) + 2 for line in few)
    further = LanguageModel.train(few, start_from=other, max_steps=2)
    known = next(word for word in small.vocabulary.words[2:] if word in other.vocabulary)

    def allowance(own):
        return (other.log_prob(known) - own.log_prob(known)) / 2 - differences(own, other, [known])[0]

    assert allowance(small) > 0.1
    assert allowance(further) == pytest.approx(0, abs=1e-4)
    assert allowance(MixedModel([small, other])) == pytest.approx(0, abs=1e-4)
    other.training_characters = 10**7
    at_most = allowance(small)
    other.training_characters = 10**12
    assert allowance(small) == at_most
    small.training_characters = None  # As in a file that does not tell.
    assert allowance(small) == pytest.approx(0, abs=1e-4)
