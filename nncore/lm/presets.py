"""The presets: recipes for a neural language model, sized to the corpus."""

from typing import Any, Literal, TypeAlias

from nncore.errors import SettingError
from nncore.lm.settings import LanguageModelSettings

Preset: TypeAlias = Literal["fast", "default", "best", "lecture"]

_SHARED: dict[str, Any] = {"batch_size": 512, "beta2": 0.99, "weight_decay": 0.1, "warmup_steps": 100}
_TIED: dict[str, Any] = {
    **_SHARED,
    "activation": "relu",
    "tied": True,
    "optimiser": "sparse-adamw",
    "embedding_size": 128,
    "hidden_size": 256,
    "samples": 512,
}
PRESETS: dict[Preset, dict[str, Any]] = {
    "fast": {**_TIED, "epochs": 3, "learning_rate": 0.005, "dropout": 0.1, "self_normalisation": 0.1},
    "default": {
        **_TIED,
        "context": 3,
        "decays": (0.7, 0.95),
        "skip_layers": 1,
        "epochs": 3,
        "learning_rate": 0.006,
        "dropout": 0.05,
    },
    "best": {
        **_TIED,
        "context": 4,
        "decays": (0.7, 0.95),
        "history": 32,
        "embedding_size": 256,
        "hidden_size": 384,
        "skip_layers": 2,
        "samples": 768,
        "epochs": 8,
        "learning_rate": 0.004,
        "dropout": 0.15,
        "weight_decay": 0.15,
    },
    "lecture": {**_SHARED, "epochs": 3, "learning_rate": 0.002, "dropout": 0.1},
}


def from_preset(preset: Preset, changes: dict[str, Any], tokens: int | None = None) -> LanguageModelSettings:
    """A preset with some settings changed. One-hot inputs switch off what needs embeddings."""
    if preset not in PRESETS:
        raise SettingError(f"preset must be one of {', '.join(PRESETS)}, not {preset!r}")
    implied = {"tied": False, "decays": ()} if changes.get("inputs") == "one-hot" else {}
    return LanguageModelSettings.from_mapping({**PRESETS[preset], **implied, **changes})
