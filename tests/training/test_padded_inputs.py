"""What a hand-built tagger needs: several input arrays, and targets that are only padding."""

import numpy as np
import pytest

import nncore
from nncore import Tensor, losses, nn
from nncore.training import fit_arrays
from nncore_spec import IndexRangeError

PAD = -100
LOGITS = np.random.default_rng(0).normal(size=(2, 3, 4))
TARGETS = np.array([[1, 3, PAD], [0, PAD, PAD]])


@pytest.mark.parametrize("backend", ["reference", "numpy", "numba"])
@pytest.mark.parametrize("weights", [None, [1, 2, 3, 4]])
def test_ignored_targets_are_as_if_absent(backend, weights):
    real = TARGETS != PAD
    padded, plain = (Tensor(z, requires_grad=True, backend=backend) for z in (LOGITS, LOGITS[real]))
    found = losses.cross_entropy(padded, TARGETS, weights, ignore_index=PAD)
    expected = losses.cross_entropy(plain, TARGETS[real], weights)
    (found + expected).backward()
    assert found.item() == pytest.approx(expected.item())
    assert padded.grad[real] == pytest.approx(plain.grad)
    assert not padded.grad[~real].any()


def test_a_batch_of_padding_has_no_loss_and_no_gradient():
    logits = Tensor(LOGITS, requires_grad=True)
    loss = losses.cross_entropy(logits, np.full((2, 3), PAD), ignore_index=PAD)
    loss.backward()
    assert loss.item() == 0
    assert not logits.grad.any()


def test_other_targets_are_still_checked():
    with pytest.raises(IndexRangeError, match="from 0 to 3"):
        losses.cross_entropy(Tensor(LOGITS), TARGETS, ignore_index=-1)


class WordsAndFlags(nn.Module):
    def __init__(self):
        self.words, self.output = (
            nn.Embedding(4, 8, seed=0),
            nn.FeedForward([9, 16, 2], ["tanh", "linear"], seed=1),
        )

    def forward(self, words, flags):
        vectors = self.words(words).reshape(*words.shape, 8)
        return self.output(Tensor.concatenate([vectors, flags.reshape(*flags.shape, 1)]))


def padded_loss(logits, targets):
    return losses.cross_entropy(logits, targets, ignore_index=PAD)


@pytest.mark.filterwarnings("error")  # A step that could not be replayed would warn.
def test_a_net_learns_from_two_arrays_with_padding():
    generator = np.random.default_rng(0)
    x = words, flags = generator.integers(4, size=(64, 5)), generator.integers(2, size=(64, 5)) * 1.0
    tags = (words % 2 != flags).astype(int)
    y, net = np.where(generator.random(tags.shape) < 0.3, PAD, tags), WordsAndFlags()
    fit_arrays(net, padded_loss, x, y, valid=(x, y), epochs=60, learning_rate=0.05)
    assert (net(Tensor(words, dtype="int64"), Tensor(flags)).numpy().argmax(-1) == tags).all()


def test_arrays_of_different_lengths_are_refused():
    with pytest.raises(nncore.InputError, match=r"shape \(3, 5\) and targets of \(4, 5\)"):
        fit_arrays(WordsAndFlags(), padded_loss, (np.zeros((4, 5), int), np.zeros((3, 5))), np.zeros((4, 5)))


def test_a_tuple_of_rows_is_one_array():
    rows, nets = np.eye(3, 2), [nn.Dense(2, 2, seed=0) for _ in range(2)]
    for net, x in zip(nets, [rows, tuple(rows)], strict=True):
        fit_arrays(net, losses.cross_entropy, x, [0, 1, 0])
    assert (nets[0].weight.numpy() == nets[1].weight.numpy()).all()
