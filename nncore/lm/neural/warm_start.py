"""Starts training from what is already known: word vectors, or a finished model."""

from dataclasses import asdict, fields
from pathlib import Path
from typing import Any

import numpy as np

from nncore.autograd import Tensor
from nncore.errors import InputError, SettingError
from nncore.io.lines import name_of
from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.text.corpus import Corpus
from nncore.text.vectors import Vectors, read_vectors
from nncore.text.vocabulary import SPECIAL_WORDS, Vocabulary
from nncore.training import TrainingSettings

FROM_PRESET = {
    "dropout",
    "input_dropout",
    "activation_penalty",
    "samples",
    "class_steps",
    "holdout",
    *(declared.name for declared in fields(TrainingSettings)),
}
"""The settings that fine-tuning takes from its preset, and not from the finished model."""
CHANGEABLE = {"self_normalisation", "softmax", "word_classes", "document", "freeze_embeddings"}
"""Those that it takes from the model unless they are given. The rest are built into the model."""


def inherited(earlier: LanguageModelSettings, changes: dict[str, Any]) -> dict[str, Any]:
    """The user's `changes`, with the settings that fine-tuning takes from the `earlier` model."""
    kept = {name: value for name, value in asdict(earlier).items() if name not in FROM_PRESET}
    wanted = LanguageModelSettings.from_mapping(asdict(earlier) | changes)
    for name, value in kept.items():
        if name not in CHANGEABLE and getattr(wanted, name) != value:
            raise SettingError(f"the model to start from has {name} = {value}, which training cannot change")
    return {**kept, **changes}


def has_same_classes(earlier: NgramNet, net: NgramNet) -> bool:
    """Whether `net` goes on with the word classes of the net that it starts from."""
    before, now = ((each.settings.softmax, each.settings.word_classes) for each in (earlier, net))
    return before == now


def copy_weights(earlier: NgramNet, net: NgramNet) -> None:
    """Give `net` the weights of a net that may differ from it in its softmax."""
    weights = earlier.weights()
    if not has_same_classes(earlier, net):
        weights = net.weights() | {name: x for name, x in weights.items() if not name.startswith("classes.")}
    net.load_weights(weights)


def vectors_for(corpus: Corpus, path: Path, width: int | None) -> Vectors:
    """The file's vectors for the words of the vocabulary. `width` is the embedding size asked for, if any."""
    vectors = read_vectors(Path(path), set(corpus.vocabulary), corpus.tokenizer.lowercase)
    if set(vectors.words) <= set(SPECIAL_WORDS):
        raise InputError(f"{name_of(path)} has a vector for no word of the vocabulary")
    if width not in (None, found := vectors.matrix.shape[1]):
        raise SettingError(f"the vectors in {name_of(path)} have width {found}; leave out embedding_size")
    return vectors


def copy_vectors(vectors: Vectors, table: Tensor, vocabulary: Vocabulary) -> None:
    """Write the vectors into the (words, width) table. Other rows stay random, scaled to a like length."""
    values = table.numpy()
    values *= np.sqrt(np.mean(vectors.matrix**2) / np.mean(values**2))
    values[vocabulary.numbers(vectors.words)] = vectors.matrix
    table.assign(values)
