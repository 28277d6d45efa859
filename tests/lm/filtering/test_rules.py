import json
import pickle
from collections import Counter
from functools import cache

import numpy as np
import pytest

import nncore
from nncore import CountModel, InputError, MixedModel, NncoreWarning, SettingError
from tests.benchmarks.filtering import junk_like
from tests.formats.test_stored_files import FOLDERS
from tests.lm.filtering.prose import CLEAN, OTHERS, counted, records
from tests.lm.tiny import train

pytestmark = pytest.mark.usefixtures("on_numpy")

JUNK = junk_like(OTHERS[:100], ["Это совсем другой язык, и слова в нём другие.", "Wir zählen zwölf Vögel."])
MODELS = {
    "neural": lambda: train(
        CLEAN, context=1, embedding_size=16, hidden_size=32, batch_size=256, max_steps=200
    ),
    "count": counted,
    "min-count": lambda: counted(min_count=2),
    "mixed": lambda: MixedModel.fit([counted(), counted(min_count=2)], records(200, seed=2)),
}


@cache
def model_of(kind):
    return MODELS[kind]()


def kept_share(model, texts, **options):
    return list(model.verdicts(texts, **options)).count("kept") / len(texts)


@pytest.mark.parametrize("kind", MODELS)
def test_with_no_options_text_is_kept_and_junk_is_not(kind):
    model = model_of(kind)
    assert model.tokenizer.kind == "words"
    assert kept_share(model, OTHERS) >= 0.9
    assert {name: share for name, junk in JUNK.items() if (share := kept_share(model, junk)) > 0.05} == {}


@pytest.mark.parametrize(
    ("kind", "reason"),
    [
        ("empty", "empty"),
        ("word", "repetitive"),
        ("sentence", "repetitive"),
        ("numbers", "few letters"),
        ("letters", "high perplexity"),
        ("shuffled", "unlikely order"),
    ],
)
def test_each_kind_of_junk_has_its_reason(kind, reason):
    assert Counter(counted().verdicts(JUNK[kind])).most_common(1)[0][0] == reason


@pytest.mark.parametrize("fraction", [0.3, 0.7])
def test_keep_fraction_is_the_share_kept_of_like_text(fraction):
    assert kept_share(counted(), OTHERS, keep_fraction=fraction) == pytest.approx(fraction, abs=0.1)


def test_a_fraction_of_one_drops_only_what_is_plainly_not_text():
    assert kept_share(counted(), OTHERS + JUNK["shuffled"], keep_fraction=1) == 1
    assert kept_share(counted(), JUNK["word"], keep_fraction=1) == 0


@pytest.mark.parametrize("sentences", [1, 30])
def test_records_of_another_length_are_judged_fairly(sentences):
    texts = records(100, seed=3, sentences=sentences)
    assert kept_share(counted(), texts) >= 0.9
    assert kept_share(counted(), junk_like(texts, ["x"])["shuffled"]) <= 0.05


def test_a_model_of_numbers_keeps_numbers():
    def numerals(lines):
        return [" ".join(str(counted().vocabulary.number(word)) for word in line.split()) for line in lines]

    assert kept_share(CountModel.estimate(numerals(CLEAN), order=2), numerals(OTHERS)) >= 0.9


def test_a_bound_tests_nothing_else():
    texts = [*OTHERS[:20], *JUNK["sentence"][:20], ""]
    perplexities = np.array([score.perplexity for score in counted().scores(texts)])
    low, high = np.quantile(perplexities, [0.2, 0.8])
    expected = np.select(
        [perplexities > high, perplexities < low], ["high perplexity", "low perplexity"], "kept"
    )
    assert list(counted().verdicts(texts, min_perplexity=low, max_perplexity=high)) == expected.tolist()
    assert kept_share(counted(), texts, max_perplexity=np.inf) == 1


@pytest.mark.parametrize("kind", ["neural", "min-count"])
def test_the_percentiles_are_those_of_new_text(kind):
    found = np.percentile([score.perplexity for score in model_of(kind).scores(OTHERS)], [25, 50, 75])
    stated = model_of(kind).describe()["held_out"]["perplexity"]
    assert [stated["25%"], stated["50%"], stated["75%"]] == pytest.approx(found, rel=0.25)


def test_holding_out_leaves_a_count_model_as_it_was():
    np.testing.assert_equal(counted().trie.arrays, counted(holdout=0).trie.arrays)
    assert counted().vocabulary.words == counted(holdout=0).vocabulary.words


@pytest.mark.parametrize("kind", ["neural", "count", "mixed"])
def test_saving_and_pickling_keep_the_verdicts(kind, tmp_path):
    model = model_of(kind)
    model.save(tmp_path / "model.nnc")
    for copy in nncore.load(tmp_path / "model.nnc"), pickle.loads(pickle.dumps(model)):
        assert list(copy.verdicts(OTHERS, keep_fraction=0.5)) == list(
            model.verdicts(OTHERS, keep_fraction=0.5)
        )


def test_a_model_with_no_held_out_records_takes_valid():
    model, valid = counted(holdout=0), records(200, seed=2)
    with pytest.raises(SettingError, match="--valid"):
        model.verdicts(OTHERS)
    assert kept_share(model, OTHERS, valid=valid) >= 0.9
    assert kept_share(model, JUNK["shuffled"], valid=valid) <= 0.05
    with pytest.warns(NncoreWarning, match="only 5 held-out records"):
        model.verdicts(OTHERS, valid=valid[:5])
    with pytest.raises(InputError, match="no words"):
        model.verdicts(OTHERS, valid=["", "<unk>"])


def test_valid_that_was_trained_on_gets_a_warning():
    lines = [f"{line} id{i} no{i}" for i, line in enumerate(CLEAN)]
    with pytest.warns(NncoreWarning, match="knows every word"):
        CountModel.estimate(lines, order=2, holdout=0).verdicts(OTHERS, valid=lines[:300])


def test_a_bound_on_a_model_that_charges_no_spelling_gets_a_warning():
    with pytest.warns(NncoreWarning, match="gibberish may pass"):
        nncore.load(FOLDERS[0] / "count.nnc").verdicts(OTHERS, max_perplexity=100)


def test_a_vocabulary_that_covers_the_training_text_does_not_tighten_the_line():
    model = CountModel.estimate(CLEAN[:1000], order=3, like=CountModel.estimate(CLEAN[:1000], order=1))
    assert kept_share(model, OTHERS) >= 0.9


@pytest.mark.parametrize(
    "options",
    [
        {"keep_fraction": 0},
        {"keep_fraction": 95},
        {"keep_fraction": np.nan},
        {"keep_fraction": 0.5, "max_perplexity": 100},
        {"valid": OTHERS, "min_perplexity": 2},
    ],
)
def test_bad_options_are_refused(options):
    with pytest.raises(SettingError):
        counted().verdicts(OTHERS, **options)


def test_filter_writes_what_is_kept_and_counts_the_rest(tmp_path):
    rows = [{"id": i, "text": text} for i, text in enumerate([OTHERS[0], "", 7, JUNK["word"][0]])]
    counts = counted().filter(rows, tmp_path / "kept.jsonl", annotate=True, on_error=lambda _: None)
    assert (counts.kept, counts.skipped, counts.dropped) == (1, 1, {"empty": 1, "repetitive": 1})
    kept = json.loads((tmp_path / "kept.jsonl").read_text())
    assert (kept["id"], kept["log_prob"]) == (0, pytest.approx(counted().log_prob(OTHERS[0]), abs=1e-3))
