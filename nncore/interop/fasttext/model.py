"""The class of fastText's models, around either kind of nncore's classifiers."""

import re
from collections import Counter
from collections.abc import Mapping, Sequence
from pathlib import Path
from types import SimpleNamespace
from typing import Any, NoReturn

import numpy as np
from numpy.typing import NDArray

from nncore.classify.classifier import Classifier
from nncore.classify.fasttext.classifier import FastTextClassifier
from nncore.classify.fasttext.features import END, WORD
from nncore.classify.fasttext.file_format import Arguments
from nncore.classify.fasttext.network import SMOOTHING
from nncore.classify.predicting import FEW_TEXTS
from nncore.classify.text_classifier import TextClassifier
from nncore.errors import InputError
from nncore.io.atomic import PathLike, replacing_path
from nncore.io.kinds import FileKind
from nncore.io.lines import read_blocks
from nncore.labels.metrics import label_figures
from nncore.labels.ranking import Ranking, check_choice
from nncore.text.features import split_terms
from nncore.text.top_k import highest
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
        vars(self).pop("_unit_vectors", None)
        if isinstance(model, FastTextClassifier):
            self.label, self._arguments = model.label_prefix, model.file.arguments
        else:
            self.label, self._arguments = model.columns.label_prefix, _arguments_of(model)
            self.lr = model.settings.learning_rate
        vars(self).update(self._arguments._asdict())
        self._names = [self.label + name for name in model.label_names]
        self._name_array = np.array(self._names, object)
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
            values, numbers = self.classifier.likeliest(text, limit, least)
            return tuple(map(self._names.__getitem__, numbers)), np.array(values)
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
        examples, *counts = self._count_labels(path, k, threshold)
        found = label_figures(*(count.total() for count in counts))
        return examples, found.precision, found.recall

    def test_label(self, path: PathLike, k: int = 1, threshold: float = 0.0) -> dict[str, dict[str, float]]:
        """The same for each of the model's labels. A ratio with nothing to divide by is 0."""
        _, *counts = self._count_labels(path, k, threshold)
        figures = {label: label_figures(*(count[label] for count in counts)) for label in self.labels}
        return {
            label: {"precision": of.precision, "recall": of.recall, "f1score": of.f1}
            for label, of in figures.items()
        }

    def get_meter(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError(
            "nncore does not support get_meter; use test_label, "
            "or give the results of predict(texts, k=-1) to sklearn.metrics.precision_recall_curve"
        )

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

    def _count_labels(
        self, path: PathLike, k: int, threshold: float
    ) -> tuple[int, Counter[str], Counter[str], Counter[str]]:
        """The number of examples, and how often each label is rightly predicted, predicted, and true."""
        examples, hits, predicted, true = 0, Counter[str](), Counter[str](), Counter[str]()
        for block in read_blocks(Path(path)):
            known = [(words, labels) for words, labels in map(self._split, block) if labels]
            answers, _ = self.predict([" ".join(words[:-1]) for words, _ in known], k, threshold)
            examples += len(known)
            for (_, labels), answer in zip(known, answers, strict=True):
                hits.update(set(labels).intersection(answer))
                predicted.update(answer)
                true.update(set(labels))
        if not examples:
            raise InputError(f"no line of {path} has a label of the model, such as {self.labels[0]}")
        return examples, hits, predicted, true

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

    def get_subwords(
        self, word: str, on_unicode_error: str = "strict"
    ) -> tuple[list[str], NDArray[np.int64]]:
        """The word if it is known, and its character n-grams; and the rows of those that pruning kept."""
        features, marked = self._original.features, BOW + word + EOW
        ngrams = [
            marked[start : start + length]
            for start in range(len(marked) - 1)  # Neither mark is an n-gram by itself.
            for length in features.character_lengths
            if 1 < start + length <= len(marked)
        ]
        subwords = [word] * (word in self) + ngrams * (word != EOS)
        return subwords, features.rows_of_words([word.encode()]).ids

    def get_subword_id(self, subword: str) -> int:
        """The row that a character n-gram hashes to. As in fastText, this takes no account of pruning."""
        if not self._original.file.arguments.bucket:
            raise InputError("this model has no n-grams")
        return self._original.features.row_of_ngram(subword.encode())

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
        vector: NDArray[np.float32] = self._word_vectors([word])[0]
        return vector

    __getitem__ = get_word_vector

    def get_nearest_neighbors(
        self, word: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> list[tuple[float, str]]:
        """The k other words whose vectors have the largest cosines with this one's, each after its cosine."""
        return self._nearest({word: 1}, k)

    def get_analogies(
        self, wordA: str, wordB: str, wordC: str, k: int = 10, on_unicode_error: str = "strict"
    ) -> list[tuple[float, str]]:
        """The same for A − B + C, of vectors with length 1."""
        weights = Counter([wordA, wordC])
        weights[wordB] -= 1
        return self._nearest(weights, k)

    def _nearest(self, weights: Mapping[str, int], k: int) -> list[tuple[float, str]]:
        """The neighbours of a weighted sum of words, apart from those words."""
        check_choice(k, None)
        words, vectors = self._unit_vectors
        query = np.array(list(weights.values()), np.float32) @ _unit(self._word_vectors(list(weights)))
        cosines = vectors @ _unit(query)
        best = highest(cosines, k + len(weights)).tolist()
        return [(float(cosines[i]), words[i]) for i in best if words[i] not in weights][:k]

    @shared_property
    def _unit_vectors(self) -> tuple[list[str], NDArray[np.float32]]:
        words = self.get_words(on_unicode_error="surrogateescape")
        return words, _unit(self._word_vectors(words))

    def _word_vectors(self, words: list[str]) -> NDArray[np.float32]:
        if isinstance(self.classifier, FastTextClassifier):
            return self.classifier.word_vectors([word.encode(errors="surrogateescape") for word in words])
        return self.classifier.vectors(words)

    def get_input_vector(self, ind: int) -> NDArray[np.float32]:
        return np.array(self._original.file.input[ind])

    def get_input_matrix(self) -> NDArray[np.float32]:
        return np.array(self._original.file.input)

    def get_output_matrix(self) -> NDArray[np.float32]:
        return np.array(self._original.file.output)

    def set_matrices(self, *_: Any, **__: Any) -> NoReturn:
        raise NotImplementedError("nncore does not support set_matrices, since its models are read-only")

    @property
    def _original(self) -> FastTextClassifier:
        if not isinstance(self.classifier, FastTextClassifier):
            raise InputError("nncore trained this model, so it has none of fastText's matrices or subwords")
        return self.classifier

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
        return self._original.file.is_quantised

    def save_model(self, path: PathLike) -> None:
        """A model of fastText's is written in its format. Any other is an nncore file, whatever the name."""
        if isinstance(self.classifier, FastTextClassifier):
            with replacing_path(path, FileKind.FASTTEXT) as draft:
                draft.write_bytes(self.classifier.file.data.data)
        else:
            self.classifier.save(path)


def _unit(vectors: NDArray[np.float32]) -> NDArray[np.float32]:
    """Scaled to length 1. Zeros stay zeros."""
    scaled: NDArray[np.float32] = vectors / np.maximum(np.linalg.norm(vectors, axis=-1, keepdims=True), 1e-15)
    return scaled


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
