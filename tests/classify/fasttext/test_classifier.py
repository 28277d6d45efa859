import json
import pickle
import tracemalloc
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pytest

import nncore
from nncore.classify.fasttext import network, pooling
from nncore.cli import main
from nncore.io import model_file
from tests.classify.examples import written
from tests.classify.fasttext.files import SAMPLES, TEXTS, Sample

pytestmark = pytest.mark.usefixtures("on_numpy")


def assert_predicts_as_fasttext(model, sample):
    expected = np.array([sample.probabilities(text) for text in TEXTS])
    np.testing.assert_allclose(model.probabilities(TEXTS), expected, atol=2e-6, rtol=1e-5)
    for text, row in zip(TEXTS, expected, strict=True):  # One text takes another path.
        found = dict(model.predict([text], k=len(row))[0])
        np.testing.assert_allclose([found[name] for name in sample.names], row, atol=2e-6, rtol=1e-5)


@pytest.mark.parametrize("name", SAMPLES)
def test_probabilities_are_fasttext_s(name, tmp_path):
    model = nncore.load(SAMPLES[name].write(tmp_path / "model.bin"))
    assert (model.labels, model.label_prefix) == (SAMPLES[name].names, SAMPLES[name].prefix)
    assert_predicts_as_fasttext(model, SAMPLES[name])


@pytest.mark.slow
@pytest.mark.parametrize("backend", ["numba", "reference"])
@pytest.mark.parametrize("name", ["softmax", "pruned", "quantised output"])
def test_other_backends_agree(name, backend, tmp_path):
    assert_predicts_as_fasttext(nncore.load(SAMPLES[name].write(tmp_path / "m.ftz"), backend), SAMPLES[name])


@pytest.mark.slow
def test_a_table_too_large_for_the_caches_gives_the_same(tmp_path):
    sample = Sample(dim=170, buckets=100_000)
    model = nncore.load(sample.write(tmp_path / "model.bin"), "numba")
    np.testing.assert_allclose(model.vectors(TEXTS), list(map(sample.vector, TEXTS)), atol=1e-5)


def test_a_tree_scores_a_large_block_in_groups(tmp_path, monkeypatch):
    monkeypatch.setattr(network, "TREE_FLOATS", 1)
    model = nncore.load(SAMPLES["hs"].write(tmp_path / "model.bin"))
    np.testing.assert_allclose(model.probabilities(TEXTS * 15), [*model.probabilities(TEXTS)] * 15, rtol=1e-4)


def test_line_feeds_are_spaces_and_half_a_surrogate_pair_is_no_error(tmp_path):
    model = nncore.load(SAMPLES["softmax"].write(tmp_path / "model.bin"))
    assert model.predict(["the\ncat\n"]) == model.predict(["the cat"])
    first, second, third = model.probabilities(["the\ncat\n", "the cat", "the cat \ud83d"]).tolist()
    assert first == second != third


def test_what_the_word_cache_holds_changes_no_bit(tmp_path, monkeypatch):
    path = SAMPLES["softmax"].write(tmp_path / "model.bin")
    blocks = [[f"w{i * j % 90} the w{j}" for j in range(1 + 3 * i % 40)] for i in range(60)]
    expected = [nncore.load(path).vectors(block).tobytes() for block in blocks]
    monkeypatch.setattr(pooling, "MOST_CACHED_WORDS", 30)
    monkeypatch.setattr(pooling, "WORDS_AT_ONCE", 7)
    with ThreadPoolExecutor(4) as pool:
        assert [found.tobytes() for found in pool.map(nncore.load(path).vectors, blocks)] == expected


def test_an_interrupted_call_leaves_no_word_half_cached(tmp_path, monkeypatch):
    def interrupt(*_):
        raise KeyboardInterrupt

    model = nncore.load(SAMPLES["softmax"].write(tmp_path / "model.bin"))
    model.vectors(["the"])
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):  # noqa: PT012
        patch.setattr(model.backend, "scatter_add", interrupt)
        model.vectors(TEXTS)
    assert_predicts_as_fasttext(model, SAMPLES["softmax"])


@pytest.mark.parametrize("name", ["another prefix", "pruned"])
def test_a_model_pickles_and_saves_as_an_nncore_file(name, tmp_path):
    model = nncore.load(path := SAMPLES[name].write(tmp_path / "model.bin"))
    model.save(tmp_path / "model.nnc")
    assert model_file.read(tmp_path / "model.nnc").kind == "fasttext-classifier"
    for copy in pickle.loads(pickle.dumps(model)), nncore.load(tmp_path / "model.nnc"):
        assert copy.describe() == model.describe()
        assert_predicts_as_fasttext(copy, SAMPLES[name])
    with pytest.raises(nncore.ModelFileError, match="holds a fastText model, and would be replaced"):
        model.save(path)


def test_the_input_matrix_is_never_copied(tmp_path):
    sample = Sample(dim=20, buckets=50_000, maxn=0)
    path = sample.write(tmp_path / "model.bin")
    nncore.load(path).probabilities(TEXTS)
    tracemalloc.start()
    model = nncore.load(path)
    model.without_warm_up().probabilities(TEXTS)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    assert not model.file.input.flags.aligned  # NumPy likes to copy such arrays.
    assert peak < len(sample.data) / 10


def test_the_commands_take_such_a_file(tmp_path, capsys):
    def run(*arguments):
        assert main(list(map(str, arguments))) == 0
        return capsys.readouterr().out

    sample, texts = SAMPLES["another prefix"], ["the cat sat", "a #unknown", "снег"]
    best = [sample.names[sample.probabilities(text).argmax()] for text in texts]
    model, data = sample.write(tmp_path / "model.bin"), written(tmp_path / "texts.txt", texts)
    assert [line.split("\t")[0] for line in run("classify", "predict", model, data).splitlines()] == best
    kept = [text for text, label in zip(texts, best, strict=True) if label == best[0]]
    assert run("classify", "filter", model, data, "--keep", best[0]).splitlines() == kept
    assert run("classify", "explain", model, data).startswith(best[0])
    wrong = next(name for name in sample.names if name != best[2])
    labelled = written(tmp_path / "test.txt", [f"#{best[0]} {texts[0]}", f"#{wrong} {texts[2]}"])
    assert json.loads(run("classify", "eval", model, labelled, "--json"))["precision_at_1"] == 0.5
    assert json.loads(run("info", model, "--json"))["settings"]["wordNgrams"] == 2
