"""What the commands of `nncore classify` share."""

from pathlib import Path
from typing import Annotated

import typer

from nncore.classify.classifier import Classifier
from nncore.cli.groups import Hardware

ModelArgument = Annotated[Path, typer.Argument(metavar="MODEL", help="A classifier's model file.")]


def load_classifier(path: Path, hardware: Hardware) -> Classifier:
    """A command does one job, so it does not wait for the kernels of others to compile."""
    return Classifier.load(path, hardware.chosen()).without_warm_up()
