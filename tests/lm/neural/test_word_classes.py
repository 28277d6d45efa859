"""The two-level softmax. `test_distributions.py` also runs on the forms that have one."""

import pickle

import numpy as np
import pytest

import nncore
from nncore import IncrementalScorer, LanguageModel, ModelFileError, SettingError, get_backend, training
from nncore.io import model_file
from nncore.lm import tuning
from nncore.lm.generation import GenerationSettings, draw
from nncore.lm.neural import inference
from nncore.lm.neural.presets import from_preset, with_resolved_softmax
from nncore.lm.neural.word_classes import group_words, update_classes
from nncore.text.vocabulary import END, START
from tests.lm.tiny import CORPUS, FORMS, SENTENCES, train, trained

BACKENDS = ["numpy", pytest.param("numba", marks=pytest.mark.slow)]


def random_model(seed, backend):
    """A net of a random shape, with random weights on which many words are likely."""
    random = np.random.default_rng(seed)
    words, classes, width, units = random.integers([40, 2, 3, 3], [400, 40, 70, 70]).tolist()
    lines = [" ".join(f"w{word}" for word in line) for line in random.integers(words, size=(90, 9))]
    form = FORMS["classes" if seed % 3 else "classes over floats"]
    sizes = {"word_classes": classes, "embedding_size": width, "hidden_size": units}
    model = train(lines, **form, **sizes, cache=seed % 2 * 20, max_steps=1, holdout=0, backend=backend)
    for name, weight in model.net.named_weights().items():
        if not name.endswith(("words", "rarities")):
            weight.assign([0.03, 0.1, 0.1] if name == "cache.mixing" else random.normal(0, 0.2, weight.shape))
    return moved_to(backend, model), [
        " ".join((line.split() * 2)[:length]) for length, line in zip((0, 1, 5, 12), lines, strict=False)
    ]


def moved_to(backend, model):
    with nncore.use_backend(backend):
        return pickle.loads(pickle.dumps(model)).without_warm_up()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize("seed", range(6))
def test_probabilities_sum_to_one_and_the_top_k_is_that_of_the_whole_distribution(seed, backend):
    model, prefixes = random_model(seed, backend)
    words = len(model.vocabulary)
    for prefix in prefixes:
        numbers = model.vocabulary.numbers(prefix.split())
        texts = np.array([[*numbers, word, END] for word in range(words)])
        scored = np.exp(model.token_log_probs(texts.ravel()).reshape(texts.shape)[:, -2])
        whole = np.exp(model.next_log_probs(numbers))
        assert (scored.sum(), whole.sum()) == pytest.approx((1, 1), abs=1e-5)
        assert scored == pytest.approx(whole, rel=1e-4)
        for k in 1, 7, 39, words:
            top, expected = model.next_words(prefix, k), np.argsort(-whole, kind="stable")[:k]
            assert [word for word, _ in top] == [model.vocabulary.words[i] for i in expected]
            assert [probability for _, probability in top] == pytest.approx(whole[expected], rel=1e-5)


@pytest.mark.slow
@pytest.mark.parametrize("seed", [1, 2])
def test_a_score_depends_on_neither_the_batch_nor_the_threads_and_hardly_on_the_backend(seed, monkeypatch):
    model, _ = random_model(seed, "numba")
    sentences = np.random.default_rng(0).integers(2, len(model.vocabulary), (500, 12))
    sentences[:, -1] = END
    together = model.token_log_probs(sentences.ravel())
    assert np.array_equal(np.concatenate(list(map(model.token_log_probs, sentences))), together)
    for threads in 1, 3:
        monkeypatch.setattr("nncore_backends.numba.machine.pool.POOL.threads", threads)
        assert np.array_equal(moved_to("numba", model).token_log_probs(sentences.ravel()), together)
    assert moved_to("numpy", model).token_log_probs(sentences.ravel()) == pytest.approx(together, rel=1e-6)


def test_the_rounded_layers_follow_the_net():
    model = trained("classes")
    windows = np.random.default_rng(0).integers(len(model.vocabulary), size=(50, model.net.window))
    floats = model.net.hidden(windows)
    assert np.abs(inference.ClassNet(model.net).hidden(windows) - floats).max() < 0.03 * np.abs(floats).max()


@pytest.mark.parametrize("backend", BACKENDS)
@pytest.mark.parametrize(
    "choice",
    [
        {},
        {"temperature": 0.6},
        {"top_p": 0.9},
        {"temperature": 0.8, "top_p": 0.7},
        {"top_k": 3, "temperature": 2},
    ],
    ids=str,
)
def test_words_are_drawn_as_from_the_whole_distribution(choice, backend):
    (model, prefixes), settings, count = random_model(1, backend), GenerationSettings(**choice), 512
    prefix = model.vocabulary.numbers(prefixes[-1].split()).tolist()
    [weights] = model._sampling_weights([prefix], settings.temperature)
    expected = weights[[draw(weights, settings, share) for share in np.linspace(0, 1, count)]]
    drawn = weights[model._draw_next([prefix] * count, np.random.default_rng(0).spawn(count), settings)]
    assert len(set(expected)) > 2
    assert drawn.min() >= (expected.min() if {"top_k", "top_p"} & choice.keys() else 1e-30)
    # Kolmogorov and Smirnov's test, on the words in the order of their weights.
    assert max(abs(np.mean(drawn > weight) - np.mean(expected > weight)) for weight in expected) < 0.08


@pytest.mark.parametrize("backend", BACKENDS)
def test_a_decoder_that_tries_every_word_gets_the_distribution(backend):
    model = moved_to(backend, trained("classes"))
    scorer = IncrementalScorer(model)
    steps = [scorer.step(scorer.start(), word).log_prob for word in model.vocabulary]
    assert len(steps) > inference.SINGLE_WORDS
    assert steps == pytest.approx(model.next_log_probs(np.zeros(0, np.int64)), abs=1e-5)


@pytest.mark.parametrize(
    ("preset", "changes", "words", "softmax"),
    [
        *((preset, {}, 50_000, "classes") for preset in ("fast", "default")),
        *((preset, {}, 50_000, "full") for preset in ("best", "lecture")),
        ("default", {}, tuning.FEWEST_WORDS_FOR_CLASSES - 1, "full"),
        ("default", {"embedding_size": 2000}, 50_000, "full"),
        ("default", {"softmax": "full"}, 50_000, "full"),
        ("lecture", {"softmax": "classes"}, 9, "classes"),
    ],
)
def test_the_preset_and_the_vocabulary_choose_the_softmax(preset, changes, words, softmax):
    settings = with_resolved_softmax(from_preset(preset, changes), words)
    assert settings.softmax == softmax
    assert softmax == "full" or settings.word_classes < words


def test_classes_are_refused_over_too_wide_a_layer():
    with pytest.raises(SettingError, match="hidden_size to be at most 1,024"):
        train(softmax="classes", hidden_size=1025)


@pytest.mark.parametrize("form", ["classes", "cached classes"])
def test_the_validation_perplexity_is_that_of_the_saved_model(form):
    model = train(CORPUS, SENTENCES, **FORMS[form])
    assert model.describe()["validation_perplexity"] == pytest.approx(
        model.evaluate(SENTENCES).perplexity, 1e-5
    )


def test_the_classes_cost_little_perplexity():
    full, classes = (train(**FORMS["classes"] | {"softmax": kind}) for kind in ("full", "classes"))
    assert classes.evaluate(SENTENCES).perplexity < 1.25 * full.evaluate(SENTENCES).perplexity


def test_the_classes_train_with_the_net_in_the_last_steps_and_keep_their_words(monkeypatch):
    fitted = []

    def noting(net, *others):
        update_classes(net, *others)
        fitted.append(net.classes.weights())

    monkeypatch.setattr("nncore.lm.neural.fitting.update_classes", noting)
    model = train(**FORMS["cached classes"], holdout=0)
    [before], after = fitted, model.net.classes.weights()
    assert np.array_equal(before["of_words"], after["of_words"])
    assert np.abs(before["weight"] - after["weight"]).max() > 0.1


def test_words_of_like_vectors_share_a_class_and_no_class_is_empty():
    ops, groups = get_backend("numpy"), np.arange(60) % 3
    points, frequencies = np.eye(3, dtype=np.float32)[groups], 1 / np.arange(1, 61)
    for classes in 12, 30:
        class_of = group_words(ops, points, frequencies, classes)
        assert set(class_of) == set(range(classes))
        assert all(len(set(groups[class_of == c])) == 1 for c in range(classes))
        assert (class_of == class_of[0]).sum() == 1


def test_fine_tuning_keeps_the_classes_or_changes_the_softmax():
    earlier, options = trained("classes"), {"backend": "numpy", "max_steps": 2}
    kept = LanguageModel.train(SENTENCES[:4], start_from=earlier, **options)
    assert np.array_equal(kept.net.classes.of_words.numpy(), earlier.net.classes.of_words.numpy())
    full = LanguageModel.train(CORPUS, start_from=earlier, softmax="full", **options)
    again = LanguageModel.train(CORPUS, start_from=full, softmax="classes", **options)
    assert full.net.classes is None
    assert again.net.classes.is_partition()


def full_softmax_perplexity(model, lines):
    tokens = np.concatenate([[*model.vocabulary.numbers(line.split()), END] for line in lines])
    windows = model.backend.windows(tokens, np.arange(len(tokens)), model.net.window, END, START)
    return np.exp(-model.net.log_probs(windows, tokens).mean())


def test_classes_that_are_added_on_a_short_text_suit_the_words_that_it_lacks():
    lines = [" ".join(f"w{i % 99}" for i in row) for row in np.random.default_rng(0).zipf(1.5, (200, 9))]
    earlier, rare = train(lines, max_steps=1, learning_rate=1e-4), ["w20 w21 w22 w23"] * 50
    model = LanguageModel.train(rare, start_from=earlier, word_classes=4, backend="numpy", max_steps=1)
    assert model.settings.softmax == "classes"
    assert model.evaluate(lines).perplexity == pytest.approx(earlier.evaluate(lines).perplexity, rel=0.02)


def test_the_classes_follow_the_words_through_fine_tuning_on_a_short_text():
    text, options = ["barn the in mice"] * 50, {"backend": "numpy", "learning_rate": 0.03, "holdout": 0}
    model = LanguageModel.train(text, start_from=trained("classes"), epochs=3, **options)
    assert model.evaluate(text).perplexity < 1.45 * full_softmax_perplexity(model, text)


@pytest.mark.parametrize("is_fine_tuning", [False, True])
@pytest.mark.parametrize("class_steps", [0, 1 / 4, 1 / 2, 1])
def test_a_resumed_run_ends_as_an_unbroken_one(is_fine_tuning, class_steps, tmp_path, monkeypatch):
    """The checkpoint comes before, at or after the step from which the classes are in the loss."""
    monkeypatch.setattr("nncore.training.loop.REPORT_SECONDS", 0)
    start = {"start_from": trained("classes")} if is_fine_tuning else {}

    def run(progress=False):
        with training.job(tmp_path / "checkpoint", resume=True, checkpoint_seconds=0):
            options = (
                FORMS["classes"] | start | {"batch_size": 512, "max_steps": 8, "class_steps": class_steps}
            )
            return train(CORPUS, SENTENCES, **options, progress=progress)

    def crash(progress):
        if progress.step >= 4:
            raise KeyboardInterrupt

    unbroken = run()
    with pytest.raises(KeyboardInterrupt):
        run(crash)
    np.testing.assert_equal(run().net.weights(), unbroken.net.weights())


def test_fine_tuning_that_gains_nothing_leaves_every_score():
    earlier = trained("classes")
    tuned = LanguageModel.train(
        ["barn the in"] * 50, SENTENCES, start_from=earlier, backend="numpy", learning_rate=0.1
    )
    assert tuned.log_probs(SENTENCES) == earlier.log_probs(SENTENCES)


@pytest.mark.parametrize("value", [-1, 0.5, 99])
def test_a_file_whose_classes_do_not_hold_the_words_is_refused(value, tmp_path):
    contents = trained("classes").contents()
    contents.arrays["weights.classes.of_words"][3] = value
    model_file.write(contents, tmp_path / "model.nnc")
    with pytest.raises(ModelFileError, match="classes"):
        nncore.load(tmp_path / "model.nnc")
