import numpy as np
import pytest

from nncore import Tensor, losses, nn
from nncore_spec import NncoreError

pytestmark = pytest.mark.usefixtures("on_numpy")

X = np.random.default_rng(0).normal(size=(2, 3, 4))


def test_the_words_of_a_sentence_count_as_examples():
    tags = np.array([[0, 1, 2], [3, 0, 1]])
    by_word = [losses.cross_entropy(Tensor(X[place]), tags[place]).item() for place in np.ndindex(2, 3)]
    assert losses.cross_entropy(Tensor(X), tags).item() == pytest.approx(np.mean(by_word))


def test_the_absolute_error_is_a_mean():
    assert losses.absolute_error(Tensor([[1], [2]]), [2, -1]).item() == 2


@pytest.mark.parametrize(
    ("mistake", "message"),
    [
        (lambda z: losses.cross_entropy(z.softmax(), [0, 1, 2]), "last softmax"),
        (lambda z: losses.negative_log_likelihood(z.log_softmax(), [0, 1, 2]), "not their logs"),
        (
            lambda z: losses.binary_cross_entropy(nn.Dense(4, 1, "sigmoid")(z).reshape(3), [0] * 3),
            "last sigmoid",
        ),
        (lambda z: losses.binary_cross_entropy(z[:, 0], Tensor([0, 1, 2])), "one is 2"),
        (lambda z: losses.binary_cross_entropy(z[:, 0], [0, 1, np.nan]), "one is nan"),
        (lambda z: losses.cross_entropy(z, np.eye(3, 4)), "one class number for each row"),
        (lambda z: losses.cross_entropy(z[:, :1], [0, 0, 0]), "binary_cross_entropy"),
        (lambda z: losses.cross_entropy(z, [0, 1, 2], class_weights=np.ones(5)), "4 classes"),
        (lambda z: losses.cross_entropy(z, [0, 1, 4]), "class numbers from 0 to 3"),
        (lambda z: losses.squared_error(X[0], z), "outputs first"),
    ],
)
def test_mistakes_name_their_cause(mistake, message):
    with pytest.raises(NncoreError, match=message):
        mistake(Tensor(X[0], requires_grad=True))
