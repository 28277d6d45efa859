import shutil
from pathlib import Path

import numpy as np
import pytest

import nncore
from nncore import DivergenceError, InputError, SettingError, TextClassifier
from nncore.classify.presets import DataSummary
from nncore.classify.settings import ClassifierSettings
from tests.classify.examples import TOPICS, lines, pairs, rings, written

QUICK = {"epochs": 4, "batch_size": 16, "holdout": 0}
TWO = ("food", "sport")


def top(classifier, texts):
    return [row[0].label for row in classifier.predict(texts, k=1)]


@pytest.mark.parametrize("model", ["mlp", "logistic", "perceptron"])
@pytest.mark.parametrize(
    ("task", "shape"), [("binary", {"topics": TWO}), ("multi-class", {}), ("multi-label", {"several": 0.4})]
)
def test_each_model_learns_the_task_that_the_labels_show(model, task, shape):
    classifier = TextClassifier.train(pairs(90, **shape), model=model, epochs=8, batch_size=16)
    found = classifier.evaluate(pairs(40, seed=1, **shape))
    assert classifier.task == task
    assert found.precision_at_1 > 0.94
    assert found.micro_f1 > 0.85


@pytest.mark.filterwarnings("ignore:3 of 53 examples had several labels")
def test_stray_double_labels_do_not_flip_the_task_unless_asked():
    data = [*pairs(50, topics=TWO), *[("bread and goal", ["food", "sport", "typo"])] * 3]
    with pytest.warns(nncore.NncoreWarning, match="3 of 53 examples had several .* the model lacks 'typo'"):
        classifier = TextClassifier.train(data, epochs=1)
    assert (classifier.task, classifier.labels, classifier.origin.strays) == ("binary", TWO, 3)
    assert TextClassifier.train(data, task="multi-class", epochs=1).task == "multi-class"
    asked = TextClassifier.train([*data, ("nothing", [])], task="multi-label", epochs=1)
    assert (asked.task, asked.labels) == ("multi-label", (*TWO, "typo"))


def test_tiny_sets_in_any_script_train_with_the_defaults():
    data = [("我爱这部电影", 1), ("这部电影太差了", 0), ("<s> </s> <unk> прекрасно", 1), ("</s> плохой", 0)]
    assert top(TextClassifier.train(data), ["我爱它", "太差", "прекрасный", "плохо"]) == [1, 0, 1, 0]


def test_a_file_sorted_by_label_trains_as_well_as_a_shuffled_one():
    data, test = pairs(240, noise=0.1), pairs(90, seed=1)
    mixed, ordered = (
        TextClassifier.train(examples, epochs=2).evaluate(test).precision_at_1
        for examples in (data, sorted(data, key=lambda pair: pair[1]))
    )
    assert min(mixed, ordered) > 0.95


def test_early_stopping_with_string_labels_keeps_the_best_epoch():
    data, valid = pairs(60, noise=0.6), pairs(60, seed=1, noise=0.6)
    classifier = TextClassifier.train(
        data, [*valid, ("soup", "unseen")], epochs=40, batch_size=16, patience=2
    )
    assert len(classifier.history.epochs) == classifier.history.epochs.index(classifier.history.best) + 3 < 40
    assert classifier.origin.validated == 60


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_held_out_examples_calibrate_and_are_then_learnt():
    noisy = TextClassifier.train(pairs(600, noise=0.45), holdout=0.4, epochs=2)
    assert noisy.probabilities([text for text, _ in pairs(90, seed=1)]).max(1).mean() == pytest.approx(
        0.7, abs=0.08
    )

    random = np.random.default_rng(0)
    codes = [(f"w{number}", random.choice(["a", "b"])) for number in range(100)]
    recall = [
        TextClassifier.train(
            codes, holdout=0.5, final_share=share, max_characters=0, patience=None, epochs=1, batch_size=4
        )
        .evaluate(codes)
        .precision_at_1
        for share in (0, 1)
    ]
    assert recall[0] < 0.85 < 0.9 < recall[1]


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_class_weights_shift_decisions_even_after_calibration():
    texts = [text for text, _ in pairs(500)]
    data = [(text, "rare" if number % 5 == 0 else "usual") for number, text in enumerate(texts[:400])]

    def probability_of_rare(weights):
        classifier = TextClassifier.train(data, class_weights=weights, epochs=1, holdout=0.3)
        return classifier.probabilities(texts[400:])[:, 0].mean()

    assert (
        probability_of_rare(())
        < 0.35
        < probability_of_rare("balanced")
        < 0.65
        < probability_of_rare({"rare": 20})
    )


def test_a_label_s_name_is_an_example_of_it():
    data = [("one", "raw-meat"), ("two", "green_tea"), ("three", "rye")]
    assert top(TextClassifier.train(data), ["some tea", "meat", "rye"]) == ["green_tea", "raw-meat", "rye"]


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_numbers_are_scaled_despite_an_outlier_and_only_the_mlp_parts_rings():
    (x, y), (new_x, new_y) = rings(), rings(seed=1)
    x[0, 0] = 999_999_999
    mlp = TextClassifier.train(x, labels=y, hidden=[24, 24], epochs=120, dropout=0, holdout=0)
    logistic = TextClassifier.train(x, labels=y, model="logistic", epochs=120, holdout=0)
    assert logistic.evaluate(new_x, labels=new_y).precision_at_1 < 0.7
    assert mlp.evaluate(new_x, labels=new_y).precision_at_1 > 0.9
    assert mlp.predict([[None, 0.0005]], impute=True) == mlp.predict([[np.median(x[:, 0]), 0.0005]])
    assert np.isfinite(mlp.probabilities([[1e150, -1e150]])).all()


def test_text_and_numbers_work_together():
    rows = [{"text": word, "size": size, "label": f"{word} {size}"} for word in TWO for size in (1, 9)]
    classifier = TextClassifier.train(rows * 4, text_columns="text", number_columns="size")
    assert top(classifier, rows) == [row["label"] for row in rows]


def test_pretrained_vectors_carry_over_to_words_that_training_lacks(tmp_path):
    random = np.random.default_rng(0)
    rows = [
        " ".join([word, *map(str, np.eye(8)[number] + random.normal(0, 0.1, 8))])
        for number, topic in enumerate(TWO)
        for word in TOPICS[topic]
    ]
    data, unseen = ([(word, topic) for topic in TWO for word in TOPICS[topic][part::2]] for part in (0, 1))
    vectors = written(tmp_path / "words.vec", [*rows, "u.s. 1 1 1 1 1 1 1 1"])
    classifier = TextClassifier.train(data, vectors=vectors, max_characters=0)
    assert classifier.evaluate(unseen).precision_at_1 == 1


def test_training_goes_on_from_a_finished_model():
    first = TextClassifier.train(pairs(), **QUICK)
    before = first.probabilities(["bread"])
    second = TextClassifier.train(
        [("zeppelin", "travel"), ("quidditch", "sport")], start_from=first, epochs=10
    )
    assert top(second, ["zeppelin", "quidditch", "bread and cheese"]) == ["travel", "sport", "food"]
    np.testing.assert_array_equal(first.probabilities(["bread"]), before)
    with pytest.raises(InputError, match="'music', which the model to start from lacks"):
        TextClassifier.train([("drum", "music")], start_from=first)
    with pytest.raises(SettingError, match="word_ngrams cannot change"):
        TextClassifier.train(pairs(), start_from=first, word_ngrams=3)


def test_the_seed_decides_the_model_and_a_small_set_gives_a_small_file(tmp_path):
    for name, seed in (("a", 1), ("b", 1), ("c", 2)):
        TextClassifier.train(lines(pairs()), seed=seed, **QUICK).save(tmp_path / name)
    a, b, c = ((tmp_path / name).read_bytes() for name in "abc")
    assert a == b != c
    assert len(a) < 100_000


def test_divergence_suggests_a_lower_rate():
    with pytest.raises(DivergenceError, match="learning rate below"):
        TextClassifier.train(pairs(), learning_rate=1e12, **QUICK)


@pytest.mark.parametrize(
    ("data", "settings", "message"),
    [
        ([], {}, "has no examples"),
        ([("a", "x")], {}, "only the label 'x'"),
        (["__label__x", "__label__y"], {}, "labels, but no words"),
        (["a", "b"], {"task": "multi-label"}, "has no labels"),
        (pairs(6), {"task": "binary"}, "two labels, but the data has 3"),
        (pairs(6), {"epoch": 3}, "did you mean epochs"),
        (pairs(6), {"model": "logistic", "hidden": [8]}, "no hidden layers"),
        (pairs(6), {"class_weights": {"fod": 2}}, "'fod', but no example has that label"),
        (pairs(6), {"class_weights": "food"}, "LABEL=WEIGHT"),
        (pairs(6), {"valid": [("a", "other")]}, "no example with a label that"),
        (pairs(6), {"hidden": [65_536] * 3}, "the limit is"),
        ([("a", range(1001))], {}, "neither a string nor a number"),
        ([("a", list(range(1001)))], {}, "1,001 labels; the limit is 1,000"),
    ],
)
def test_what_cannot_be_trained_is_refused(data, settings, message):
    with pytest.raises(nncore.NncoreError, match=message):
        TextClassifier.train(data, **settings)


def test_too_many_labels_are_refused_without_reading_on(monkeypatch):
    monkeypatch.setattr("nncore.labels.label_sets.MAX_LABELS", 100)
    with pytest.raises(InputError, match="over 100 different labels"):
        TextClassifier.train(("text", number) for number in range(10**12))


def test_text_that_cannot_fit_in_memory_is_refused_without_reading_on(monkeypatch):
    monkeypatch.setattr("nncore.classify.features.corpus.memory_limit", lambda: 10**6)
    with pytest.raises(InputError, match="GB of memory"):
        TextClassifier.train(("some text", number % 2) for number in range(10**12))


def test_too_wide_a_table_is_refused_without_reading_on(monkeypatch):
    monkeypatch.setattr("nncore.classify.training_set.memory_limit", lambda: 10**6)
    with pytest.raises(InputError, match="GB of memory"):
        TextClassifier.train(([1.5] * 50, number % 2) for number in range(10**12))


def test_a_small_set_is_calibrated_on_folds_which_leave_the_net_as_it_is():
    data, texts = pairs(90, noise=0.6), [text for text, _ in pairs(90, seed=1)]
    folded, plain = (TextClassifier.train(data, holdout=share, epochs=8, batch_size=16) for share in (0.1, 0))
    assert (folded.origin.validated, plain.origin.validated) == (90, 0)
    assert top(folded, texts) == top(plain, texts)
    right = folded.evaluate(pairs(300, seed=1, noise=0.6)).precision_at_1
    errors = [abs(model.probabilities(texts).max(1).mean() - right) for model in (folded, plain)]
    assert errors[0] < 0.06 < errors[1]


@pytest.mark.slow
def test_thousands_of_labels_with_few_examples_each_are_learnt():
    random = np.random.default_rng(0)
    labels = np.tile(np.arange(2000), 6)
    words = np.c_[
        labels * 2 + random.integers(0, 2, len(labels)), -random.zipf(1.3, (len(labels), 9)) % 500 - 500
    ]
    texts = [" ".join(f"w{abs(word)}{'x' * (word < 0)}" for word in row) for row in words.tolist()]
    options = {"max_characters": 0, "word_ngrams": 1, "name_examples": 0, "holdout": 0, "backend": "numba"}
    classifier = TextClassifier.train(texts[2000:], labels=labels[2000:], **options)
    assert classifier.evaluate(texts[:2000], labels=labels[:2000]).precision_at_1 > 0.9


def test_a_few_long_documents_take_small_batches_and_few_passes():
    short, long = (
        ClassifierSettings.for_data({}, DataSummary(1000, 4, terms, True, 0), False) for terms in (30, 3000)
    )
    assert long.epochs < short.epochs / 3
    assert long.plan(1000)[1] >= 300


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_long_documents_lose_their_character_ngrams_unless_they_have_no_spaces():
    random = np.random.default_rng(0)
    for vocabulary, longest in ((900, 0), (10**6, 5)):
        texts = [" ".join(f"w{word}" for word in random.integers(0, vocabulary, 1500)) for _ in range(10)]
        classifier = TextClassifier.train(texts, labels=list("ab" * 5), max_steps=1)
        assert classifier.settings.max_characters == longest
        assert classifier.vectors(["w12x"]).any() == bool(longest)
        assert (len(classifier.features) < 10 * 1502 + 910) == (not longest)


@pytest.mark.filterwarnings("ignore:the model is no better than guessing")
def test_a_checkpoint_of_the_first_release_resumes(tmp_path):
    data, reports = (pairs(12), pairs(6, seed=1)), []
    settings = {"epochs": 8, "batch_size": 6, "hidden": (2,), "max_characters": 0}
    path = shutil.copy(Path(__file__).parent / "version-1.checkpoint", tmp_path)
    with nncore.training.job(path, resume=True):
        resumed = TextClassifier.train(*data, progress=reports.append, **settings)
    unbroken, texts = TextClassifier.train(*data, **settings, bits=16), [text for text, _ in data[1]]
    assert reports[0].step >= 6
    np.testing.assert_allclose(resumed.probabilities(texts), unbroken.probabilities(texts), rtol=1e-4)
