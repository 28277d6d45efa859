"""How much each feature counts in a text's bag: more if it is rare, and more if it tells the labels apart."""

import numpy as np
from numpy.typing import NDArray

from nncore.classify import presets
from nncore.classify.features.corpus import FeatureCorpus
from nncore.classify.settings import ClassifierSettings
from nncore.text.array_types import Integers
from nncore.text.ragged import Ragged
from nncore_jit.host import kernel


def feature_weights(
    corpus: FeatureCorpus, labels: Ragged, examples: Integers, settings: ClassifierSettings
) -> NDArray[np.float32]:
    """(features,) weights idf^p · (0.01 + skew)^q from these examples, and 0 for a feature that they lack.

    The skew is the Euclidean distance between the labels' distribution given the feature and the overall one.
    """
    chosen = labels.take(examples)
    owners = chosen.spread(examples)
    by_label = Ragged.of_sizes(owners[np.argsort(chosen.ids, kind="stable")], np.bincount(chosen.ids))
    lengths = corpus.texts.sizes[owners] + 1
    shares = np.bincount(chosen.ids, lengths) / float(lengths.sum())

    features, terms = len(corpus.keys), len(corpus.terms)
    sums, work = np.zeros((features, 4)), np.zeros((terms, 2), np.int64)
    _count(*by_label.arrays, *corpus.texts.arrays, *corpus.terms.arrays, shares, work, sums)
    total, squares, along = sums[:, 1:].T
    distance = np.sqrt(np.maximum(squares - 2 * total * along + total**2 * (shares @ shares), 0))
    skew = distance / (total + presets.PRIOR_EXAMPLES)

    counts = corpus.counts(examples)
    idf = 1 + np.log((1 + len(examples)) / (1 + np.minimum(counts, len(examples))))
    weights = idf**settings.idf_power * (presets.SKEW_FLOOR + skew) ** settings.skew_power * (counts > 0)
    weights[corpus.is_characters] *= presets.CHARACTERS_WEIGHT
    weights[~(corpus.is_characters | corpus.is_word)] *= settings.ngram_weight
    return np.asarray(weights, np.float32)


@kernel
def _count(
    examples: Integers,
    label_offsets: Integers,
    terms: Integers,
    text_offsets: Integers,
    features: Integers,
    term_offsets: Integers,
    shares: NDArray[np.float64],
    work: Integers,
    sums: NDArray[np.float64],
) -> None:
    """With c the count of a feature under a label, put Σ c, Σ c² and Σ c·share in `sums[feature, 1:]`.

    Column 0 of `sums` holds c for the label in hand. The columns of `work` hold each term's count under that
    label, and a list of those terms.
    """
    for label in range(len(label_offsets) - 1):
        found = 0
        for place in range(label_offsets[label], label_offsets[label + 1]):
            for i in range(text_offsets[examples[place]], text_offsets[examples[place] + 1]):
                term = terms[i]
                if work[term, 0] == 0:
                    work[found, 1] = term
                    found += 1
                work[term, 0] += 1
        for j in range(found):
            term = work[j, 1]
            for i in range(term_offsets[term], term_offsets[term + 1]):
                sums[features[i], 0] += work[term, 0]
        for j in range(found):
            term = work[j, 1]
            work[term, 0] = 0
            for i in range(term_offsets[term], term_offsets[term + 1]):
                feature = features[i]
                count, sums[feature, 0] = sums[feature, 0], 0
                sums[feature, 1] += count
                sums[feature, 2] += count * count
                sums[feature, 3] += count * shares[label]
