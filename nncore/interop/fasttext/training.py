"""`train_supervised`: fastText's arguments, and nncore's training."""

from pathlib import Path
from typing import Any, NoReturn

from nncore.classify.text_classifier import TextClassifier
from nncore.errors import warn
from nncore.interop.fasttext.model import _FastText
from nncore.io.atomic import PathLike

POSITIONAL = (
    *("lr", "dim", "ws", "epoch", "minCount", "minCountLabel", "minn", "maxn", "neg", "wordNgrams", "loss"),
    *("bucket", "thread", "lrUpdateRate", "t", "label", "verbose", "pretrainedVectors", "seed"),
    *("autotuneValidationFile", "autotuneMetric", "autotunePredictions", "autotuneDuration"),
    "autotuneModelSize",
)
"""The arguments after the input, in fastText's order."""
SETTINGS = {
    "wordNgrams": "word_ngrams",
    "minn": "min_characters",
    "maxn": "max_characters",
    "minCount": "min_count",
    "label": "label_prefix",
    "pretrainedVectors": "vectors",
    "pretrained_vectors": "vectors",
    "autotuneValidationFile": "valid",
    "autotuneModelSize": "max_size",
}
"""The arguments that carry over under another name."""
IGNORED = {
    *("lr", "lrUpdateRate", "epoch", "dim", "bucket", "ws", "neg", "t", "minCountLabel", "thread"),
    "lr_update_rate",
    *("autotuneMetric", "autotunePredictions", "autotuneDuration"),
}
"""These tune fastText's own net and training, whose good values are not those of nncore's."""
LOSS_SETTINGS: dict[str, dict[str, str]] = {
    **{name: {} for name in ("softmax", "hs", "ns")},
    **{name: {"task": "multi-label"} for name in ("ova", "one-vs-all")},
}
"""What each of fastText's losses means here. Any other name is taken for one of nncore's."""


def train_supervised(input: PathLike, *values: Any, **arguments: Any) -> _FastText:
    """Train a classifier on a file of labelled lines. The loss `ova` makes the task multi-label.

    Beside fastText's arguments, it takes the keyword arguments of `TextClassifier.train`.
    """
    if len(values) > len(POSITIONAL):
        raise TypeError(f"train_supervised takes at most {len(POSITIONAL) + 1} arguments by position")
    arguments = dict(**dict(zip(POSITIONAL, values, strict=False)), **arguments)
    loss, verbose = arguments.pop("loss", "softmax"), arguments.pop("verbose", 2)
    ignored = sorted(IGNORED & arguments.keys()) + [f"loss={loss}"] * (loss in ("hs", "ns"))
    if verbose and ignored:
        warn(f"nncore chooses its own recipe, and ignores {', '.join(ignored)}")
    settings = {SETTINGS.get(name, name): value for name, value in arguments.items() if name not in IGNORED}
    for name in ("vectors", "valid"):
        settings[name] = Path(settings[name]) if settings.get(name) else None
    if not settings.get("max_size"):  # fastText's default is an empty string.
        settings.pop("max_size", None)
    if settings.get("min_characters") == 0:  # fastText's way to ask for no lower limit.
        settings["min_characters"] = 1
    settings |= LOSS_SETTINGS.get(loss, {"loss": loss})
    settings = {"format": "lines", "on_error": "skip", "progress": verbose > 1, **settings}
    return _FastText(TextClassifier.train(Path(input), **settings), trained_on=Path(input).absolute())


def train_unsupervised(*_: Any, **__: Any) -> NoReturn:
    raise NotImplementedError(
        "nncore does not support train_unsupervised; it has only fastText's classifiers"
    )
