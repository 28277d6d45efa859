"""The state of a training run, and the checkpoint file that holds it."""

import json
from collections.abc import Iterable
from dataclasses import asdict, dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
import xxhash
from numpy.typing import NDArray

from nncore.errors import ModelFileError, SettingError
from nncore.io import model_file
from nncore.io.model_file import Contents, section
from nncore.nn import Module
from nncore.optim import Optimiser
from nncore.training.progress import Epoch, History
from nncore.training.settings import TrainingSettings

KIND = "checkpoint"


@dataclass
class State:
    """What the loop knows beyond the weights and the optimiser. Random numbers follow from the step."""

    step: int = 0
    loss_sum: float = 0.0
    loss_sum_at_last_epoch: float = 0.0
    first_loss: float = 0.0
    best_loss: float | None = None
    epochs_since_best: int = 0
    epochs: list[Epoch] = field(default_factory=list)
    best_weights: dict[str, NDArray[Any]] = field(default_factory=dict)
    """The weights of the best epoch. It is empty while the net holds them itself, or no epoch is best."""

    @property
    def step_at_last_epoch(self) -> int:
        return self.epochs[-1].step if self.epochs else 0


def identity(net: Module, settings: TrainingSettings, data: Iterable[NDArray[Any]]) -> dict[str, Any]:
    """What must be the same for two runs to be one: the settings, and a digest of the data and the net."""
    digest = xxhash.xxh3_128(repr({name: t.shape for name, t in net.named_weights().items()}).encode())
    for array in data:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    return {"settings": json.loads(json.dumps(asdict(settings))), "data": digest.hexdigest()}


def save(path: Path, run: dict[str, Any], state: State, net: Module, optimiser: Optimiser) -> None:
    """Write a checkpoint of the run with this `identity`."""
    numbers = {name: value for name, value in vars(state).items() if name not in ("epochs", "best_weights")}
    header = {**run, "state": numbers, "history": History(tuple(state.epochs)).to_records()}
    arrays = section("weights", net.weights()) | section("best", state.best_weights)
    model_file.write(Contents(KIND, header, arrays | section("optimiser", optimiser.snapshot())), path)


def restore(path: Path, run: dict[str, Any], net: Module, optimiser: Optimiser) -> State:
    """Bring the net and the optimiser to where the checkpoint of the same run left them."""
    contents = _read(path)
    header, advice = contents.header, "to start afresh, delete that file"
    for name, value in header["settings"].items():
        if (now := run["settings"].get(name)) != value:
            raise SettingError(f"cannot resume: {path} has {name}={value}, and this run has {now}; {advice}")
    if header["data"] != run["data"]:
        raise SettingError(f"cannot resume: {path} was trained on other data; {advice}")
    net.load_weights(contents.section("weights"))
    optimiser.restore(contents.section("optimiser"))
    epochs = list(History.from_records(header["history"]).epochs)
    return State(**header["state"], epochs=epochs, best_weights=contents.section("best"))


def stored_precision(path: Path) -> Any:
    return _read(path).header["settings"]["precision"]


def _read(path: Path) -> Contents:
    contents = model_file.read(path)
    if contents.kind != KIND:
        raise ModelFileError(f"{path} holds a {contents.kind}, not a checkpoint")
    return contents
