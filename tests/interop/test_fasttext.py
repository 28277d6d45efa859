import pickle
import subprocess
import sys
from functools import partial

import numpy as np
import pytest

from nncore import InputError, NncoreWarning, SettingError, TextClassifier, use_backend
from nncore.interop import fasttext
from tests.classify.examples import lines, pairs, written
from tests.classify.fasttext.files import SAMPLES, WORDS, Sample

pytestmark = pytest.mark.filterwarnings("ignore:no examples were held out")


@pytest.fixture(scope="module")
def model(tmp_path_factory):
    path = tmp_path_factory.mktemp("fasttext") / "model.nnc"
    TextClassifier.train(lines(pairs()), epochs=5, batch_size=16, backend="numpy").save(path)
    return fasttext.load_model(str(path), "numpy")


def test_results_have_fasttext_s_shapes(model):
    assert (
        sorted(model.labels)
        == sorted(model.get_labels())
        == ["__label__food", "__label__sport", "__label__travel"]
    )
    labels, probabilities = model.predict("bread soup\n")
    assert (labels, probabilities.shape) == (("__label__food",), (1,))
    assert model.predict("bread", k=-1)[1].sum() == pytest.approx(1)


@pytest.mark.parametrize("times", [1, 30])
def test_a_short_or_a_long_list_gives_lists(model, times):
    labels, probabilities = model.predict(["goal match", ""] * times, k=2, threshold=0.8)
    assert labels == [["__label__sport"], []] * times
    assert [(row.dtype, row.shape) for row in probabilities] == [
        (np.float32, (1,)),
        (np.float32, (0,)),
    ] * times
    labels, probabilities = model.predict(["goal match", "bread"] * times)
    assert labels == [["__label__sport"], ["__label__food"]] * times
    assert [row.shape for row in probabilities] == [(1,)] * 2 * times


def test_test_gives_count_precision_and_recall(model, tmp_path):
    assert model.test(str(written(tmp_path / "test.txt", lines(pairs(6, seed=1)))), k=2) == (6, 0.5, 1)


def test_the_tests_count_what_predict_gives_with_the_threshold(model, tmp_path):
    path = written(
        tmp_path / "test.txt", ["__label__food bread soup", "__label__sport", "__label__sport oven soup"]
    )
    assert model.test(path, k=-1, threshold=0.6) == (3, 0.5, 1 / 3)
    assert model.test(path, k=-1) == (3, 1 / 3, 1)
    figures = model.test_label(path, threshold=0.6)
    assert list(figures) == model.labels
    assert figures["__label__food"] == {"precision": 0.5, "recall": 1, "f1score": 2 / 3}


@pytest.mark.usefixtures("on_numpy")
def test_a_program_that_trains_saves_and_loads_runs(tmp_path):
    path = written(tmp_path / "train.txt", ["__label__a Tea, tea", "__label__b tea cake"])
    with pytest.warns(NncoreWarning, match="ignores epoch, lr"):
        model = fasttext.train_supervised(
            input=str(path), lr=1, epoch=25, wordNgrams=3, loss="ova", verbose=1
        )
    assert (model.classifier.task, model.classifier.settings.word_ngrams) == ("multi-label", 3)
    assert model.words == ["tea", ",", "cake"]
    assert not model.is_quantized()
    model.quantize(input=str(path), retrain=True)
    model.save_model(str(tmp_path / "model.bin"))
    loaded = fasttext.load_model(str(tmp_path / "model.bin"))
    assert loaded.is_quantized()
    assert loaded.predict("cake")[0] == ("__label__b",)
    assert loaded["cake"].shape == (loaded.get_dimension(),)
    assert loaded.get_sentence_vector("cake").tolist() == model.get_word_vector("Cake").tolist()
    assert loaded["cake"].tolist() != loaded["tea"].tolist()
    with pytest.raises(InputError, match="only hashes"):
        loaded.get_words()
    with pytest.raises(InputError, match="none of fastText's matrices"):
        loaded.get_input_matrix()


@pytest.mark.usefixtures("on_numpy")
def test_no_argument_is_dropped_in_silence(tmp_path):
    path = written(tmp_path / "train.txt", ["__label__a tea", "__label__b cake"])
    train = partial(fasttext.train_supervised, path, verbose=1, epochs=1)
    assert train(loss="cross-entropy").classifier.settings.loss == "cross-entropy"
    with pytest.raises(SettingError, match="'ovaa'"):
        train(loss="ovaa")
    with pytest.warns(NncoreWarning, match="ignores lr_update_rate, loss=hs"):
        model = train(loss="hs", label_prefix="__label__", pretrained_vectors="", lr_update_rate=100)
    assert ("tea" in model, "soup" in model) == (True, False)


@pytest.mark.usefixtures("on_numpy")
def test_training_takes_positions_any_prefix_and_unlabelled_lines(tmp_path):
    path = written(tmp_path / "train.txt", ["#b tea", "not yet sorted", "#a cake", "#b green tea"])
    with pytest.warns(NncoreWarning, match="line 2"):
        fasttext.train_supervised(path, 0.5, 10, label="#", verbose=0).save_model(tmp_path / "model.bin")
    model = fasttext.load_model(tmp_path / "model.bin")
    assert model.predict("cake")[0] == ("#a",)
    labels, counts = model.get_labels(include_freq=True)
    assert (model.labels, labels, counts.tolist()) == (["#b", "#a"], ["#b", "#a"], [2, 1])
    assert model.test(path) == (3, 1, 1)
    assert model.dim == model.f.getArgs().dim == len(model["tea"])
    with pytest.raises(TypeError, match="'lr'"):
        fasttext.train_supervised(path, 0.5, lr=0.5)


@pytest.mark.usefixtures("on_numpy")
def test_a_cutoff_or_a_model_size_makes_the_file_smaller(tmp_path):
    def size_of(model):
        model.save_model(tmp_path / "model.bin")
        return (tmp_path / "model.bin").stat().st_size

    train = partial(fasttext.train_supervised, written(tmp_path / "train.txt", lines(pairs())), verbose=0)
    whole = size_of(model := train(epochs=1, autotuneModelSize=""))
    assert size_of(train(epochs=1, autotuneModelSize=whole * 3 // 4)) <= whole * 3 // 4
    model.quantize(cutoff=20)
    assert len(model.classifier.features) == 20


@pytest.fixture
def open_sample(tmp_path):
    return lambda name: fasttext.load_model(SAMPLES[name].write(tmp_path / "model.bin"), "numpy")


def test_fasttext_s_own_file_gives_its_dictionary_and_vectors(open_sample):
    sample, model = SAMPLES["another prefix"], open_sample("another prefix")
    labels, counts = model.get_labels(include_freq=True)
    assert (model.labels, labels, counts.tolist()) == (sample.labels, sample.labels, sample.counts)
    assert (model.words, model.get_words(True)[1][:2].tolist()) == (WORDS, [9, 8])
    assert [model.get_word_id("cat"), model.get_word_id("dog"), model.get_label_id("#ru")] == [2, -1, 2]
    assert ("cat" in model, "#en" in model, model.is_quantized()) == (True, False, False)
    assert (model.dim, model.wordNgrams, model.loss) == (5, 2, "softmax")
    assert model.get_line(["#de a cat", ""]) == ([["a", "cat", "</s>"], ["</s>"]], [["#de"], []])
    np.testing.assert_array_equal(model.get_input_matrix(), sample.input)
    np.testing.assert_array_equal(model.get_output_matrix(), sample.output)
    np.testing.assert_allclose(model.get_sentence_vector("a cat"), sample.vector("a cat"), atol=1e-6)
    for word in "cat", "unseen", "</s>", "a cat", "", "__label__new":
        np.testing.assert_allclose(model[word], sample.input[sample.word_rows(word)].mean(0), atol=1e-6)


def test_subwords_come_with_their_rows(open_sample):
    model = open_sample("single characters")
    subwords, rows = model.get_subwords("雪")
    assert subwords == ["雪", "<雪", "<雪>", "雪", "雪>"]
    assert sorted(rows) == sorted(SAMPLES["single characters"].word_rows("雪"))
    assert list(map(model.get_subword_id, subwords[1:])) == rows[1:].tolist()
    assert model.get_subwords("</s>")[0] == ["</s>"]


def test_neighbours_and_analogies_are_by_cosine(open_sample):
    def unit(word):
        vector = sample.input[sample.word_rows(word)].mean(0)
        return vector / np.linalg.norm(vector)

    sample, model = SAMPLES["softmax"], open_sample("softmax")
    analogy = unit("cat") - unit("a") + unit("dog")
    for found, query, given in [
        (model.get_nearest_neighbors("cat", 3), unit("cat"), {"cat"}),
        (model.get_analogies("cat", "a", "dog", 3), analogy / np.linalg.norm(analogy), {"cat", "a"}),
    ]:
        expected = sorted((unit(word) @ query, word) for word in {*WORDS} - given)[:-4:-1]
        assert found == [(pytest.approx(cosine, abs=1e-5), word) for cosine, word in expected]


def test_calls_that_are_not_supported_say_so(model):
    for call in model.get_meter, model.set_matrices, fasttext.train_unsupervised:
        with pytest.raises(NotImplementedError, match=f"does not support {call.__name__}"):
            call("train.txt")
    with pytest.raises(InputError, match="none of fastText's matrices or subwords"):
        model.get_subwords("cat")


@pytest.mark.parametrize("odd", ["nan", "", "[a]", "e\u0301"])
def test_labels_are_taken_as_fasttext_spells_them(odd, tmp_path):
    model = fasttext.load_model(Sample(names=(odd, "en")).write(tmp_path / "model.bin"), "numpy")
    assert model.classifier.labels == (odd, "en")
    path = written(tmp_path / "test.txt", [f"__label__{odd} a cat", "__label__en a cat"])
    assert model.test(path, k=2) == (2, 0.5, 1)


def test_fasttext_s_own_file_is_saved_as_it_was_and_pickles(open_sample, tmp_path):
    model = open_sample("pruned")
    model.save_model(tmp_path / "model.bin")  # Over the file that is mapped.
    assert (tmp_path / "model.bin").read_bytes() == SAMPLES["pruned"].data
    with use_backend("numpy"):
        assert pickle.loads(pickle.dumps(model)).predict("a cat")[0] == model.predict("a cat")[0]


def test_a_tree_leaves_out_its_least_likely_labels_unless_the_threshold_is_negative(tmp_path):
    sample = Sample("hs", dim=60)
    model = fasttext.load_model(sample.write(tmp_path / "model.bin"), "numpy")
    likely = int((sample.probabilities("") >= 1e-5).sum())
    assert len(model.predict("", k=-1)[0]) == len(model.predict([""] * 50, k=-1)[0][0]) == likely < 6
    assert len(model.predict("", k=-1, threshold=-1)[0]) == 6


def test_test_passes_over_unknown_labels_and_lines_without_any(open_sample, tmp_path):
    model = open_sample("softmax")
    [best], _ = model.predict("a cat")
    path = written(tmp_path / "test.txt", [f"{best} __label__new a cat", "__label__new a cat", "a cat"])
    assert model.test(path) == (1, 1, 1)
    with pytest.raises(InputError, match="has a label of the model, such as __label__en"):
        model.test(written(path, ["a cat"]))


def test_libraries_that_import_fasttext_get_the_adapter():
    script = """
import sys
from nncore.interop import fasttext
sys.modules["fasttext"] = fasttext
from fasttext import train_supervised
from fasttext.FastText import _FastText
assert _FastText is fasttext._FastText is fasttext.FastText._FastText
"""
    subprocess.run([sys.executable, "-c", script], check=True)
