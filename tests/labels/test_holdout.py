import numpy as np

from nncore.labels.holdout import MOST, folds, held_out
from nncore.text.ragged import Ragged


def single(labels):
    return Ragged.of_sizes(labels, np.ones(len(labels), int))


def distinct(count):
    return np.random.default_rng(0).permutation(count).astype(np.uint64)


def test_each_label_gives_its_share_whatever_the_order_of_the_examples():
    labels, prints = np.repeat([0, 1, 2], [700, 250, 50]), distinct(1000)
    is_held = held_out(single(labels), prints, 0.1, seed=3)
    assert np.bincount(labels[is_held]).tolist() == [70, 25, 5]
    assert held_out(single(labels[::-1]), prints[::-1], 0.1, seed=3).tolist() == is_held[::-1].tolist()
    assert held_out(single(labels), prints, 0.1, seed=4).tolist() != is_held.tolist()


def test_duplicates_stay_together():
    prints = distinct(900) // np.uint64(3)
    is_held = held_out(single(np.arange(900) % 2), prints, 0.2, seed=0)
    assert 150 < is_held.sum() < 210
    assert not set(prints[is_held]) & set(prints[~is_held])


def test_no_label_loses_its_last_example():
    # Each example has a common label, and every second pair of examples shares a rare one.
    sets = [[0, 1 + number // 4] if number % 4 < 2 else [0] for number in range(400)]
    labels = Ragged.of_sizes(np.concatenate(sets), list(map(len, sets)))
    is_held = held_out(labels, np.arange(400, dtype=np.uint64) // np.uint64(2), 0.5, seed=0)
    assert is_held.sum() > 50
    assert set(labels.take(np.flatnonzero(~is_held)).ids) == set(labels.ids)


def test_tiny_sets_give_none_and_large_ones_no_more_than_is_useful():
    assert not held_out(single(np.arange(100) % 2), distinct(100), 0.1, seed=0).any()
    assert held_out(single(np.arange(60_000) % 2), distinct(60_000), 0.1, seed=0).sum() == MOST


def test_folds_hold_out_each_example_once_but_never_a_label_s_last():
    labels = np.repeat([0, 1, 2], [40, 20, 1])
    parts = folds(single(labels), distinct(61), seed=0)
    assert sorted(np.concatenate(parts)) == list(range(60))
    assert [np.bincount(labels[part]).tolist() for part in parts] == [[10, 5]] * 4
    assert folds(single(np.arange(10) % 2), distinct(10), seed=0) == []
