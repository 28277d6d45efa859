"""What all stored models share: saving, loading, pickling and describing."""

import re
from abc import ABC, abstractmethod
from collections.abc import Iterable, Sequence
from contextlib import nullcontext
from contextvars import Context
from importlib import import_module
from pathlib import Path
from typing import Any, ClassVar, Self

from nncore.errors import ModelFileError
from nncore.io import model_file
from nncore.io.atomic import PathLike
from nncore.io.fields import Field
from nncore.io.jobs import Counts, Work, identity_of, write_answers
from nncore.io.kinds import is_fasttext_file
from nncore.io.model_file import Contents
from nncore.io.sources import Data
from nncore.registry import use_backend
from nncore_jit.cache import compile_ahead
from nncore_spec import Backend

KINDS = {
    "neural-lm": "nncore.lm.neural.model:NeuralModel",
    "count-lm": "nncore.lm.count.model:CountModel",
    "mixed-lm": "nncore.lm.mixture:MixedModel",
    "text-classifier": "nncore.classify.text_classifier:TextClassifier",
    "fasttext-classifier": "nncore.classify.fasttext.classifier:FastTextClassifier",
    "tagger": "nncore.tag.tagger:Tagger",
    "perceptron": "nncore.linear.perceptron:Perceptron",
    "logistic-regression": "nncore.linear.logistic_regression:LogisticRegression",
}
"""The class of each kind of model. Only the one that a file needs is imported."""
PARTS = {
    "weights": "the weights of a hand-built net; build that net, and call its `load`",
    "checkpoint": "an unfinished run; train with --resume to finish it",
}
"""The kinds of file that are no model by themselves."""


class Model(ABC):
    """A trained model. It pickles by value, and binds to the backend in force where it arrives."""

    kind: ClassVar[str]
    _is_warm = False

    @abstractmethod
    def contents(self) -> Contents:
        """The model as plain values and NumPy arrays."""

    @classmethod
    @abstractmethod
    def from_contents(cls, contents: Contents) -> Self:
        """The reverse of `contents`. Raises ValueError, KeyError or TypeError if the parts do not fit."""

    @abstractmethod
    def describe(self) -> dict[str, Any]:
        """The facts that `nncore info` prints."""

    def save(self, path: PathLike) -> None:
        """Write the model to one file. If that fails, a file already at `path` stays as it was."""
        model_file.write(self.contents(), path)

    @classmethod
    def load(cls, path: PathLike, backend: str | Backend | None = None) -> Self:
        """`nncore.load`, for a file that must hold a model of this class."""
        model = load(path, backend)
        if not isinstance(model, cls):
            wanted = re.sub("(?<=.)(?=[A-Z])", " ", cls.__name__).lower()
            raise ModelFileError(f"{path} holds a {model.kind}, not a {wanted}")
        return model

    def without_warm_up(self) -> Self:
        """Let this model compile kernels only as it needs them, as suits a program that does one job."""
        self._is_warm = True
        return self

    def warm_up(self) -> None:
        """Compile every kernel that a call may need, so that no request waits. The first call does it too."""
        if not self._is_warm:
            self._is_warm = True
            key = repr((self.kind, type(getattr(self, "backend", None)), self._kernel_facts()))
            # In an empty context, it takes no random numbers from a training step that the caller is in.
            Context().run(compile_ahead, key, self._exercise)

    def _write(
        self,
        work: Work,
        data: Data,
        output: PathLike,
        fields: Sequence[Field],
        resume: bool,
        part: tuple[int, int],
        options: Sequence[object],
        inputs: Iterable[PathLike] = (),
    ) -> Counts:
        """`write_answers`, for a job whose outputs this model and these `options` decide."""

        def identity() -> str:
            return identity_of(self.contents(), *options)

        return write_answers(
            work, data, output, fields, resume=resume, part=part, inputs=inputs, identity=identity
        )

    def _kernel_facts(self) -> object:
        """Whatever may decide which kernels run. Models that agree in it share one warm-up."""
        return self.describe()

    def _exercise(self) -> None:  # noqa: B027
        """Make calls that between them use every kernel: which ones run depends on an input's size."""

    def __reduce__(self) -> tuple[Any, ...]:
        contents = self.contents()
        return restore, (contents.kind, contents.header, contents.arrays)


def restore(kind: str, header: dict[str, Any], arrays: dict[str, Any]) -> Model:
    """The model with these `Contents`, on the backend in force. Pickles name this function: never move it."""
    model: Model = class_of(kind).from_contents(Contents(kind, header, arrays))
    return model


def class_of(kind: str) -> Any:
    """The class that `KINDS` lists for a kind of model."""
    if kind not in KINDS:
        raise ValueError(f"this nncore has no model of kind {kind!r}")
    module, _, name = KINDS[kind].partition(":")
    return getattr(import_module(module), name)


def load(path: PathLike, backend: str | Backend | None = None) -> Any:
    """Open any model file, an ARPA file or a fastText classifier, on `backend` or else the one in force."""
    if is_fasttext_file(Path(path)):
        with use_backend(backend):
            return class_of("fasttext-classifier").from_fasttext(path)
    try:
        contents = model_file.read(path)
    except ModelFileError:
        if not (count_model := class_of("count-lm")).recognises(path):
            raise
        contents = None
    if contents is None:  # Outside the handler, so that a fault in the ARPA file is reported by itself.
        return count_model.from_arpa(path)
    if contents.kind in PARTS:
        raise ModelFileError(f"{path} holds {PARTS[contents.kind]}")
    with nullcontext() if backend is None else use_backend(backend):  # A count model needs none.
        try:
            return restore(contents.kind, contents.header, contents.arrays)
        except (ValueError, KeyError, TypeError, AttributeError) as error:
            cause = f"{error} is missing" if isinstance(error, KeyError) else error
            raise ModelFileError(f"{path} does not hold a valid model: {cause}") from error
