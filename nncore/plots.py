"""Draws learning curves, perplexities and confusion matrices. Only drawing loads the `plot` extra."""

import warnings
from collections import Counter
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np

from nncore.errors import SettingError
from nncore.io.atomic import PathLike, replacing_path, reserved
from nncore.io.kinds import FileKind
from nncore.training import History

if TYPE_CHECKING:
    from nncore.labels.metrics import Evaluation
    from nncore.lm.filtering.histogram import PerplexityHistogram

FORMATS = ("png", "svg", "pdf")
MAX_LABELS, MAX_LABEL_LENGTH = 30, 32
SHARE_TICKS = (0, 0.01, 0.05, 0.1, 0.25, 0.5, 1)


@contextmanager
def reserved_plot(path: PathLike | None, others: Sequence[PathLike | None] = ()) -> Iterator[None]:
    """Keep any `path` for a plot. Raise at once if drawing would fail, or overwrite one of the `others`."""
    if path is None:
        yield
        return
    _format_of(path)
    if any(other is not None and Path(other).resolve() == Path(path).resolve() for other in others):
        raise SettingError(f"{path} is also an input or the model; choose another path for the plot")
    with reserved(path, FileKind.PLOT, others):
        _new_axes(1, 1)
        yield


def learning_curve(history: History, path: PathLike | None = None) -> Any:
    """A matplotlib figure of the losses after each epoch. With `path`, it is also saved there."""
    axes = _new_axes(6.4, 4.2)
    epochs = [epoch.epoch for epoch in history.epochs]
    axes.plot(
        epochs, [epoch.training_loss for epoch in history.epochs], ".-", label="training, mean of the epoch"
    )
    if history.best.validation_loss is not None:
        axes.plot(epochs, [epoch.validation_loss for epoch in history.epochs], ".-", label="validation")
        axes.axvline(history.best.epoch, color="grey", linestyle=":", label="best epoch")
    axes.set(xlabel="epoch", ylabel="loss", title="Learning curve")
    axes.set_xlim(left=0)
    axes.locator_params("x", integer=True)
    axes.grid(alpha=0.3)
    axes.legend()
    return _saved(axes.figure, path)


def perplexities(histogram: "PerplexityHistogram", path: PathLike | None = None) -> Any:
    """A matplotlib figure of the records' perplexities, coloured by the filter's verdict, with its bound."""
    axes, edges, rule = _new_axes(7.2, 4.2), histogram.edges, histogram.rule
    below = np.zeros(len(edges) - 1)
    for verdict, counts in histogram.by_verdict().items():
        label = f"{verdict if rule else 'records'}: {counts.sum():,}"
        axes.stairs(below + counts, edges, baseline=below, fill=True, label=label)
        below = below + counts
    shown = [*edges[:-1][below > 0], *edges[1:][below > 0]]
    if rule is not None:
        label = f"bound at {rule.typical_tokens:,.0f} tokens: {rule.typical_bound:,.0f}"
        axes.axvline(rule.typical_bound, color="black", linestyle=":", label=label)
        shown.append(rule.typical_bound)
    xlabel = "perplexity, with spelling" + "; the last bar includes all higher ones" * bool(below[-1])
    axes.set(xscale="log", xlim=(min(shown) / 1.5, max(shown) * 1.5), xlabel=xlabel, ylabel="records")
    axes.set_title("Perplexity of each record")
    axes.legend()
    return _saved(axes.figure, path)


def confusion_matrix(evaluation: "Evaluation", path: PathLike | None = None) -> Any:
    """A matplotlib figure of true labels against top labels. Of many labels, it shows the most confused."""
    totals: Counter[str] = Counter()
    mistakes: Counter[str] = Counter()
    for true, predicted, examples in evaluation.matrix:
        totals[true] += examples
        for label in (true, predicted):
            mistakes[label] += examples * (true != predicted)
    labels = sorted(label for label, _ in mistakes.most_common(MAX_LABELS))
    counts = np.zeros((len(labels), len(labels)), int)
    for true, predicted, examples in evaluation.matrix:
        if true in labels and predicted in labels:
            counts[labels.index(true), labels.index(predicted)] = examples
    shares = counts / np.array([[max(1, totals[label])] for label in labels])

    side = 4.5 + 0.25 * len(labels)
    axes = _new_axes(side + 1, side)
    # On a square-root scale a small share of mistakes still looks different from 0.
    image = axes.imshow(np.sqrt(shares), cmap="Blues", vmin=0, vmax=1)
    bar = axes.figure.colorbar(image, shrink=0.7, label="share of the true label")
    bar.set_ticks(np.sqrt(SHARE_TICKS), labels=[f"{share:.0%}" for share in SHARE_TICKS])
    size = 10 if len(labels) <= 10 else 7
    for row, column in zip(*counts.nonzero(), strict=True):
        colour = "white" if shares[row, column] > 0.3 else "black"
        axes.text(column, row, counts[row, column], ha="center", va="center", color=colour, fontsize=size)
    # A label between dollar signs would otherwise be read as a formula.
    names = [_legible(label) for label in labels]
    axes.set_xticks(
        range(len(labels)), names, rotation=45, ha="right", rotation_mode="anchor", parse_math=False
    )
    axes.set_yticks(range(len(labels)), names, parse_math=False)
    part = f": the {len(labels)} most confused of {len(mistakes):,} labels" * (len(labels) < len(mistakes))
    axes.set(xlabel="predicted", ylabel="true", title=f"Confusion matrix{part}")
    return _saved(axes.figure, path)


def _legible(label: str) -> str:
    """Printable and short. Both ends are kept, because long labels often begin alike."""
    label, half = "".join(letter if letter.isprintable() else " " for letter in label), MAX_LABEL_LENGTH // 2
    return label if len(label) <= MAX_LABEL_LENGTH else f"{label[: half - 1]}…{label[-half:]}"


def _new_axes(width: float, height: float) -> Any:
    try:
        from matplotlib.figure import Figure
    except ImportError as error:
        raise SettingError("drawing needs matplotlib; install nncore with its `plot` extra") from error
    return Figure((width, height), dpi=120, layout="constrained").add_subplot()


def _format_of(path: PathLike) -> str:
    if (ending := Path(path).suffix.lower().removeprefix(".")) not in FORMATS:
        raise SettingError(f"cannot draw to {path}: its name must end in .{', .'.join(FORMATS)}")
    return ending


def _saved(figure: Any, path: PathLike | None) -> Any:
    if path is not None:
        with replacing_path(path, FileKind.PLOT) as temporary, warnings.catch_warnings():
            # Matplotlib warns for each character that its font lacks, and draws a box.
            warnings.filterwarnings("ignore", "Glyph|Matplotlib currently does not support", UserWarning)
            figure.savefig(temporary, format=_format_of(path))
    return figure
