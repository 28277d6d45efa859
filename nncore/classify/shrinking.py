"""Makes a trained classifier smaller: it keeps the features that matter most, in fewer bits."""

from dataclasses import replace

import numpy as np
from numpy.typing import NDArray

from nncore.classify import presets, stored_weights
from nncore.classify.features.known import SHORT_KEY_BYTES, KnownFeatures
from nncore.classify.network import ClassifierNet
from nncore.classify.parts import ClassifierParts
from nncore.classify.settings import TABLE, ClassifierSettings
from nncore.errors import SettingError
from nncore.io import model_file
from nncore.text.array_types import Integers

SMALLEST_HEADER = 1_500
HEADER_GROWTH = 200
"""Bytes allowed for the longer shapes and offsets that more rows put in a file's header."""


def shrunk(
    model: ClassifierParts, settings: ClassifierSettings, usage: NDArray[np.float64] | float = 1.0
) -> ClassifierParts:
    """The model within the limits that `settings` have on its size. Its weights are those of its file.

    A feature matters by how far its row moves the first layer, and by its `usage`. The rows are put in that
    order, so that shrinking the model again needs no data.
    """
    budget, bits = settings.max_bytes, settings.bits or presets.BITS
    if model.features is None:
        model = replace(model, settings=replace(settings, bits=bits))
        _spare_bytes(model, budget)
        return model
    weights = {name: tensor.numpy() for name, tensor in model.net.named_weights().items()}
    table = weights[TABLE]
    if model.features.is_short:
        ranked = np.arange(len(table))
    else:
        moves = np.einsum("fw,fw->f", table, table) * np.square(model.features.weights)
        ranked = np.argsort(-moves * (presets.USAGE_FLOOR + usage) ** presets.USAGE_POWER, kind="stable")
    most = min(settings.max_features, max(presets.NEVER_PRUNED, int(settings.kept_share * len(table))))
    ranked = model.features.distinct_when_short(ranked[:most])

    def keeping(rows: Integers, bits: int) -> ClassifierParts:
        assert model.features is not None
        arrays = stored_weights.stored(weights | {TABLE: table[rows]}, bits)
        sizes = len(rows), model.net.columns, model.net.output_bias.shape[0]
        restored = stored_weights.restored(arrays, table.shape[1])
        net = ClassifierNet.from_weights(restored, *sizes, settings, model.net.layout)
        features: KnownFeatures = model.features.shortened(rows)
        return replace(model, settings=replace(settings, bits=bits), features=features, net=net)

    if budget is not None:
        spare = _spare_bytes(keeping(ranked[:1], bits), budget) - HEADER_GROWTH
        if settings.bits is None and len(ranked) * _row_bytes(table.shape[1], bits) > spare:
            bits = presets.BITS_WHEN_TIGHT
        ranked = ranked[: 1 + max(0, spare) // _row_bytes(table.shape[1], bits)]
    return keeping(ranked, bits)


def require_room_for_labels(settings: ClassifierSettings, names: list[str]) -> None:
    """Refuse, before training, a `max_size` that the labels and the output layer alone would pass."""
    if settings.max_bytes is not None:
        least = SMALLEST_HEADER + sum(map(len, names)) + len(names) * (1, *settings.hidden)[-1]
        _require_room(least, settings.max_bytes)


def _row_bytes(width: int, bits: int) -> int:
    scale_bytes = 0 if bits == 16 else 2
    return SHORT_KEY_BYTES + scale_bytes + -(-width * bits // 8)


def _spare_bytes(model: ClassifierParts, budget: int | None) -> int:
    return 0 if budget is None else _require_room(model_file.size_of(model.contents()), budget)


def _require_room(needed: int, budget: int) -> int:
    if needed > budget:
        raise SettingError(
            f"max_size is {budget:,} bytes, but this model needs at least {needed:,} beside its features; "
            "allow more, or train with a narrower hidden layer"
        )
    return budget - needed
