from dataclasses import asdict, fields

import pytest

from nncore.cli import main
from nncore.lm.neural.model import NeuralModel
from nncore.lm.neural.presets import from_preset
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.tuning import PRESETS
from tests.lm.tiny import trained

SIZES = (1, 10_000, 10**6, 2 * 10**6, 10**9)


def test_help_gives_the_default_of_every_run_or_says_that_the_preset_decides(capsys):
    assert main(["lm", "train", "--help"]) == 0
    entries = capsys.readouterr().out.split("\n  --")[1:]
    shown = {
        entry.split()[0].replace("-", "_"): " ".join(entry.partition("\n\n")[0].split()) for entry in entries
    }
    runs = [
        asdict(from_preset(preset, {}, tokens, fine_tuning))
        for preset in PRESETS
        for tokens in SIZES
        for fine_tuning in (False, True)
    ]
    for declared in fields(LanguageModelSettings):
        value, *others = {run[declared.name] for run in runs}
        default = shown[declared.name].partition("Default: ")[2]
        if default != "the preset's.":
            assert (default, others) == ("" if value is None else f"{value}.", []), declared.name
    assert shown["momentum"].endswith("Default: 0.9.")


@pytest.mark.parametrize(
    ("tokens", "fine_tuning", "expected"),
    [
        (10_000, False, {"batch_size": 64, "epochs": 6, "weight_decay": 1, "input_dropout": 0.3}),
        (200_000, False, {"initial_embeddings": "random"}),
        (10**6, False, {"initial_embeddings": "counts"}),
        (10**6, False, {"batch_size": 512, "epochs": 2, "weight_decay": 0.12, "samples": 512}),
        (2 * 10**6, False, {"samples": 1024, "optimiser": "adamw", "min_count": 1}),
        (10**7, False, {"epochs": 1, "optimiser": "sparse-muon", "min_count": 2, "learning_rate": 0.004}),
        (10, True, {"epochs": 2, "learning_rate": 0.0003, "weight_decay": 0.01}),
        (10**6, True, {"learning_rate": 0.0025, "weight_decay": 0.12}),
    ],
)
def test_the_default_preset_follows_the_size_of_the_corpus(tokens, fine_tuning, expected):
    settings = from_preset("default", {}, tokens, fine_tuning)
    assert {name: getattr(settings, name) for name in expected} == expected


def test_more_text_never_gives_a_preset_smaller_batches_or_fewer_samples():
    for preset in PRESETS:
        runs = [from_preset(preset, {}, tokens) for tokens in SIZES]
        for name in "batch_size", "samples":
            values = [getattr(run, name) for run in runs]
            assert values == sorted(values)
    assert from_preset("best", {}, 10**6).batch_size == PRESETS["best"]["batch_size"]


@pytest.mark.parametrize(
    ("words", "changes", "history"),
    [(9, {}, 24), (60, {}, 64), (60, {"history": 7}, 7), (60, {"tokenizer": "chars"}, 24)],
)
def test_the_sums_reach_further_in_paragraphs(words, changes, history):
    model = NeuralModel.train(["a b c " * (words // 3)] * 2, max_steps=1, backend="numpy", **changes)
    assert model.settings.history == history


def test_no_preset_repeats_a_declared_default():
    declared = asdict(LanguageModelSettings())
    for recipe in PRESETS.values():
        assert [name for name, value in recipe.items() if value == declared[name]] == []


@pytest.mark.usefixtures("on_numpy")
def test_a_file_that_omits_settings_keeps_its_meaning():
    contents = trained("dense").contents()
    sizes = {name: contents.header["settings"][name] for name in ("context", "embedding_size", "hidden_size")}
    contents.header["settings"] = sizes
    model = NeuralModel.from_contents(contents)
    assert model.log_prob("the cat sees a fish") == trained("dense").log_prob("the cat sees a fish")
    expected = {
        "self_normalisation": 0,
        "max_vocabulary": None,
        "epochs": 10,
        "batch_size": 32,
        "history": 24,
    }
    assert {name: getattr(model.settings, name) for name in expected} == expected
