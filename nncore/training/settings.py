"""The settings of the training loop."""

import math
from dataclasses import dataclass
from typing import Literal

from nncore.optim import Decay
from nncore.settings import Settings, setting


@dataclass(frozen=True, kw_only=True)
class TrainingSettings(Settings):
    """How a net is fitted. A model's own settings extend these."""

    epochs: float = setting(10.0, "Passes over the training data.", above=0, at_most=1_000_000)
    max_steps: int | None = setting(None, "Stop after this many minibatches.", at_least=1)
    batch_size: int = setting(32, "Examples in each minibatch.", at_least=1, at_most=1_048_576)
    optimiser: Literal["adamw", "sparse-adamw", "sgd"] = setting(
        "adamw", "sparse-adamw skips the embedding rows that a step did not use."
    )
    learning_rate: float = setting(1e-3, "The peak learning rate.", above=0)
    schedule: Decay = setting("linear", "How the learning rate falls after the warm-up.")
    warmup_steps: int = setting(
        0, "Steps over which the rate climbs; a tenth of the run at most.", at_least=0
    )
    momentum: float = setting(0.9, "SGD's momentum, or AdamW's first beta.", at_least=0, below=1)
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

    def plain_rates(self) -> dict[str, float]:
        """The weights, by name, that plain SGD trains in place of the optimiser, with their peak rates."""
        return {}

    def plan(self, examples: int) -> tuple[int, int]:
        """The batch size and the number of steps, for a data set of this size."""
        batch_size = min(self.batch_size, examples)
        steps = math.ceil(self.epochs * examples / batch_size)
        return batch_size, min(steps, self.max_steps or steps)
