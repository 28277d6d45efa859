"""The presets: recipes for a neural language model, sized to the corpus."""

import math
from typing import Any, Literal, TypeAlias

from nncore.errors import SettingError
from nncore.lm.neural.settings import LanguageModelSettings

Preset: TypeAlias = Literal["fast", "default", "best", "lecture"]
Recipe: TypeAlias = dict[str, Any]

TUNED_TOKENS = 1_000_000
"""The recipes are written for a corpus of this size."""

_TIED: Recipe = {
    "max_vocabulary": 100_000,
    "activation": "relu",
    "tied": True,
    "embedding_size": 128,
    "hidden_size": 256,
    "samples": 512,
    "batch_size": 512,
    "warmup_steps": 100,
    "learning_rate": 0.005,
    "weight_decay": 0.12,
    "activation_penalty": 0.0005,
    "self_normalisation": 0.05,
}
_SUMS: Recipe = {**_TIED, "context": 3, "decays": (0.7, 0.95), "direct": True, "skip_layers": 1}
PRESETS: dict[Preset, Recipe] = {
    "fast": {**_TIED, "context": 5, "epochs": 3, "self_normalisation": 0.15},
    "default": {**_SUMS, "epochs": 2, "learning_rate": 0.006},
    "best": {
        **_SUMS,
        "context": 4,
        "history": 32,
        "embedding_size": 256,
        "hidden_size": 384,
        "skip_layers": 2,
        "samples": 1024,
        "batch_size": 1024,
        "epochs": 8,
        "learning_rate": 0.006,
        "weight_decay": 0.4,
        "input_dropout": 0.2,
        "activation_penalty": 0.001,
    },
    "lecture": {
        "batch_size": 512,
        "epochs": 3,
        "warmup_steps": 100,
        "learning_rate": 0.002,
        "beta2": 0.99,
        "weight_decay": 0.1,
        "dropout": 0.1,
    },
}


def from_preset(
    preset: Preset, changes: Recipe, tokens: int | None = None, further: bool = False
) -> LanguageModelSettings:
    """A preset with some settings changed, for a corpus of that many tokens. `lecture` is never resized.

    `further` is for a net that has been trained already.
    """
    if preset not in PRESETS:
        raise SettingError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    recipe = PRESETS[preset]
    if tokens is not None and preset != "lecture":
        recipe = recipe | _sized(recipe, tokens)
    if tokens is not None and further:
        recipe = recipe | _gentle(recipe, tokens)
    return LanguageModelSettings.from_mapping(recipe | _implied(recipe, changes) | changes)


def _sized(recipe: Recipe, tokens: int) -> Recipe:
    """What changes with the amount of text."""
    size = tokens / TUNED_TOKENS
    # A small corpus gets smaller batches and more epochs, so that there are still enough steps.
    batch_size = _within(32, 2 ** round(math.log2(recipe["batch_size"] * size**0.5)), 1024)
    more_epochs = min(size**-0.25, 4) if size < 1 else min(1, (size / 4) ** -0.5)
    epochs = max(1, round(recipe["epochs"] * more_epochs))
    # Weight decay should forget at the same rate for each pass over the text.
    steps_per_epoch, tuned_steps = tokens / batch_size, TUNED_TOKENS / recipe["batch_size"]
    weight_decay = _within(0.01, recipe["weight_decay"] * tuned_steps / steps_per_epoch, 1)
    sized = {"batch_size": batch_size, "epochs": epochs, "weight_decay": round(weight_decay, 3)}
    if size < 0.05:
        sized["input_dropout"] = 0.3
    if size > 1.5:
        sized["samples"] = 1024
    if size > 5:
        # With this much text the net cannot overfit, and updating every word's row would take most of a step.
        sized |= {"optimiser": "sparse-adamw", "min_count": 2, "learning_rate": recipe["learning_rate"] / 2}
        sized |= {"input_dropout": 0.0, "activation_penalty": recipe["activation_penalty"] / size}
    return sized


def _gentle(recipe: Recipe, tokens: int) -> Recipe:
    """The less new text there is, the less it may undo of what a net knows."""
    size = tokens / TUNED_TOKENS
    return {
        "epochs": min(recipe["epochs"], 2),
        "learning_rate": round(recipe["learning_rate"] * _within(0.05, size**0.25 / 2, 0.5), 6),
        "weight_decay": round(max(0.01, recipe["weight_decay"] * min(size, 1) ** 2), 3),
    }


def _implied(recipe: Recipe, changes: Recipe) -> Recipe:
    """What follows from the user's changes, unless they say otherwise."""
    implied: Recipe = {}
    if changes.get("document") and recipe.get("decays"):
        implied |= {"decays": (0.7, 0.93, 0.985), "history": 100}
    if "dropout" in changes:
        implied["input_dropout"] = None
    if changes.get("inputs") == "one-hot":
        implied |= {"tied": False, "decays": ()}
    chosen = recipe | implied | changes
    if not (chosen.get("tied") and chosen.get("decays")):
        implied["direct"] = False
    return implied


def _within(low: float, value: float, high: float) -> float:
    return min(max(low, value), high)
