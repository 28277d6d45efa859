"""Every tuned number of the language models. All were chosen on validation text."""

from typing import Any, TypeAlias

Recipe: TypeAlias = dict[str, Any]
"""Values of `LanguageModelSettings`, by name."""

# The presets, for a corpus of `TUNED_TOKENS`.

TUNED_TOKENS = 1_000_000
_TIED: Recipe = {
    "max_vocabulary": 100_000,
    "activation": "relu",
    "tied": True,
    "embedding_size": 128,
    "hidden_size": 256,
    "initial_embeddings": "counts",
    "samples": 512,
    "batch_size": 512,
    "warmup_steps": 100,
    "learning_rate": 0.005,
    "weight_decay": 0.12,
    "activation_penalty": 0.0005,
    "self_normalisation": 0.05,
}
_SUMS: Recipe = {**_TIED, "context": 3, "decays": (0.7, 0.95), "direct": True, "skip_layers": 1, "cache": 256}
PRESETS: dict[str, Recipe] = {
    "fast": {
        **_TIED,
        "embedding_size": 96,
        "hidden_size": 192,
        "word_pairs": 250_000,
        "epochs": 3,
        "self_normalisation": 0.15,
        "softmax": "auto",
        "word_classes": 256,
        "class_steps": 0.4,
    },
    "default": {
        **_SUMS,
        "epochs": 2,
        "softmax": "auto",
        "word_classes": 768,
        "class_steps": 0.55,
        "word_pairs": 250_000,
    },
    "best": {
        **_SUMS,
        "context": 4,
        "history": 32,
        "embedding_size": 256,
        "hidden_size": 384,
        "skip_layers": 2,
        "samples": 2048,
        "batch_size": 2048,
        "epochs": 12,
        "optimiser": "muon",
        "learning_rate": 0.009,
        "muon_rate": 2.0,
        "weight_decay": 0.465,
        "input_dropout": 0.37,
        "activation_penalty": 0.0007,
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
DOCUMENT: Recipe = {"decays": (0.7, 0.93, 0.985), "history": 100, "cache": 2000}
"""With `document`, the decayed sums and the cache reach further back."""
LONG_LINE_TOKENS = 45
LONG_LINES: Recipe = {"decays": (0.7, 0.975), "history": 64}
"""So do they where the mean line has more words than this, as a paragraph does."""
LONG_LINE_WEIGHT_DECAY = 0.23
"""The least that a preset then has before it is resized, since the longer reach helps the net to overfit."""

# Resizing a preset. A power applies to the corpus's size, as a multiple of `TUNED_TOKENS`.

BATCH_SIZE_POWER, BATCH_SIZE_RANGE = 0.5, (32, 1024)
"""A preset whose own batch is larger may keep it."""
MORE_EPOCHS_POWER, MAX_EPOCH_FACTOR = -0.25, 4
FEWER_EPOCHS_TOKENS, FEWER_EPOCHS_POWER = 4_000_000, -0.5
"""This power applies to the size as a multiple of `FEWER_EPOCHS_TOKENS`."""
WEIGHT_DECAY_RANGE = 0.01, 1
MODEST_TOKENS = 500_000
MODEST_CORPUS: Recipe = {
    "initial_embeddings": "random",
    "word_pairs": 0,
    "class_steps": 0.0,
    "learning_rate": 0.006,
}
"""On less text, embeddings from its counts, word pairs and classes in the loss each make the net overfit."""
SMALL_TOKENS, SMALL_CORPUS = 50_000, {"input_dropout": 0.3}
LARGE_TOKENS, FEWEST_LARGE_SAMPLES = 1_500_000, 1024
HUGE_TOKENS, HUGE_BATCH_SIZE, HUGE_RATE_FACTOR = 5_000_000, 2048, 0.8
HUGE_CORPUS: Recipe = {"optimiser": "sparse-muon", "min_count": 2, "input_dropout": 0.0}
"""With this much text the net cannot overfit, and updating every word's row would take most of a step.
Muon needs large batches and many steps, so the quick presets gain from it only here."""

# Fine-tuning with `start_from`. The learning rate's range is a multiple of the preset's rate.

FINE_TUNING_EPOCHS, FINE_TUNING_DECAY_POWER = 2, 2
FINE_TUNING_RATE_POWER, FINE_TUNING_RATE_RANGE = 0.25, (0.05, 0.5)

# The initial weights and the loss.

EMBEDDING_DEVIATION, TIED_DEVIATION = 0.1, 0.03
"""Embeddings that are output weights too start small, so that the first predictions are near the bias."""
OUTPUT_GAIN, DIRECT_WEIGHT = 0.5, 0.5
"""Untied output weights start with a deviation of `OUTPUT_GAIN` / √hidden_size."""
FREQUENCY_POWER = 0.75
"""The sampled softmax draws words in proportion to this power of their frequency."""
ALONE_SHARE = 0.05
"""The share of a document's examples whose earlier lines are hidden, so that a lone line scores well too."""

# Embeddings that start from counts. `neural/cooccurrence.py` gives the formula.

COOCCURRENCE_TOKENS, COOCCURRENCE_DISTANCE, COOCCURRENCE_ITERATIONS = 8_000_000, 2, 3
"""A longer text is sampled. Neighbours count up to this distance on each side."""
PAIR_DISCOUNT, NEIGHBOUR_POWER, PMI_SHIFT = 0.7, 0.75, 3
HALF_TRUSTED_COUNT = 3
"""A word that is seen this often gets a vector of half the usual squared length."""
COUNTED_DEVIATION, RANDOM_SHARE = 0.12, 0.3
"""The deviation of the vectors, and the factor on the random ones that are added to tell like words apart."""

# Vectors for pairs of words.

TOKENS_PER_PAIR = 60
"""Up to `HUGE_TOKENS`, each step updates every pair's row, so only one pair for this many tokens gets one."""
PAIR_COUNTING_TOKENS, FEWEST_PAIR_COUNT = 16_000_000, 4
"""A longer text is sampled. A pair needs this count in the sample."""
PAIR_DEVIATION = 1e-4
"""A pair's vector starts at almost nothing, so that the words alone decide until it is learnt."""

# The two-level softmax, which `neural/word_classes.py` fits.

FEWEST_WORDS_FOR_CLASSES, WORDS_PER_CLASS = 2_000, 4
"""A smaller vocabulary keeps the full softmax, unless classes are asked for. They average this many words."""
LONE_SHARE = 0.25
"""The share of the classes that each hold one of the commonest words."""
CLUSTERING_POWER, CLUSTERING_ROUNDS = 0.6, 6
"""In k-means, a word weighs this power of its frequency."""
CLASS_STATISTICS_TOKENS = 8192
"""The hidden vectors' covariance is estimated from this many."""
CLASS_FREQUENCY_TOKENS = 1024
"""In fine-tuning, the words' frequencies are what the net predicts after this many."""
CLASS_TOKENS, CLASS_BATCH_SIZE, CLASS_LEARNING_RATE = 350_000, 1024, 0.0015
"""The classes' layer is first fitted by itself, on at most this many tokens."""
CLASS_LOSS_SHARE = 0.5
"""The weight of the classes' cross-entropy while they train with the net. The words' loss has the rest."""

# The cache model. `neural/cache.py` gives the formula.

USUAL_FREQUENCY, RARITY_POWER = 3e-4, 0.28
"""A word's rarity is the usual frequency over its own, to this power."""
FADING_DISTANCE, FADING_POWER, NEAREST_REPEAT = 8, 0.8, 3
"""The fading at distance d is (1 + d / 8)^−0.8. The net alone decides on repeats that are nearer than 3."""
CACHE_WEIGHTS, CACHE_PRIOR = (0.001, 0.05, 0.2), 3
"""The usual λ, which count for this many repeats each in fitting."""
CACHE_FITTING_TOKENS, CACHE_FITTING_ROUNDS = 50_000, 100
