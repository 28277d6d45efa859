"""The classifier's tuned numbers, and the defaults that follow from them for data of a given size."""

from collections.abc import Mapping
from typing import Any, NamedTuple, TypeAlias

Recipe: TypeAlias = dict[str, Any]

WARMUP_STEPS, BETA2 = 20, 0.99
MODELS: dict[str, Recipe] = {
    "mlp": {"loss": "hinge", "dropout": 0.2},
    "logistic": {"loss": "cross-entropy", "dropout": 0.0, "learning_rate": 0.02},
    "perceptron": {
        "loss": "perceptron",
        "dropout": 0.0,
        "optimiser": "sgd",
        "momentum": 0.0,
        "learning_rate": 1.0,
        "bag_learning_rate": 1.0,
    },
}
HINGE_RATES: Recipe = {"learning_rate": 0.004, "bag_learning_rate": 0.4}
OTHER_LOSS_RATES: Recipe = {"learning_rate": 0.008, "bag_learning_rate": 1.5}
"""The rates of a model that has none of its own above."""
TEXT_MLP: Recipe = {"rare_boost": 0.4}
TABLE_MLP: Recipe = {
    "hidden": (128, 128),
    "loss": "cross-entropy",
    "learning_rate": 0.004,
    "bag_learning_rate": 0.4,
    "dropout": 0.3,
    "weight_decay": 0.1,
}
"""For a table with little or no text. With more, the one hidden layer is at least as wide as these."""
SHORT_TABLES, SHORT_TABLE_RATE = range(180, 3_000), 0.0012
"""At the usual rate, a table with so many rows overfits within a few epochs. It may take more of them."""
COLUMN_DROPOUT = 0.5
"""Beside a text, this share of each batch has its columns missing, so that the text is learnt in full."""
CATEGORY_TERMS, SLOW_BAG_RATE = 6, 0.01
"""A text with fewer terms, which recur, is a few categories. Its rows move at almost every step.

A minor text gets that rate too, or the net would learn it by heart before it had learnt the columns.
"""
MOST_BINS, ROWS_PER_BIN, MOST_BINNED_INPUTS = 32, 50, 1_024
FEWEST_BINS = 4
"""A table that is too short or too wide for this many bins to a column gets none."""
TABLE_STEPS_PER_EPOCH, TABLE_MAX_BATCH_SIZE = 100, 256
TEXT_WIDTHS = {0: 16, 4: 32, 16: 64, 50: 128, 300: 192}
"""From a number of labels to the width of the hidden layer for at least that many."""

MANY_LABELS = 1_000
"""From here on an mlp uses tanh, since the gradients of all the wrong labels would switch ReLUs off."""
NEGATIVES, SAMPLING_POWER = 256, 0.75
"""Its steps then sample this many labels, each in proportion to a power of its count."""
MOST_RATINGS = 5
"""More labels than this are taken for topics, where a word's repeats tell. In ratings they mislead."""
LONG_TEXT_TERMS = 300
"""Texts with more words and word n-grams get their steps from smaller batches, and not from more epochs."""
DOCUMENT_TERMS = 2_000
"""Texts with more get no character n-grams, which would outweigh their words."""
LONGEST_OVER_MEAN, NEVER_THINNED = 64, 2_000
"""Training samples the features of a text or a word that has more than both of these allow."""

SKEW_FLOOR = 0.01
"""A feature's weight in a bag is idf^idf_power · (SKEW_FLOOR + skew)^skew_power."""
PRIOR_EXAMPLES = 2
"""A feature's distribution of labels starts from this many examples of the overall one."""
CHARACTERS_WEIGHT = 0.3
"""A word has about twenty character n-grams, which would otherwise drown it."""
SMALL_TABLE = 6_000_000
"""Up to this many numbers, a table also keeps the n-grams that occur only once."""
VECTOR_LENGTH = 2.0
"""Pretrained vectors get this length. It sets how fast their projection is learnt, beside the table."""
INITIAL_BIAS = 0.01
"""The table starts at zero, where ReLU would pass no gradient back without a small bias."""

MOST_FEATURES = 2_000_000
"""Training takes the commonest, up to this many."""
KEPT_SHARE, NEVER_PRUNED = 0.35, 25_000
BITS, BITS_WHEN_TIGHT = 8, 4
USAGE_POWER, USAGE_FLOOR = 0.5, 0.1
"""A feature's importance is |weight · row|² · (USAGE_FLOOR + count)^USAGE_POWER."""

BATCH_SIZE, LONG_TEXT_MIN_BATCH_SIZE, LONG_TEXT_STEPS_PER_EPOCH = 64, 8, 64
MIN_PATIENCE, EPOCHS_PER_PATIENCE = 3, 3


class EpochRange(NamedTuple):
    """Train on `examples` examples in all, counting repeats, but within these numbers of epochs."""

    examples: float
    fewest: float
    most: float


EPOCHS = {
    "text": EpochRange(90_000, 2.5, 8),
    "long text": EpochRange(90_000, 2.5, 4),
    "many labels": EpochRange(90_000, 2.5, 3),
    "table": EpochRange(750_000, 10, 60),
    "table, learnt slowly": EpochRange(750_000, 10, 200),
}


class TextRecipe(NamedTuple):
    """What the hinge mlp changes for one kind of text task."""

    epoch_factor: float
    settings: Recipe


TEXT_RECIPES = {
    "few classes": TextRecipe(0.7, {"bag_learning_rate": 0.12, "idf_power": 0.8, "skew_power": 0.55}),
    "many classes": TextRecipe(
        1, {"bag_learning_rate": 0.24, "weight_decay": 0.3, "ngram_weight": 0.7, "skew_power": 0.2}
    ),
    "tags": TextRecipe(
        0.6, {"learning_rate": 0.002, "bag_learning_rate": 0.2, "ngram_weight": 0.7, "skew_power": 0.6}
    ),
    "other": TextRecipe(1, {}),
}
FEW_CLASSES, MANY_CLASSES, FEWEST_FOR_TEXT_RECIPES = range(16), range(50, MANY_LABELS), 1_000
"""The numbers of labels and examples that those recipes were tuned for."""

MAX_NUMERIC_CELLS = 2e8
"""A very wide table overfits sooner, so its `examples` are limited to this many cells."""
MIN_TABLE_STEPS = 150
"""A tiny table gets as many epochs as this takes."""
MIN_TEXT_STEPS, MAX_EPOCHS_FOR_MIN_STEPS = 300, 50
"""A tiny set of texts gets more epochs than its range allows, to reach this many steps."""

WARM_START_MAX_EPOCHS, WARM_START_RATE_FACTOR = 5, 0.25
"""With `start_from`, training is short and slow, so that the model forgets little."""
FINAL_RATE_FACTOR, FINAL_MIN_HELD_OUT_SHARE = 0.7, 0.02
"""The last round, which adds the held-out examples, has lower rates. It is skipped if those are too few."""
FINAL_MIN_EPOCHS = 2
"""Its length is a share of the epochs up to the best, or of this many, so that it reaches every example."""
FINAL_MOST_REPEATS = 0.2
"""Repeats of a rare class's examples lengthen it by this share at most."""
CROSS_VALIDATED_BELOW = 200
"""With fewer examples, calibration uses cross-validation if nothing is held out."""


class DataSummary(NamedTuple):
    """The facts about the training data that the defaults depend on."""

    examples: int
    labels: int
    terms: float | None
    """The mean number of words and word n-grams in a text, or None if there is no text."""
    words_repeat: bool
    """False for a language without spaces, where most of what counts as a word is a whole phrase."""
    columns: int
    """How many hold numbers, dates or categories."""
    is_multi_label: bool = False
    is_text_minor: bool = False
    """Whether the text tells little of the label, and the columns do tell."""

    @property
    def is_tabular(self) -> bool:
        """Whether the text is minor, or has fewer words and word n-grams than there are other columns."""
        return self.terms is None or self.is_text_minor or self.terms < self.columns

    @property
    def has_long_texts(self) -> bool:
        return (self.terms or 0) > LONG_TEXT_TERMS


def with_defaults(changes: Mapping[str, Any], model: str, data: DataSummary, is_warm_start: bool) -> Recipe:
    """The user's `changes`, and the tuned value of each other setting that has one."""
    loss = changes.get("loss", MODELS[model]["loss"])
    recipe = (HINGE_RATES if loss == "hinge" else OTHER_LOSS_RATES) | MODELS[model] | {"rare_boost": 0.0}
    if model == "mlp":
        recipe |= _mlp_layers(data) | {"negatives": NEGATIVES * (data.labels >= MANY_LABELS)}
        recipe |= {"bins": _bins(data)} | ({} if data.is_tabular else TEXT_MLP)
        if changes.get("negatives", recipe["negatives"]):
            recipe["optimiser"] = "sparse-adamw"
    is_mixed = data.columns and data.terms is not None and not data.is_text_minor
    recipe["column_dropout"] = COLUMN_DROPOUT if is_mixed else 0.0
    recipe["repeats"] = data.labels > MOST_RATINGS
    tuned = TEXT_RECIPES[_text_task(data) if (model, loss) == ("mlp", "hinge") else "other"]
    recipe |= tuned.settings
    if data.words_repeat and (data.terms or 0) > DOCUMENT_TERMS:
        recipe["max_characters"] = 0
    batch_size = min(changes.get("batch_size", _batch_size(data)), data.examples)
    epochs = _epochs(data, model, batch_size, tuned.epoch_factor)
    if is_warm_start:
        epochs = min(epochs, WARM_START_MAX_EPOCHS)
        recipe |= {name: WARM_START_RATE_FACTOR * recipe[name] for name in HINGE_RATES}
    epochs = changes.get("epochs", round(epochs, 1))
    recipe |= {"epochs": epochs, "patience": max(MIN_PATIENCE, int(epochs) // EPOCHS_PER_PATIENCE)}
    recipe |= {**changes, "batch_size": batch_size}
    return recipe | ({"bag_learning_rate": None} if data.terms is None else {})


def _mlp_layers(data: DataSummary) -> Recipe:
    if data.is_tabular:
        recipe = TABLE_MLP | ({"learning_rate": SHORT_TABLE_RATE} if data.examples in SHORT_TABLES else {})
        is_slow = data.is_text_minor or (data.words_repeat and (data.terms or 0) < CATEGORY_TERMS)
        return recipe | ({"bag_learning_rate": SLOW_BAG_RATE} if is_slow else {})
    width = max(width for labels, width in TEXT_WIDTHS.items() if data.labels >= labels)
    hidden = max(width, *TABLE_MLP["hidden"]) if data.columns else width
    return {"hidden": (hidden,)} | ({"activation": "tanh"} if data.labels >= MANY_LABELS else {})


def _text_task(data: DataSummary) -> str:
    if data.terms is None or data.columns or data.examples < FEWEST_FOR_TEXT_RECIPES:
        return "other"
    if data.is_multi_label and data.labels < MANY_LABELS:
        return "tags"
    if data.labels in FEW_CLASSES:
        return "few classes"
    return "many classes" if data.labels in MANY_CLASSES else "other"


def _bins(data: DataSummary) -> int:
    bins = min(MOST_BINS, data.examples // ROWS_PER_BIN, MOST_BINNED_INPUTS // max(1, data.columns))
    return bins if data.columns and bins >= FEWEST_BINS else 0


def _batch_size(data: DataSummary) -> int:
    if data.is_tabular:
        return min(
            TABLE_MAX_BATCH_SIZE, BATCH_SIZE * max(1, data.examples // (BATCH_SIZE * TABLE_STEPS_PER_EPOCH))
        )
    if not data.has_long_texts:
        return BATCH_SIZE
    return min(BATCH_SIZE, max(LONG_TEXT_MIN_BATCH_SIZE, data.examples // LONG_TEXT_STEPS_PER_EPOCH))


def _epochs(data: DataSummary, model: str, batch_size: int, text_factor: float) -> float:
    if data.is_tabular:
        is_slow = model != "mlp" or data.examples in SHORT_TABLES
        examples, fewest, most = EPOCHS["table, learnt slowly" if is_slow else "table"]
        epochs = min(most, max(fewest, min(examples, MAX_NUMERIC_CELLS / data.columns) / data.examples))
        return max(epochs, MIN_TABLE_STEPS * batch_size / data.examples)
    kind = "many labels" if data.labels >= MANY_LABELS else "long text" if data.has_long_texts else "text"
    examples, fewest, most = EPOCHS[kind]
    for_min_steps = min(MAX_EPOCHS_FOR_MIN_STEPS, MIN_TEXT_STEPS * batch_size / data.examples)
    return max(for_min_steps, text_factor * min(most, max(fewest, examples / data.examples)))
