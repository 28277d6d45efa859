import pickle
import re
import tracemalloc
import unicodedata
from collections import deque
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace
from itertools import chain, repeat

import numpy as np
import pytest

import nncore
from nncore import Tagger
from nncore.errors import NncoreWarning
from nncore.io import model_file
from nncore.tag import inference
from nncore.tag.tokenising import WordSplitter
from nncore_jit.processors import default_threads
from tests.tag.sentences import NAMES, PARTS, QUICK, apart, sentences

WORDS, TAGS = apart(sentences(NAMES, 40, seed=1))
ODD = [[], [""], ["a\nb", "\ud83d", "x" * 500, "İ", "🙂", "\U0010ffff", "a b"], ["painteddogs"] * 15]


def test_context_decides(names, parts):
    sentence = ["Paris", "saw", "the", "saw", "in", "Paris", "."]
    assert names.tag([sentence]) == [["B-PER", "O", "O", "O", "O", "B-LOC", "O"]]
    assert parts.tag([sentence]) == [["PROPN", "VERB", "DET", "NOUN", "ADP", "PROPN", "PUNCT"]]
    assert names.tag(WORDS) == TAGS
    assert (names.scheme, names.labels, parts.scheme) == ("bio", ("LOC", "PER"), "plain")


def test_spelling_decides_for_unseen_words(parts):
    found = parts.evaluate([[("Bob", "PROPN"), ("talked", "VERB"), (".", "PUNCT")]])
    assert (found.unseen_words, found.unseen_accuracy, found.f1) == (2, 1, None)


@pytest.mark.parametrize("kind", ["names", "parts"])
def test_a_sentence_gets_the_same_tags_alone_in_a_block_and_across_chunks(kind, request, monkeypatch):
    tagger, everything = request.getfixturevalue(kind), list(chain(*WORDS))
    shuffled = np.random.default_rng(0).permutation(everything).tolist()
    texts = [*ODD, *WORDS[:5], shuffled[:7], shuffled[:8], shuffled[:127], shuffled * 3]
    together = tagger.tag(texts)
    assert list(map(len, together)) == list(map(len, texts))
    assert [tagger.tag([words])[0] for words in texts] == together
    monkeypatch.setattr(inference, "SIZES", (12,))
    assert tagger.tag(texts) == together


def test_an_untrained_net_still_gives_legal_tags():
    tagger = Tagger.train(sentences(NAMES), scheme="bioes", max_steps=1, width=8)
    for tags in tagger.tag(WORDS):
        assert re.fullmatch(r"(O |S-\w+ |B-(\w+) (I-\2 )*E-\2 )*", " ".join([*tags, ""]))


def test_spans_point_into_the_raw_text(names):
    text = unicodedata.normalize("NFD", "  Zoë van  Dam walked in New York.\nAda jumped. ")
    [spans, none] = names.spans([text, " "])
    assert [(span.label, span.start, span.end) for span in spans] == [
        ("PER", 2, 15),
        ("LOC", 26, 34),
        ("PER", 36, 39),
    ]
    assert all(span.text == text[span.start : span.end] and 0.5 < span.confidence <= 1 for span in spans)
    assert none == []


@pytest.mark.parametrize(
    ("counts", "text", "expected"),
    [
        ({"'s": 5, "n't": 9, "-": 9}, "Jo’s well-off, isn't she?!", "Jo ’s well - off , is n't she ?!"),
        ({"don't": 5}, "don't e-mail a.b@c.org (#tag, 3.5%)", "don't e-mail a.b@c.org ( #tag , 3.5 % )"),
        (
            {"l'": 5, "M.": 2},
            "L'eau de M. Roy. Voir http://a.fr/b.",
            "L' eau de M. Roy . | Voir http://a.fr/b .",
        ),
        ({"北京": 1}, "我爱北京。好 👍🏽", "我 爱 北京 。 | 好 👍🏽"),
        ({}, 'Say "Go." J. Ng did\rso', 'Say " Go . " | J . Ng did | so'),
        ({}, "「好。」见http://a.cn/b或a@b.cn吧", "「 好 。 」 | 见 http://a.cn/b 或 a@b.cn 吧"),
        ({"น้ำ": 1, "がき": 1}, "ที่น้ำ か\u3099き", "ที่ น้ำ か\u3099き"),
        ({}, "हिन्दी में। U.S. etc. too", "हिन्दी में । | U.S. etc . too"),
    ],
)
def test_raw_text_is_split_as_the_training_text_was(counts, text, expected):
    found = WordSplitter(counts).sentences(text)
    assert " | ".join(" ".join(text[a:b] for a, b in sentence) for sentence in found) == expected


def test_bare_strings_are_refused(names):
    for call, value in (
        (names.tag, "a b"),
        (names.tag, ["a", "b"]),
        (names.tag, ["a"] * 99),
        (names.spans, "a b"),
    ):
        with pytest.raises(TypeError, match=r"\[text\]"):
            call(value)


@pytest.mark.parametrize(
    ("column", "given", "width"), [(PARTS, {}, 64), (NAMES, {}, 96), (NAMES, {"width": 64}, 64)]
)
def test_the_default_width_follows_the_kind_of_tags(column, given, width):
    assert Tagger.train(sentences(column, 3), max_steps=1, **given).settings.width == width


def test_the_names_of_columns_are_not_taken_for_texts(names):
    with pytest.raises(TypeError, match="the column of texts"):
        names.spans({"text": ["Ada saw"]})


def test_span_tags_in_another_spelling_are_a_warning():
    with pytest.warns(NncoreWarning, match="'B_PER' mark no spans"):
        Tagger.train([[("Ada", "B_PER"), ("Byron", "I_PER"), ("saw", "O")]], max_steps=1, width=4)


def test_files_and_pickles_give_the_same_spans(names, tmp_path):
    names.save(tmp_path / "a.nnc")
    texts = [" ".join(words) for words in WORDS] + ["Unseen Words"]
    for copy in nncore.load(tmp_path / "a.nnc"), pickle.loads(pickle.dumps(names)):
        assert copy.spans(texts) == names.spans(texts)
        assert copy.describe() == names.describe()


@pytest.mark.parametrize(
    ("name", "change"),
    [
        ("seen", lambda a: a + 10**6),
        ("seen", lambda a: -a),
        ("features", lambda a: a[1:]),
        ("words", lambda a: a[:-50]),
    ],
)
def test_parts_that_do_not_fit_are_refused(name, change, names, tmp_path):
    contents = names.contents()
    arrays = contents.arrays | {name: change(contents.arrays[name])}
    model_file.write(replace(contents, arrays=arrays), tmp_path / "a.nnc")
    with pytest.raises(nncore.ModelFileError, match="valid model"):
        nncore.load(tmp_path / "a.nnc")


def weights(tagger):
    return b"".join(array.tobytes() for array in tagger.contents().arrays.values())


def test_a_resumed_run_equals_an_unbroken_one(tmp_path):
    def progress(now):
        job.stop_requested = now.finished is not None

    data, settings = (sentences(NAMES, 30), sentences(NAMES, 9, seed=1)), QUICK | {"epochs": 3}
    with nncore.training.job(tmp_path / "run", checkpoint_seconds=0) as job:
        Tagger.train(*data, progress=progress, **settings)
    assert job.interrupted
    with nncore.training.job(tmp_path / "run", resume=True):
        resumed = Tagger.train(*data, **settings)
    assert weights(resumed) == weights(Tagger.train(*data, **settings))


def test_validation_stops_early_and_keeps_the_best():
    tagger = Tagger.train(sentences(PARTS), holdout=0.25, **QUICK | {"epochs": 40, "patience": 2})
    assert len(tagger.history.epochs) < 40
    assert tagger.history.best.validation_loss == 0
    assert tagger.describe()["training_words"] < sum(map(len, sentences(PARTS)))


def test_calibration_lowers_the_confidence_where_validation_disagrees(parts):
    noisy = [
        [(word, "DET" if word in ("Ada", "in") else tag) for word, tag in s] for s in sentences(PARTS, 40, 1)
    ]
    calibrated = Tagger.train(sentences(PARTS), noisy, **QUICK)
    assert calibrated.spans(["Ada saw"])[0][0].confidence < parts.spans(["Ada saw"])[0][0].confidence - 0.05


def test_confidence_is_near_the_accuracy_without_validation():
    def noisy(count, seed):
        draw, clean = np.random.default_rng(seed), sentences(PARTS, count, seed)
        return [[(word, "X" if draw.random() < 0.15 else tag) for word, tag in s] for s in clean]

    overfitting = {"width": 32, "epochs": 60, "learning_rate": 0.02, "dropout": 0, "feature_dropout": 0}
    tagger, new = Tagger.train(noisy(60, seed=0), **overfitting), noisy(200, seed=1)
    spans = chain(*tagger.spans(map(" ".join, apart(new)[0])))
    confidence = np.mean([span.confidence for span in spans])
    assert confidence == pytest.approx(tagger.evaluate(new).accuracy, abs=0.05)


@pytest.mark.parametrize(
    ("data", "message"),
    [
        ([], "no tagged sentences"),
        ([[]], "no tagged sentences"),
        ([[("a", "_"), ("b", "_"), ("c", "_")]], "every tag in the data is '_'"),
        ([*sentences(NAMES, 5), [("a", "0")]], "row 6 has the tag '0', which is neither O nor"),
    ],
)
def test_useless_data_is_refused(data, message):
    with pytest.raises(nncore.InputError, match=message):
        Tagger.train(data)


def test_integer_tags_stay_integers():
    data = [(["a", "b", "c"], [10, 2, 0])]
    with pytest.warns(NncoreWarning, match="--tag-names"):
        tagger = pickle.loads(pickle.dumps(Tagger.train(data, **QUICK | {"epochs": 60})))
    assert tagger.tag([data[0][0]]) == [[10, 2, 0]]
    assert tagger.evaluate(data).accuracy == 1


def test_unknown_labels_are_a_warning(names):
    with pytest.warns(NncoreWarning, match="such as 'ORG', are not the model's"):
        assert names.evaluate([(["Ada", "saw"], ["B-ORG", "O"])]).f1 == 0


@pytest.mark.slow
def test_backends_train_and_tag_alike():
    data, settings = sentences(NAMES, 3), {"width": 3, "layers": 1, "max_steps": 2, "precision": "float32"}
    first, *others = (
        Tagger.train(data, backend=name, **settings) for name in ("numpy", "numba", "reference")
    )
    for other in others:
        assert other.tag(WORDS[:2]) == first.tag(WORDS[:2])
        for name, array in other.net.weights().items():
            np.testing.assert_allclose(array, first.net.weights()[name], atol=2e-3)


@pytest.mark.slow
def test_the_model_is_the_same_at_any_thread_count_and_threads_can_share_it():
    backend, taggers = nncore.get_backend("numba"), []
    try:
        for threads in 1, 3:
            backend.set_threads(threads)
            taggers.append(Tagger.train(sentences(NAMES, 400), backend=backend, epochs=10))
    finally:
        backend.set_threads(default_threads())
    assert weights(taggers[0]) == weights(taggers[1])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(lambda words: taggers[0].tag([words])[0], WORDS * 20)) == TAGS * 20


@pytest.mark.slow
def test_memory_is_constant_and_a_sentence_may_be_long(names):
    def peak(count):
        tracemalloc.start()
        try:
            deque(names.stream(repeat(WORDS[0], count)), 0)
            return tracemalloc.get_traced_memory()[1]
        finally:
            tracemalloc.stop()

    assert peak(30_000) < 1.5 * peak(3_000) + 2e6
    [tags] = names.tag([["in", "New", "York", "."] * 25_000])
    assert tags[4:-4] == names.tag([["in", "New", "York", "."] * 3])[0][4:8] * 24_998
