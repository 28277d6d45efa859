import numpy as np
import pytest

from nncore import TextClassifier
from nncore.labels.duplicates import families, row_fingerprints, sketches
from nncore.text.features import distinct_terms


def augmented(originals, copies):
    """Texts of 20 random words, each in several copies that differ in one word."""
    random = np.random.default_rng(0)
    words = np.repeat(random.integers(0, 10_000, (originals, 20)), copies, 0)
    words[np.arange(len(words)), random.integers(0, 20, len(words))] = random.integers(0, 10_000, len(words))
    return [" ".join(f"w{word}" for word in row) for row in words]


def families_of(texts):
    return families(np.arange(len(texts), dtype=np.uint64), sketches(distinct_terms(texts, True, 2)))


def test_copies_with_small_changes_form_a_family_and_others_do_not():
    found = families_of(augmented(100, 4)).reshape(100, 4)
    assert (found == found[:, :1]).all(1).mean() > 0.85
    assert sum(len(set(row)) for row in found) == len(np.unique(found))


def test_texts_that_are_unrelated_or_follow_a_few_templates_are_left_apart():
    assert families_of(augmented(400, 1)) is None
    assert families_of(augmented(2, 200)) is None


@pytest.mark.filterwarnings(
    "ignore:most texts have near-duplicates", "ignore:the model is no better than guessing"
)
def test_augmented_noise_gives_no_confidence():
    texts, labels = augmented(120, 4), np.repeat(np.random.default_rng(0).integers(0, 3, 120), 4)
    classifier = TextClassifier.train(texts, labels=labels, epochs=3, max_characters=0, final_share=0)
    assert classifier.probabilities(texts).max(1).mean() < 0.75


def test_only_equal_rows_share_a_fingerprint():
    prints = row_fingerprints(np.array([[1, 0], [1, -0.0], [0, 1], [-1, 0], [1e300, 0]]))
    assert prints[0] == prints[1]
    assert len(set(prints)) == 4
