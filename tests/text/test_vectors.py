import gzip
import io

import numpy as np
import pytest
from hypothesis import given, strategies

from nncore import InputError
from nncore.text.vectors import FASTTEXT_MAGIC, Vectors, read_vectors, write_vectors
from tests.text.strategies import quick

VECTORS = Vectors(["the", "café", "12"], np.array([[0.5, -1], [0.25, 2], [1, 0]], np.float32))
GLOVE = "the 0.5 -1\ncafé 0.25 2e0\n12 1 0\n"


def written(vectors, binary):
    file = io.BytesIO()
    write_vectors(vectors, file, binary)
    return file.getvalue()


BINARY = written(VECTORS, binary=True)
FORMS = {
    "GloVe": GLOVE.encode(),
    "word2vec text": f"3 2\n{GLOVE}".encode(),
    "fastText": f"3 2\n{GLOVE}".replace("\n", " \n").encode(),
    "Windows": f"\ufeff3 2\n{GLOVE}\n".replace("\n", "\r\n").encode(),
    "spreadsheet": GLOVE.replace(" ", "\t").replace(".", ",").encode(),
    "decomposed": GLOVE.replace("é", "e\u0301").encode(),
    "word2vec binary": BINARY,
    "binary with no line feeds": BINARY[:4] + BINARY[4:].replace(b"\n", b""),
    "compressed binary": gzip.compress(BINARY),
}
FAULTS = {
    b"": "holds no word vectors",
    b"the cat sat\n": "line 1 is not a word and its numbers",
    b"the\ncat\n": "line 1: a word must be followed by",
    b"a 0.1 0.2\nb 0.1\n": "line 2 has 1 numbers after its word, not 2",
    b"a 0.1 0.2\nb 0.1 0.2 0.3\n": "line 2 has 3 numbers",
    b"a 0.1 0.2\nb nan 1e99\n": "line 2 holds NaN",
    b"a 0.1 0.2\ncaf\xe9 0.1 0.2\n": "line 2 is not UTF-8; convert the file",
    b"1 2\na 0.1 0.2\nb 0.1 0.2\n": "holds 2 vectors, but its header promises 1",
    b"3 2\na 0.1 0.2\n": "header promises 3",
    b"2 2\na 1 2 3\nb 4 5 6\n": "more numbers after each word than the 2",
    b"2 1\na 0,5 -1,5 2\nb 1e-3 0,25 3\n": "more numbers after each word than the 1",
    b"2 2\ncaf\xe9 0.1 0.2\nb 1 2\n": "line 2 is not UTF-8",
    b"1 999999999999\na \0\0": "1 to 65,536 numbers",
    BINARY[:-3]: "cut short or damaged at vector 3",
    BINARY + BINARY: "more than the 3 vectors",
    FASTTEXT_MAGIC + bytes(9): "use the .vec file",
}


@pytest.fixture(scope="module")
def read(tmp_path_factory):
    path = tmp_path_factory.mktemp("vectors") / "file"

    def read(content, **options):
        path.write_bytes(content)
        return read_vectors(path, **options)

    return read


@pytest.mark.parametrize("form", FORMS)
def test_every_form_gives_the_same_vectors(read, form):
    found = read(FORMS[form])
    assert found.words == VECTORS.words
    assert np.array_equal(found.matrix, VECTORS.matrix)


@pytest.mark.parametrize(("content", "cause"), FAULTS.items(), ids=FAULTS.values())
def test_a_faulty_file_is_refused(read, content, cause):
    with pytest.raises(InputError, match=cause):
        read(content)


def test_words_with_spaces_do_not_shift_the_numbers(read):
    found = read("a 1 2\n. . . 3 4\n\u00a0 5 6\n".encode())
    assert (found.words, found.matrix[:, 0].tolist()) == (["a", ". . .", "\u00a0"], [1, 3, 5])


@pytest.mark.parametrize("end", ["", "\n", " \r\n"])
@pytest.mark.parametrize("numbers", ["1", "1 0.5 2"])
@pytest.mark.parametrize("words", [["a", "éa"], ["café olé", "route 66"], ["東 京"]])
def test_text_is_not_taken_for_binary(read, words, numbers, end):
    lines = [f"{len(words)} {len(numbers.split())}", *(f"{word} {numbers}" for word in words)]
    assert read(("\n".join(lines) + end).encode()).words == words


@pytest.mark.parametrize("first", [b"abc?", b"123\n", b"1\n\x80?"])
def test_binary_that_begins_like_text_is_still_binary(read, first):
    found = read(b"2 1\na %s\nb \0\0\x80?\n" % first)
    assert found.matrix.tobytes() == first + b"\0\0\x80?"


@pytest.mark.parametrize("word", ["", " ", "\r"])
def test_a_blank_word_does_not_spoil_the_file(read, word):
    found = read(f"3 2\na 1 2\n{word} 3 4\nb 5 6\n".encode())
    assert (found.words, found.matrix[:, 0].tolist()) == (["a", "", "b"], [1, 3, 5])


def test_a_lower_case_word_wins_over_its_capitalised_forms(read):
    found = read(b"The 1\nthe 2\nthe 3\nParis 4\nPARIS 5\nother 6\n", wanted={"the", "paris"}, lowercase=True)
    assert (found.words, found.matrix.tolist()) == (["the", "paris"], [[2], [4]])


@quick
@given(strategies.integers(0, 2**32), strategies.integers(1, 9), strategies.booleans())
def test_writing_loses_no_digit(read, seed, width, binary):
    generator = np.random.default_rng(seed)
    matrix = generator.normal(size=(3, width)) * 10.0 ** generator.integers(-20, 20)
    vectors = Vectors(VECTORS.words, matrix.astype(np.float32))
    assert np.array_equal(read(written(vectors, binary)).matrix, vectors.matrix)


def test_every_size_of_float_passes_through_text_in_batches(read, monkeypatch):
    monkeypatch.setattr("nncore.text.vectors.BATCH_BYTES", 500)
    values = np.random.default_rng(0).integers(0, 2**32, 60_000, np.uint32).view(np.float32)
    values[:6] = 0, 1e-45, np.finfo(np.float32).max, 1000, -1e10, 0.1
    matrix = np.nan_to_num(values).reshape(-1, 6)
    vectors = Vectors([f"w{i}" for i in range(len(matrix))], matrix)
    text = written(vectors, binary=False)
    assert text.split(b"\n")[1].endswith(b" 1000 -10000000000 0.1")
    assert np.array_equal(np.loadtxt(io.BytesIO(text), np.float32, skiprows=1, usecols=range(1, 7)), matrix)
    for content in (text, written(vectors, binary=True)):
        found = read(content)
        assert found.words == vectors.words
        assert np.array_equal(found.matrix, matrix)


def test_what_is_not_finite_is_not_written():
    with pytest.raises(InputError, match="NaN"):
        written(Vectors(["a"], np.array([[np.nan]], np.float32)), binary=False)


def test_the_nearest_words_go_by_angle_and_not_by_length():
    vectors = Vectors([*"abcde"], np.array([[1, 0], [90, 90], [0.1, 0], [-1, 0], [0, 0]], np.float32))
    assert vectors.nearest("a", 9) == [("c", 1), ("b", pytest.approx(0.5**0.5)), ("e", 0), ("d", -1)]
    with pytest.raises(InputError, match="no vector for 'z'"):
        vectors.nearest("z")


@pytest.mark.slow
@pytest.mark.parametrize("binary", [False, True])
def test_files_pass_to_and_from_gensim(tmp_path, binary):
    from gensim.models import KeyedVectors

    (tmp_path / "ours").write_bytes(written(VECTORS, binary))
    theirs = KeyedVectors.load_word2vec_format(str(tmp_path / "ours"), binary=binary)
    theirs.save_word2vec_format(str(tmp_path / "theirs"), binary=binary)
    back = read_vectors(tmp_path / "theirs")
    assert theirs.index_to_key == back.words == VECTORS.words
    assert np.array_equal(theirs.vectors, VECTORS.matrix)
    assert np.array_equal(back.matrix, VECTORS.matrix)
    assert back.nearest("the") == [
        (word, pytest.approx(cosine)) for word, cosine in theirs.most_similar("the")
    ]


def test_the_header_of_glove_does_not_count_its_last_row(tmp_path):
    (tmp_path / "glove.txt").write_text(f"3 2\n{GLOVE}<unk> 0.5 0.5\n", "utf-8")
    assert read_vectors(tmp_path / "glove.txt").words == [*VECTORS.words, "<unk>"]
