import gzip
import math
import random

import numpy as np
import pytest

import nncore
from nncore import CountModel, ModelFileError, NncoreWarning, SettingError
from nncore.lm.count import arpa_reading, arpa_writing
from nncore.lm.count.arpa import KENLM_BINARY
from nncore.lm.count.suffixes import with_suffixes
from tests.lm.count.texts import arpa_entries, arpa_text, random_lines, sentence_log10_prob

LINES = [*random_lines(60), "naïve 猫 <unk> \\end\\ -1"]
SMALL = {
    "<unk>": (-2,),
    "<s>": (-99, -0.5),
    "</s>": (-0.75,),
    "a": (-0.5, -0.25),
    "b": (-1, 0.125),
    "<s> a": (-0.25, -0.375),
    "a b": (-0.625,),
    "b </s>": (-0.125,),
    "<s> a b": (-0.0625,),
}
SENTENCES = ["a b", "b a", "", "a c b", "a a b b"]


@pytest.fixture
def read(tmp_path):
    def read(text):
        (tmp_path / "lm").write_bytes(text if isinstance(text, bytes) else text.encode())
        return nncore.load(tmp_path / "lm")

    return read


def assert_scores_as(model, entries, lines=SENTENCES):
    model.spelling = None
    for bos in (True, False):
        expected = [sentence_log10_prob(entries, line, bos) * math.log(10) for line in lines]
        assert model.log_probs(lines, bos) == pytest.approx(expected, rel=1e-6)


@pytest.mark.parametrize(
    ("name", "lines", "order"),
    [("a.arpa", LINES, 4), ("a.arpa.gz", LINES, 1), ("a.arpa.bz2", ["\ud83d"], 6), ("a.arpa.xz", LINES, 2)],
)
def test_a_model_passes_through_arpa_bit_for_bit(tmp_path, monkeypatch, name, lines, order):
    monkeypatch.setattr(arpa_writing, "LINES_AT_ONCE", 37)
    monkeypatch.setattr(arpa_reading, "CHUNK_BYTES", 200)
    model = CountModel.estimate(lines, order=order)
    model.save(tmp_path / name)
    assert (tmp_path / name).read_bytes().startswith(b"\\data\\") == name.endswith(".arpa")
    copy = nncore.load(tmp_path / name)
    assert copy.vocabulary.words == model.vocabulary.words
    np.testing.assert_equal(copy.trie.arrays, model.trie.arrays)


def test_the_written_file_means_what_the_model_does(tmp_path):
    model = CountModel.estimate(LINES, order=3)
    model.save(tmp_path / "a.arpa")
    assert_scores_as(model, arpa_entries(tmp_path / "a.arpa"), [*LINES, *random_lines(20, seed=1)])


def test_numbers_of_every_size_are_read_and_written_exactly(read, tmp_path):
    values = -np.float32(10 ** np.random.default_rng(0).uniform(-9, 3, 500))
    values[:5] = 0, -1, -10, -999.99994, -1000
    entries = {f"w{i}": (value, -value) for i, value in enumerate(values)}
    model = read(arpa_text(SMALL | entries))
    assert model.trie.log10_probs[4:504].tolist() == values.tolist()
    model.save(tmp_path / "a.arpa")
    written = arpa_entries(tmp_path / "a.arpa")
    assert {word: tuple(np.float32(written[word])) for word in entries} == entries


@pytest.mark.parametrize(
    "restyle",
    [
        lambda text: f"Made by some tool.\n# On some day.\n\n{text}and a last word",
        lambda text: "\ufeff" + text.replace("\n", "\r\n"),
        lambda text: text.replace("\t", "  ").replace("=", "=   ").replace("ngram", "ngram "),
        lambda text: text.replace("\n\n", "\n").rstrip(),
        lambda text: text.replace("\n", " \n\n"),
        lambda text: text.replace("<unk>", "<UNK>"),
        lambda text: text.replace("-0.25", "-2.5E-01").replace("-0.5", "-.5").replace("\t0.125", "\t+125e-3"),
        lambda text: text.replace("-99", "-inf"),
        lambda text: text.replace("-99", "-Infinity"),
    ],
)
def test_the_habits_of_other_tools_are_understood(read, restyle):
    assert_scores_as(read(restyle(arpa_text(SMALL))), SMALL)


def test_ngrams_that_no_text_can_reach_are_left_out(read):
    unreachable = ["<s> <s>", "</s> <s>", "</s> a", "a <s>", "a </s> b", "x\xa0y", "a x\xa0y", "\f", "\f b"]
    model = read(arpa_text(SMALL | dict.fromkeys(unreachable, (-1,)) | {"b </s>": (-0.125, -3)}))
    assert model.trie.sizes == [4, 3, 1]
    assert_scores_as(model, SMALL)


@pytest.mark.parametrize("word", ["e\u0301", "\u09df"], ids=["two for one", "one for two"])
def test_words_are_composed_as_the_text_will_be(read, word):
    entries = {ngram.replace("b", word): values for ngram, values in SMALL.items()}
    assert_scores_as(read(arpa_text(entries)), entries, [line.replace("b", word) for line in SENTENCES])


def test_of_two_spellings_the_composed_one_wins(read):
    entries = SMALL | {"e\u0301": (-3,), "\xe9": (-4,)}
    assert read(arpa_text(entries)).log_prob("e\u0301", False, False) == pytest.approx(-4 * math.log(10))


def test_a_closed_vocabulary_gives_unknown_words_kenlms_penalty(read):
    closed = {ngram: values for ngram, values in SMALL.items() if ngram != "<unk>"}
    assert_scores_as(read(arpa_text(closed)), SMALL | {"<unk>": (-100,)})


def test_a_pruned_file_may_lack_contexts_and_suffixes(read, tmp_path):
    CountModel.estimate(LINES, order=5).save(tmp_path / "a.arpa")
    entries, chance = list(arpa_entries(tmp_path / "a.arpa").items()), random.Random(0)
    chance.shuffle(entries)
    pruned = {ngram: values for ngram, values in entries if " " not in ngram or chance.random() < 0.5}
    assert_scores_as(read(arpa_text(pruned)), pruned, LINES)


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.625\ta b", "x\ta b", "line 15: expected a log probability .* not 'x a b'"),
        ("-0.625\ta b", "0.625\ta b", "line 15: expected a log probability of at most 0"),
        ("-0.625\ta b", "nan\ta b", "line 15"),
        ("-0.625\ta b", "-1e\ta b", "line 15"),
        ("-0.625\ta b", "-0.625\ta", "line 15: .* 2 words"),
        ("-0.625\ta b", "-0.625\ta b a", "line 15"),
        ("-0.625\ta b", "-0.625\ta b\tinf", "line 15"),
        ("-0.625\ta b", "-0.625\ta c", "'c' is in a 2-gram, but is no 1-gram"),
        ("-0.625\ta b", "-0.625\t<s> a", "'<s> a' is listed twice"),
        ("-1\tb", "-1\ta", "lists 'a' twice"),
        ("-0.75\t</s>", "-0.75\tc", "must list </s> once"),
        ("ngram 2=3", "ngram 2=999999999999", "promises 999,999,999,999 2-grams and has 3"),
        ("\\data\\", "\niARPA\n\n\\data\\", "iARPA format; .*compile-lm"),
        ("ngram 1=5", "ngrams: 5", "line 2: expected a count"),
        ("\\2-grams:", "\\3-grams:", r"line 13: expected \\2-grams:"),
        ("\\end\\", "", "cut short"),
        ("\n", "\r", r"carriage return \(CR\) alone"),
    ],
)
def test_a_bad_file_is_refused_with_the_cause(read, old, new, message):
    with pytest.raises(ModelFileError, match=message):
        read(arpa_text(SMALL).replace(old, new))


def test_of_two_end_markers_the_first_is_used(read):
    text = (
        arpa_text(SMALL).replace("ngram 1=5", "ngram 1=6").replace("-0.75\t</s>", "-0.75\t</s>\n0\t</s>\t-1")
    )
    with pytest.warns(NncoreWarning, match="lists </s> 2 times"):
        assert_scores_as(read(text), SMALL)


def test_restored_suffixes_change_lengths_and_no_score(read):
    model = read(arpa_text(SMALL | {"<s> b": (-1,), "<s> b a": (-0.5, -2), "<s> b a a": (-0.125,)}))
    trie = with_suffixes(model.trie, model.vocabulary)
    assert np.subtract(trie.sizes, model.trie.sizes).tolist() == [0, 2, 1, 0]
    assert with_suffixes(trie, model.vocabulary) is trie
    a, b = model.vocabulary.numbers(["a", "b"]).tolist()
    assert [each.step([b, a], a)[1] for each in (model.trie, trie)] == [1, 3]
    tokens = np.random.default_rng(0).integers(len(model.vocabulary), size=500)
    assert trie.score(tokens, True) == pytest.approx(model.trie.score(tokens, True))


def test_every_truncation_is_refused(read):
    text = arpa_text(SMALL).rstrip()
    for length in range(len(text)):
        with pytest.raises(ModelFileError):
            read(text[:length])


def test_other_files_are_refused(read, tmp_path):
    with pytest.raises(ModelFileError, match=r"KenLM binary file.*use the ARPA file"):
        read(KENLM_BINARY + b" format version 5\n\0\0\0")
    with pytest.raises(ModelFileError, match=r"'caf\\xe9' is not UTF-8"):
        read(arpa_text(SMALL | {"café": (-1,)}).encode("latin-1"))
    with pytest.raises(ModelFileError, match="not an nncore model file"):
        read("just text\n")
    (tmp_path / "a.arpa.gz").write_bytes(gzip.compress(arpa_text(SMALL).encode())[:-3])
    with pytest.raises(ModelFileError, match="cannot read"):
        nncore.load(tmp_path / "a.arpa.gz")


def test_an_arpa_file_can_be_given_its_tokenizer(tmp_path):
    model = CountModel.estimate(LINES, tokenizer="chars", lowercase=True)
    with pytest.warns(NncoreWarning, match="does not record the tokenizer"):
        model.save(tmp_path / "a.arpa")
    copy = CountModel.from_arpa(tmp_path / "a.arpa", tokenizer="chars", lowercase=True)
    assert copy.log_prob("W1 w7") == model.log_prob("w1 w7")
    with pytest.raises(SettingError, match="only tokenizer and lowercase"):
        CountModel.from_arpa(tmp_path / "a.arpa", order=2)
    with pytest.raises(SettingError, match="needs a SentencePiece model"):
        CountModel.from_arpa(tmp_path / "a.arpa", tokenizer="sentencepiece")
