"""What a trained tagger consists of, and how a model file holds it."""

from dataclasses import asdict, dataclass
from typing import Any, Self

import numpy as np

from nncore import nn
from nncore.io.float16 import narrowed, widened
from nncore.io.model_file import Contents, section
from nncore.model import Model
from nncore.tag.features import as_text
from nncore.tag.lexicon import BOUNDARY, Lexicon
from nncore.tag.network import TaggerNet
from nncore.tag.schemes import TagSet
from nncore.tag.settings import TABLE, Columns, TaggerSettings
from nncore.text.array_types import Integers
from nncore.text.vocabulary import from_utf8
from nncore.training import History


@dataclass(eq=False, repr=False)
class TaggerParts(Model):
    """What training produces. `Tagger` adds tagging and evaluating."""

    kind = "tagger"

    settings: TaggerSettings
    columns: Columns
    tag_set: TagSet
    lexicon: Lexicon
    seen: Integers
    """(n, 3): a word of the lexicon, a class, and how often they went together in training."""
    net: TaggerNet
    history: History

    def describe(self) -> dict[str, Any]:
        return {
            "kind": self.kind,
            "scheme": self.tag_set.scheme,
            "labels": self.tag_set.labels,
            "training_words": int(self.seen[:, 2].sum()),
            "vocabulary": len(self.lexicon.words) - 1,
            "features": len(self.lexicon.features),
            "parameters": self.net.parameter_count(),
            "columns": asdict(self.columns),
            "settings": asdict(self.settings),
        }

    def contents(self) -> Contents:
        header = {
            "settings": asdict(self.settings),
            "columns": asdict(self.columns),
            "labels": self.tag_set.labels,
            "has_numbers": self.tag_set.has_numbers,
            "history": self.history.to_records(),
        }
        weights = {name: narrowed(w) if name == TABLE else w for name, w in self.net.weights().items()}
        words = np.frombuffer(as_text(self.lexicon.words), np.uint8)
        arrays: dict[str, Any] = {"words": words, "features": self.lexicon.features.keys, "seen": self.seen}
        return Contents(self.kind, header, arrays | section("weights", weights))

    @classmethod
    def from_contents(cls, contents: Contents) -> Self:
        header, arrays = contents.header, contents.arrays
        settings, labels = TaggerSettings.from_mapping(header["settings"]), header["labels"]
        if not (isinstance(labels, list) and labels and all(isinstance(label, str) for label in labels)):
            raise ValueError("the labels are not a list of names")
        tag_set = TagSet(settings.scheme, labels, bool(header.get("has_numbers")))
        words = from_utf8(arrays["words"].tobytes()).split("\n")[:-1]
        keys, seen, weights = arrays["features"], arrays["seen"], contents.section("weights")
        dtypes = keys.dtype.name, seen.dtype.name, weights[TABLE].dtype.name
        if dtypes != ("uint64", "int64", "float16") or keys.ndim != 1 or seen.shape[1:] != (3,):
            raise ValueError("an array has the wrong dtype or shape")
        if arrays["words"].dtype != np.uint8 or arrays["words"].ndim != 1:
            raise ValueError("the words are not a row of bytes")
        if any(weight.dtype != np.float32 for name, weight in weights.items() if name != TABLE):
            raise ValueError("the weights are not float32")
        if (
            words[:1] != [BOUNDARY]
            or (seen < [0, 0, 1]).any()
            or (seen[:, :2] >= [len(words), len(tag_set)]).any()
        ):
            raise ValueError("the tag dictionary does not fit the words and the labels")
        if not np.bincount(seen[:, 0], minlength=len(words))[1:].all() or len(words) < 2:
            raise ValueError("the tag dictionary lacks a word")
        lexicon = Lexicon(words, len(tag_set))
        lexicon.features.add(keys)
        with nn.shapes_only():
            net = TaggerNet(lexicon.rows, len(tag_set), settings)
        net.load_weights(weights | {TABLE: widened(weights[TABLE])})
        history = History.from_records(header["history"])
        if not history.epochs:
            raise ValueError("the history of training is empty")
        return cls(settings, Columns.from_mapping(header["columns"]), tag_set, lexicon, seen, net, history)
