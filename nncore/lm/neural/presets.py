"""Turns a preset, the corpus's size and the user's changes into settings. `lm/tuning.py` has the numbers."""

import math
from dataclasses import replace
from typing import Literal, TypeAlias

from nncore.errors import SettingError
from nncore.lm import tuning
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.lm.tuning import PRESETS, TUNED_TOKENS, Recipe
from nncore_spec.composites.quantised import MAX_INPUTS

Preset: TypeAlias = Literal["fast", "default", "best", "lecture"]


def from_preset(
    preset: Preset,
    changes: Recipe,
    tokens: int | None = None,
    fine_tuning: bool = False,
    line_length: float = 0,
) -> LanguageModelSettings:
    """A preset with some settings changed, for a corpus of that many tokens. `lecture` is never resized.

    `fine_tuning` is for a net that has been trained already. `line_length` is the mean number of words.
    """
    if preset not in PRESETS:
        raise SettingError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    recipe = PRESETS[preset]
    if line_length > tuning.LONG_LINE_TOKENS and recipe.get("decays"):
        recipe = recipe | tuning.LONG_LINES
        recipe["weight_decay"] = max(recipe["weight_decay"], tuning.LONG_LINE_WEIGHT_DECAY)
    if tokens is not None and preset != "lecture":
        recipe = recipe | _sized(recipe, tokens)
    if tokens is not None and fine_tuning:
        recipe = recipe | _for_fine_tuning(recipe, tokens)
    return LanguageModelSettings.from_mapping(recipe | _implied(recipe, changes) | changes)


def with_resolved_softmax(settings: LanguageModelSettings, words: int) -> LanguageModelSettings:
    """The settings with `auto` decided, and no more classes than a vocabulary of this size can fill."""
    suits_classes = words >= tuning.FEWEST_WORDS_FOR_CLASSES and settings.output_size <= MAX_INPUTS
    if settings.softmax == "full" or (settings.softmax == "auto" and not suits_classes):
        return replace(settings, softmax="full")
    classes = min(settings.word_classes, math.ceil(words / tuning.WORDS_PER_CLASS))
    return replace(settings, softmax="classes", word_classes=classes)


def _sized(recipe: Recipe, tokens: int) -> Recipe:
    """The settings that change with the number of tokens."""
    size = tokens / TUNED_TOKENS
    # A small corpus gets smaller batches and more epochs, so that there are still enough steps.
    batch_size = 2 ** round(math.log2(recipe["batch_size"] * size**tuning.BATCH_SIZE_POWER))
    smallest, largest = tuning.BATCH_SIZE_RANGE
    batch_size = _clamped(batch_size, smallest, max(largest, recipe["batch_size"]))
    if tokens > tuning.HUGE_TOKENS:
        batch_size = tuning.HUGE_BATCH_SIZE
    if size < 1:
        epoch_factor = min(size**tuning.MORE_EPOCHS_POWER, tuning.MAX_EPOCH_FACTOR)
    else:
        epoch_factor = min(1, (tokens / tuning.FEWER_EPOCHS_TOKENS) ** tuning.FEWER_EPOCHS_POWER)
    # Weight decay should shrink the weights by the same factor in each epoch.
    steps_per_epoch, tuned_steps = tokens / batch_size, TUNED_TOKENS / recipe["batch_size"]
    weight_decay = _clamped(
        recipe["weight_decay"] * tuned_steps / steps_per_epoch, *tuning.WEIGHT_DECAY_RANGE
    )
    epochs = max(1, round(recipe["epochs"] * epoch_factor))
    sized = {"batch_size": batch_size, "epochs": epochs, "weight_decay": round(weight_decay, 3)}
    if tokens <= tuning.HUGE_TOKENS:
        sized["word_pairs"] = min(recipe.get("word_pairs", 0), tokens // tuning.TOKENS_PER_PAIR)
    if tokens < tuning.MODEST_TOKENS:
        sized |= tuning.MODEST_CORPUS
    if tokens < tuning.SMALL_TOKENS:
        sized |= tuning.SMALL_CORPUS
    if tokens > tuning.LARGE_TOKENS:
        sized["samples"] = max(recipe["samples"], tuning.FEWEST_LARGE_SAMPLES)
    if tokens > tuning.HUGE_TOKENS:
        sized |= tuning.HUGE_CORPUS
        sized["learning_rate"] = recipe["learning_rate"] * tuning.HUGE_RATE_FACTOR
        sized["activation_penalty"] = recipe["activation_penalty"] / size
    return sized


def _for_fine_tuning(recipe: Recipe, tokens: int) -> Recipe:
    """Fewer epochs, and a learning rate and weight decay that are the lower, the less new text there is."""
    size, (low, high) = tokens / TUNED_TOKENS, tuning.FINE_TUNING_RATE_RANGE
    rate_factor = _clamped(high * size**tuning.FINE_TUNING_RATE_POWER, low, high)
    weight_decay = recipe["weight_decay"] * min(size, 1) ** tuning.FINE_TUNING_DECAY_POWER
    return {
        "epochs": min(recipe["epochs"], tuning.FINE_TUNING_EPOCHS),
        "learning_rate": round(recipe["learning_rate"] * rate_factor, 6),
        "weight_decay": round(_clamped(weight_decay, *tuning.WEIGHT_DECAY_RANGE), 3),
    }


def _implied(recipe: Recipe, changes: Recipe) -> Recipe:
    """The settings that the user's changes imply. The changes themselves override them."""
    implied: Recipe = {}
    if changes.get("document") and recipe.get("decays"):
        implied |= tuning.DOCUMENT
    if "dropout" in changes:
        implied["input_dropout"] = None
    if changes.get("inputs") == "one-hot":
        implied |= {"tied": False, "decays": ()}
    chosen = recipe | implied | changes
    if changes.get("inputs") == "one-hot" or changes.get("context") == 1:
        implied["word_pairs"] = 0
    if not (chosen.get("tied") and chosen.get("decays")):
        implied["direct"] = False
    return implied


def _clamped(value: float, low: float, high: float) -> float:
    return min(max(low, value), high)
