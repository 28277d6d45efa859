"""The settings of the training loop."""

import math
from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Literal, TypeAlias

from nncore.autograd import Tensor
from nncore.nn import Dense, Module, Output
from nncore.optim import Adam, Decay, Group, Momentum, Muon, Optimiser, PlainSGD, UpdateRule, schedule
from nncore.settings import Settings, setting

OptimiserName: TypeAlias = Literal["adamw", "sparse-adamw", "muon", "sparse-muon", "sgd"]


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """How a net is fitted. A model's own settings extend these."""

    epochs: float = setting(10.0, "Passes over the training data.", above=0, at_most=1_000_000)
    max_steps: int | None = setting(None, "Stop after this many minibatches.", at_least=1)
    batch_size: int = setting(32, "Examples in each minibatch.", at_least=1, at_most=1_048_576)
    optimiser: OptimiserName = setting(
        "adamw",
        "muon is Muon for the hidden layers' matrices and AdamW for the rest. "
        "The sparse kinds skip the embedding rows that a step did not use.",
    )
    learning_rate: float = setting(1e-3, "The peak learning rate.", above=0)
    muon_rate: float = setting(1.0, "Muon's learning rate, as a multiple of AdamW's.", above=0, at_most=1000)
    schedule: Decay = setting("linear", "How the learning rate falls after the warm-up.")
    warmup_steps: int = setting(
        0, "Steps over which the rate climbs; a tenth of the run at most.", at_least=0
    )
    momentum: float = setting(0.9, "Of SGD and Muon, and AdamW's first beta.", at_least=0, below=1)
    beta2: float = setting(0.999, "AdamW's second beta.", at_least=0, below=1)
    weight_decay: float = setting(0.0, "Weight decay on matrices.", at_least=0)
    clip: float | None = setting(None, "Scale gradients down to this joint norm.", above=0)
    patience: int | None = setting(
        3, "Stop after this many epochs without a better validation loss.", at_least=1
    )
    precision: Literal["auto", "float32", "reduced"] = setting(
        "auto", "Of matrix products in training. auto is reduced (bfloat16) where the hardware has it."
    )
    seed: int = setting(0, "The seed of all random numbers.", at_least=0, below=2**32)

    def parameter_groups(self, net: Module) -> list[Group]:
        """Which rule trains which of the net's parameters. The net may have been made under `shapes_only`."""
        return OPTIMISERS[self.optimiser](net, self)

    def make_optimiser(self, net: Module, steps: int) -> Optimiser:
        """The optimiser for a run of this many steps."""
        rates = schedule(self.learning_rate, steps, self.schedule, min(self.warmup_steps, steps // 10))
        return Optimiser(self.parameter_groups(net), rates, self.clip)

    def plan(self, examples: int) -> tuple[int, int]:
        """The batch size and the number of steps, for a data set of this size."""
        batch_size = min(self.batch_size, examples)
        steps = math.ceil(self.epochs * examples / batch_size)
        return batch_size, min(steps, self.max_steps or steps)


def with_plain_table(groups: list[Group], table: Tensor, rate_factor: float) -> list[Group]:
    """Move a table of features to a group of its own, which plain SGD trains with no decay or clipping."""
    others = [replace(group, parameters=[w for w in group.parameters if w is not table]) for group in groups]
    return [*others, Group([table], PlainSGD(), rate_factor=rate_factor, clipped=False)]


def _one_group(net: Module, settings: TrainingSettings, rule: UpdateRule) -> list[Group]:
    return [Group(net.parameters(), rule, weight_decay=settings.weight_decay)]


def _with_muon(net: Module, settings: TrainingSettings, sparse: bool) -> list[Group]:
    layers = (part for part in net.modules() if isinstance(part, Dense) and not isinstance(part, Output))
    hidden, parameters = {layer.weight for layer in layers}, net.parameters()
    muon = Muon(settings.momentum, settings.precision)
    adam = Adam((settings.momentum, settings.beta2), sparse=sparse)
    decay = settings.weight_decay / settings.muon_rate  # Both groups then shrink alike in a step.
    return [
        Group(
            [w for w in parameters if w in hidden], muon, rate_factor=settings.muon_rate, weight_decay=decay
        ),
        Group([w for w in parameters if w not in hidden], adam, weight_decay=settings.weight_decay),
    ]


OPTIMISERS: dict[str, Callable[[Module, TrainingSettings], list[Group]]] = {
    "adamw": lambda net, s: _one_group(net, s, Adam((s.momentum, s.beta2))),
    "sparse-adamw": lambda net, s: _one_group(net, s, Adam((s.momentum, s.beta2), sparse=True)),
    "muon": lambda net, s: _with_muon(net, s, sparse=False),
    "sparse-muon": lambda net, s: _with_muon(net, s, sparse=True),
    "sgd": lambda net, s: _one_group(net, s, Momentum(s.momentum)),
}
"""For each value of the setting `optimiser`, the groups that it puts a net's parameters in."""
