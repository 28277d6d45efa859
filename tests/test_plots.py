import sys

import pytest

from nncore import SettingError, TextClassifier, plots
from nncore.cli import main
from tests.classify.examples import lines, pairs, written

pytestmark = pytest.mark.usefixtures("on_numpy")


@pytest.mark.slow
def test_the_learning_curve_shows_the_history():
    history = TextClassifier.train(pairs(), pairs(9, seed=1), epochs=3).history
    training, validation, _ = plots.learning_curve(history).axes[0].lines
    assert list(training.get_ydata()) == [epoch.training_loss for epoch in history.epochs]
    assert list(validation.get_ydata()) == [epoch.validation_loss for epoch in history.epochs]


@pytest.mark.slow
@pytest.mark.filterwarnings("ignore:1 of the true labels")
def test_the_matrix_shows_the_most_confused_labels_as_plain_text(tmp_path, monkeypatch):
    monkeypatch.setattr(plots, "MAX_LABELS", 2)
    odd = r"$\nosuch$ <b>字"
    found = TextClassifier.train(pairs(), epochs=5).evaluate([*pairs(9), ("bread soup", odd)])
    axes = plots.confusion_matrix(found, tmp_path / "matrix.png").axes[0]
    assert [label.get_text() for label in axes.get_yticklabels()] == [odd, "food"]
    assert [(text.get_position(), text.get_text()) for text in axes.texts] == [((1, 0), "1"), ((1, 1), "3")]
    assert (tmp_path / "matrix.png").read_bytes().startswith(b"\x89PNG")


@pytest.mark.slow
def test_long_labels_that_begin_alike_stay_apart():
    data = [(text, f"products/kitchen/small-appliances/{label}") for text, label in pairs()]
    axes = plots.confusion_matrix(TextClassifier.train(data, epochs=1).evaluate(data)).axes[0]
    assert len({label.get_text() for label in axes.get_yticklabels()}) == len({label for _, label in data})


@pytest.mark.slow
def test_the_commands_draw(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    written(tmp_path / "data", lines(pairs()))
    assert main(["classify", "train", "data", "-o", "model", "--epochs", "2", "--plot", "curve.svg"]) == 0
    assert main(["classify", "eval", "model", "data", "--plot", "matrix.pdf"]) == 0
    assert "<svg" in (tmp_path / "curve.svg").read_text("utf-8")
    assert (tmp_path / "matrix.pdf").read_bytes().startswith(b"%PDF")


def test_without_matplotlib_the_error_names_the_extra(tmp_path, monkeypatch):
    monkeypatch.setitem(sys.modules, "matplotlib.figure", None)
    with pytest.raises(SettingError, match="`plot` extra"), plots.reserved_plot(tmp_path / "curve.png"):
        pass
