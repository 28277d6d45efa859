"""The class of fastText's models, around either kind of nncore's classifiers."""

import re
from collections import Counter
from collections.abc import Iterator, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any

import numpy as np
from numpy.typing import NDArray

from nncore.classify.classifier import FEW_TEXTS, Classifier
from nncore.classify.fasttext.classifier import FastTextClassifier
from nncore.classify.fasttext.features import END, WORD
from nncore.classify.fasttext.file_format import Arguments, FastTextFile
from nncore.classify.fasttext.network import SMOOTHING
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import InputError
from nncore.io.atomic import PathLike, replacing_path
from nncore.io.kinds import FileKind
from nncore.io.lines import read_blocks, read_lines
from nncore.labels.metrics import Evaluation, LabelFigures
from nncore.labels.ranking import Ranking
from nncore.text.features import split_terms
from nncore_jit.threads import shared_property
from nncore_spec import Backend

BOW, EOW, EOS = "<", ">", END.decode()
QUANTISED_BITS = 4
TOKEN = re.compile(f"{WORD.pattern}|\n")


def tokenize(text: str) -> list[str]:
    """The words between spaces, with `</s>` for each line feed.

    >>> tokenize("Snow,\\tice\\n")
    ['Snow,', 'ice', '</s>']
    """
    return [EOS if token == "\n" else token for token in TOKEN.findall(text)]


def load_model(path: PathLike, backend: str | Backend | None = None) -> "_FastText":
    """Open a `.bin` or `.ftz` file that fastText wrote, or a classifier that nncore trained."""
    return _FastText(Classifier.load(path, backend))


class _FastText:
    """A classifier with fastText's names and shapes of results. Labels have their prefix.

    Training arguments such as `dim` are attributes. `on_unicode_error` acts only on `get_words`.
    """

    def __init__(self, model_path: PathLike | Classifier, *, trained_on: Path | None = None) -> None:
        self._trained_on = trained_on
        self._adopt(model_path if isinstance(model_path, Classifier) else Classifier.load(model_path))

    def _adopt(self, model: Classifier) -> None:
        assert isinstance(model, FastTextClassifier | TextClassifier)
        self.classifier = model
        if isinstance(model, FastTextClassifier):
            self.label, self._arguments = model.label_prefix, model.file.arguments
        else:
            self.label, self._arguments = model.columns.label_prefix, _arguments_of(model)
            self.lr = model.settings.learning_rate
        vars(self).update(self._arguments._asdict())
        self._names = [self.label + name for name in model.label_names]
        self._name_array = np.array(self._names, object)
        self._name_of = dict(zip(model.labels, self._names, strict=True))
        self._counts = dict(zip(self._names, model.label_counts, strict=False))
        self.labels = sorted(self._names, key=lambda name: -self._counts.get(name, 0))
        self._label_ids = {name: number for number, name in enumerate(self.labels)}

    @property
    def f(self) -> SimpleNamespace:
        """Of fastText's inner object, programs call `getArgs`."""
        return SimpleNamespace(getArgs=lambda: self._arguments)

    # Predicting and testing

    def predict(
        self, text: str | Sequence[str], k: int = 1, threshold: float = 0.0, on_unicode_error: str = "strict"
    ) -> tuple[Any, Any]:
        """At most k labels, or all for k = −1, with at least the threshold's probability.

        One string gives a tuple of labels and an array of probabilities. A list gives a list of lists of
        labels and a list of arrays.
        """
        limit, least = self._choice(k, threshold)
        if isinstance(text, str):
            found, values = self.classifier.likeliest(text, limit, least)
            return tuple(map(self._name_of.__getitem__, found)), np.array(values)
        if isinstance(text, list) and len(text) <= FEW_TEXTS and set(map(type, text)) == {str}:
            rows = [self.predict(one, k, threshold) for one in text]
            return [list(row[0]) for row in rows], [row[1].astype(np.float32) for row in rows]
        labels, probabilities = [], []
        for block in self.classifier.map_rankings(self._rows, text, limit, least, {"format": "lines"}):
            labels += block[0]
            probabilities += block[1]
        return labels, probabilities

    def test(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> tuple[int, float, float]:
        """The number of examples in a labelled file, and the precision and the recall of `predict`.

        Labels that the model lacks are passed over, and so are lines with no other label.
        """
        found = self._evaluate(path, k, threshold)
        return found.examples, found.micro_precision, found.micro_recall

    def test_label(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> dict[str, dict[str, float]]:
        """The same for each of the model's labels. A ratio with nothing to divide by is 0."""
        found = {self.label + name: of for name, of in self._evaluate(path, k, threshold).labels.items()}
        figures = (found.get(label, LabelFigures(0.0, 0.0, 0.0, 0)) for label in self.labels)
        return {
            label: {"precision": of.precision, "recall": of.recall, "f1score": of.f1}
            for label, of in zip(self.labels, figures, strict=True)
        }

    def _choice(self, k: int, threshold: float) -> tuple[int, float]:
        """fastText compares a probability before it adds `SMOOTHING`. Its tree drops those below that."""
        if threshold <= 0:
            threshold = 0.0 if threshold or self._arguments.loss != "hs" else SMOOTHING
        elif threshold <= 1 - SMOOTHING and isinstance(self.classifier, FastTextClassifier):
            threshold += SMOOTHING
        return len(self.labels) if k == -1 else k, threshold

    def _rows(self, found: Ranking) -> tuple[list[list[str]], list[NDArray[np.float32]]]:
        labels, probabilities = found.labels, found.probabilities
        if len(labels.ids) and np.ptp(labels.sizes) == 0:  # Rows of a matrix are made several times faster.
            shape = len(labels), -1
            return self._name_array[labels.ids].reshape(shape).tolist(), list(probabilities.reshape(shape))
        return labels.split(self._name_array[labels.ids].tolist()), labels.split(probabilities)

    def _evaluate(self, path: PathLike, k: int, threshold: float) -> Evaluation:
        def known_lines() -> Iterator[str]:
            count = 0
            for words, labels in map(self._split, read_lines(Path(path))):
                if labels:
                    count += 1
                    yield " ".join(labels + words[:-1])
            if not count:
                raise InputError(f"no line of {path} has a label of the model, such as {self.labels[0]}")

        limit, least = self._choice(k, threshold)
        return self.classifier.evaluate(known_lines(), threshold=least, at_most=limit, format="lines")

    # Words and labels

    def get_labels(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """The labels, commonest first. With `include_freq`, also an array of their counts in training."""
        if not include_freq:
            return list(self.labels)
        if not self._counts:
            raise InputError("this model's file is too old to hold the counts of its labels")
        return list(self.labels), np.array([self._counts[label] for label in self.labels])

    def get_label_id(self, label: str) -> int:
        return self._label_ids.get(label, -1)

    @shared_property
    def words(self) -> list[str]:
        return list(self.get_words())

    def get_words(self, include_freq: bool = False, on_unicode_error: str = "strict") -> Any:
        """The same for words."""
        if isinstance(self.classifier, FastTextClassifier):
            dictionary = self.classifier.file.dictionary
            spellings, counts = dictionary.spellings(dictionary.words), dictionary.counts(dictionary.words)
        else:
            found = dict(self._count_training_words().most_common())
            spellings, counts = list(found), np.array(list(found.values()))
        words = [spelling.decode(errors=on_unicode_error) for spelling in spellings]
        return (words, counts) if include_freq else words

    def _count_training_words(self) -> Counter[bytes]:
        if self._trained_on is None:
            raise InputError("a model file holds only hashes of its words; ask before saving and loading it")
        assert isinstance(self.classifier, TextClassifier)
        counts: Counter[bytes] = Counter()
        for block in read_blocks(self._trained_on):
            texts = [" ".join(self._split(line)[0][:-1]) for line in block]
            terms = split_terms(texts, self.classifier.settings.lowercase, 1)
            text = terms.text.tobytes()
            counts.update([text[start:stop] for start, stop in terms.spans.tolist()])
        return counts

    def get_word_id(self, word: str) -> int:
        """The word's place in `words`, or −1."""
        if isinstance(self.classifier, FastTextClassifier):
            return self.classifier.file.dictionary.find(word.encode())
        return self.words.index(word) if word in self.words else -1

    def __contains__(self, word: str) -> bool:
        return self.get_word_id(word) >= 0 and word not in self._label_ids

    def get_line(self, text: str | Sequence[str], on_unicode_error: str = "strict") -> tuple[Any, Any]:
        """A line's words, which end with `</s>`, and its known labels. A list gives two lists of lists."""
        if isinstance(text, str):
            return self._split(text)
        lines = list(map(self._split, text))
        return [words for words, _ in lines], [labels for _, labels in lines]

    def _split(self, line: str) -> tuple[list[str], list[str]]:
        tokens = tokenize(line + "\n")
        del tokens[tokens.index(EOS) + 1 :]
        words = [token for token in tokens if not token.startswith(self.label)]
        return words, list(filter(self._label_ids.__contains__, tokens))

    # Vectors

    def get_dimension(self) -> int:
        return self._arguments.dim

    def get_sentence_vector(self, text: str) -> NDArray[np.float32]:
        """The weighted sum of the text's features, which the next layer starts from."""
        vector: NDArray[np.float32] = self.classifier.vectors([text])[0]
        return vector

    def get_word_vector(self, word: str) -> NDArray[np.float32]:
        if isinstance(self.classifier, FastTextClassifier):
            return self.classifier.word_vector(word)
        return self.get_sentence_vector(word)

    __getitem__ = get_word_vector

    def get_input_vector(self, ind: int) -> NDArray[np.float32]:
        return np.array(self._file.input[ind])

    def get_input_matrix(self) -> NDArray[np.float32]:
        return np.array(self._file.input)

    def get_output_matrix(self) -> NDArray[np.float32]:
        return np.array(self._file.output)

    @property
    def _file(self) -> FastTextFile:
        if not isinstance(self.classifier, FastTextClassifier):
            raise InputError("nncore trained this model, so it has none of fastText's matrices")
        return self.classifier.file

    # Files

    def quantize(self, input: Any = None, qout: bool = False, cutoff: int = 0, *_: Any, **__: Any) -> None:
        """Keep 4 bits of each weight, and with a `cutoff` only so many features. It needs no retraining."""
        if not isinstance(self.classifier, TextClassifier):
            raise InputError(
                "nncore quantises only the models that it trained, and fastText trained this one"
            )
        self._adopt(self.classifier.shrunk(max_features=cutoff or None, bits=QUANTISED_BITS))

    def is_quantized(self) -> bool:
        if isinstance(self.classifier, TextClassifier):
            return self.classifier.settings.bits == QUANTISED_BITS
        return self._file.is_quantised

    def save_model(self, path: PathLike) -> None:
        """A model of fastText's is written in its format. Any other is an nncore file, whatever the name."""
        if isinstance(self.classifier, FastTextClassifier):
            with replacing_path(path, FileKind.FASTTEXT) as draft:
                draft.write_bytes(self._file.data.data)
        else:
            self.classifier.save(path)


def _arguments_of(model: TextClassifier) -> Arguments:
    """Those that nncore's recipe has no counterpart of are 0."""
    settings = model.settings
    return Arguments._make([0] * len(Arguments._fields))._replace(
        dim=0 if model.net.bag is None else model.net.bag.table.shape[1],
        epoch=len(model.history.epochs),
        minCount=settings.min_count or 1,
        wordNgrams=settings.word_ngrams,
        loss="ova" if model.task == "multi-label" else "softmax",
        minn=settings.min_characters,
        maxn=settings.max_characters,
    )
