"""The state of a training run, and the checkpoint file that holds it."""

import json
from collections.abc import Iterable, Mapping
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
from nncore.training.epochs import EarlyStopping
from nncore.training.progress import Epoch, History
from nncore.training.settings import TrainingSettings

KIND = "checkpoint"
REVISION = 3
"""Raise it in a release where the same command gives other settings or training arrays than before.

An older run then resumes with its stored settings. Of the arrays it has only a digest, so it must also
prepare them as its revision did.
"""
STORED_NUMBERS = "step", "loss_sum", "loss_sum_at_last_epoch", "first_loss", "best_loss", "epochs_since_best"
ADVICE = "to start afresh, delete that file"


@dataclass
class RunState(EarlyStopping):
    """What the loop knows beyond the weights and the optimiser. Random numbers follow from the step."""

    step: int = 0
    loss_sum: float = 0.0
    loss_sum_at_last_epoch: float = 0.0
    first_loss: float = 0.0
    history: list[Epoch] = field(default_factory=list)

    @property
    def step_at_last_epoch(self) -> int:
        return self.history[-1].step if self.history else 0


def run_identity(
    net: Module, settings: TrainingSettings, data: Iterable[NDArray[Any]], revision: int
) -> dict[str, Any]:
    """What a resumed run must share with its checkpoint: settings, and a digest of the data and net."""
    digest = xxhash.xxh3_128(repr({name: t.shape for name, t in net.named_weights().items()}).encode())
    for array in data:
        digest.update(repr(array.shape).encode())
        digest.update(np.ascontiguousarray(array).reshape(-1).data)
    values = json.loads(json.dumps(asdict(settings)))
    return {"settings": values, "data": digest.hexdigest(), "revision": revision}


def save_checkpoint(
    path: Path, run: dict[str, Any], state: RunState, net: Module, optimiser: Optimiser
) -> None:
    """Write a checkpoint. `run` is the `run_identity`."""
    numbers = {name: getattr(state, name) for name in STORED_NUMBERS}
    header = {**run, "state": numbers, "history": History(tuple(state.history)).to_records()}
    arrays = section("weights", net.weights()) | section("best", state.best_weights)
    model_file.write(Contents(KIND, header, arrays | section("optimiser", optimiser.snapshot())), path)


def load_checkpoint(path: Path, run: dict[str, Any], net: Module, optimiser: Optimiser) -> RunState:
    """Bring the net and the optimiser to where the checkpoint of the same run left them."""
    contents = _read(path)
    header = contents.header
    require_same_settings(path, header["settings"], run["settings"])
    if header["data"] != run["data"]:
        older = ", or an earlier version read it otherwise (see the changelog)" * (run["revision"] < REVISION)
        raise SettingError(f"cannot resume: {path} was trained on other data{older}; {ADVICE}")
    net.load_weights(contents.section("weights"))
    optimiser.restore(contents.section("optimiser"))
    history, best = list(History.from_records(header["history"]).epochs), contents.section("best")
    return RunState(run["settings"]["patience"], **header["state"], best_weights=best, history=history)


def require_same_settings(path: Path, stored: Mapping[str, Any], settings: Mapping[str, Any]) -> None:
    for name, value in stored.items():
        if (now := settings.get(name)) != value:
            raise SettingError(f"cannot resume: {path} has {name}={value}, and this run has {now}; {ADVICE}")


def stored_run(path: Path) -> dict[str, Any]:
    """The settings and the revision of a checkpoint's run."""
    header = _read(path).header
    return {"settings": header["settings"], "revision": header.get("revision", 1)}


def _read(path: Path) -> Contents:
    contents = model_file.read(path)
    if contents.kind != KIND:
        raise ModelFileError(f"{path} holds a {contents.kind}, not a checkpoint")
    return contents
