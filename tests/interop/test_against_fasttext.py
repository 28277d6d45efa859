"""Comparisons with fastText's own module, on models that it trains and on the small files of other tests."""

import random

import numpy as np
import pytest

from nncore.interop import fasttext as ours
from tests.classify.examples import written
from tests.classify.fasttext.files import SAMPLES, TEXTS
from tests.interop.fasttext_agreement import disagreement

pytestmark = pytest.mark.slow

ALPHABETS = "etaoinsé", "оеаинтср", "αοιετσνη", "的一是不了人我在", "اليمونرت"


@pytest.fixture
def theirs():
    return pytest.importorskip("fasttext")


def labelled_lines(count, seed):
    """Of 260 labels, since fastText quantises no matrix of fewer than 256 rows."""
    draw = random.Random(seed)
    for line in range(count):
        label = line % 260 if line < 260 else int(260 * draw.random() ** 3)
        words = ("".join(draw.choices(ALPHABETS[label % 5], k=draw.randint(1, 4))) for _ in range(6))
        yield f"__label__{label} w{label} {' '.join(words)}"


def assert_agree(path, theirs, texts):
    reference, model = theirs.load_model(str(path)), ours.load_model(path)
    found = disagreement(model, reference, texts)
    assert found.lines == 0
    assert found.probability <= (0.01 if model.loss in ("ova", "ns") else 1e-4)
    assert (model.labels, model.words) == (reference.labels, reference.words)
    np.testing.assert_allclose(model["снег"], reference["снег"], atol=1e-5)
    if model.maxn and not model.is_quantized():
        for word in "снег", "cat", "two words", "</s>":
            (subwords, rows), expected = model.get_subwords(word), reference.get_subwords(word)
            assert (subwords, rows.tolist()) == (expected[0], expected[1].tolist())
        assert model.get_subword_id("<сн") == reference.get_subword_id("<сн")
        for call, words in ("get_nearest_neighbors", ["снег"]), ("get_analogies", ["снег", "cat", "a"]):
            found, expected = ([pair[0] for pair in getattr(of, call)(*words)] for of in (model, reference))
            assert found == pytest.approx(expected, abs=1e-4)
    return model, reference


@pytest.mark.parametrize("name", SAMPLES)
def test_fasttext_reads_the_small_files_as_we_do(name, theirs, tmp_path):
    assert_agree(SAMPLES[name].write(tmp_path / "model.bin"), theirs, TEXTS * 5)


@pytest.mark.parametrize("loss", ["softmax", "hs", "ova", "ns"])
def test_a_model_that_fasttext_trained_and_quantised(loss, theirs, tmp_path):
    train, test = (str(written(tmp_path / f"{i}.txt", labelled_lines(600, i))) for i in range(2))
    sizes = {"dim": 10, "bucket": 500, "minn": 1, "maxn": 3, "wordNgrams": 3}
    trained = theirs.train_supervised(train, loss=loss, lr=0.5, epoch=10, thread=12, verbose=0, **sizes)
    for name in "model.bin", "model.ftz":
        if name.endswith("ftz"):
            trained.quantize(cutoff=600, dsub=3, qnorm=True, qout=True)
        trained.save_model(str(tmp_path / name))
        model, reference = assert_agree(tmp_path / name, theirs, list(labelled_lines(200, 2)))
        if loss in ("softmax", "hs"):  # The sigmoid table's ties decide the others' figures.
            assert model.test(test, 2, 0.01) == pytest.approx(reference.test(test, 2, 0.01), abs=2e-3)
        assert model.get_line(TEXTS) == reference.get_line(TEXTS)
        assert list(map(ours.tokenize, TEXTS)) == list(map(theirs.tokenize, TEXTS))
