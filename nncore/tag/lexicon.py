"""Turns each word into a bag of table rows: those of its spelling, and of the tags that its relatives had.

A word has four relatives in the tag dictionary: itself, its lower case in any spelling, and the longest
known words that begin and end it. So "walked" learns from "walk", and "Haustür" from "Tür".
"""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from nncore.tag.features import (
    MAX_KEYS,
    MAX_LETTERS,
    WORD,
    Alphabet,
    alphabet,
    as_text,
    exact_key,
    key_of,
    keys_of,
    spelling_keys,
)
from nncore.text.array_types import Integers, Keys
from nncore.text.key_table import ABSENT, KeyArrays, KeyTable, find_slot, number_keys
from nncore.text.ragged import Ragged
from nncore_jit.host import kernel
from nncore_spec import Bags

BOUNDARY = ""
"""Word 0. It stands before and after every sentence."""
ITSELF, LOWER_CASE, STEM, HEAD = range(RELATIVES := 4)
MIN_STEM, MAX_ENDING, MIN_HEAD = 3, 4, 4
MAX_CLASSES = 8
"""Only the commonest classes of a form are listed."""
MAX_ENTRIES = MAX_KEYS + RELATIVES * MAX_CLASSES


class Dictionary(NamedTuple):
    """Form f was seen in the classes from `offsets[f]` up to `offsets[f + 1]`."""

    offsets: Integers
    classes: Integers
    weights: NDArray[np.float32]


class Tables(NamedTuple):
    """A lexicon as kernels take it."""

    alphabet: Alphabet
    features: KeyArrays
    forms: KeyArrays
    dictionary: Dictionary
    classes: int
    summed_words: int
    """Each word numbered below this has one row, after all others, with the sum of its bag."""


class Lexicon:
    """The words of the training text, and the `features` that have a row each.

    After those rows come one for each relative and class. `words` must be distinct and composed.
    """

    def __init__(self, words: Sequence[str], classes: int) -> None:
        self.words, self.classes, self.features, self._forms = words, classes, KeyTable(), KeyTable()
        exact, self._keys, self._offsets = keys_of(as_text(words))
        self._forms.add(exact)
        if len(self._forms) != len(words):
            raise ValueError("the lexicon lists a word twice")
        self._lower_forms = self._forms.add(self._keys[self._offsets[:-1]])

    @property
    def rows(self) -> int:
        return len(self.features) + RELATIVES * self.classes

    def choose_features(self, counts: Integers, min_count: int) -> Keys:
        """The keys of the features that are common enough, when each word occurs so many times."""
        everything = KeyTable()
        totals = np.bincount(everything.add(self._keys), np.repeat(counts, np.diff(self._offsets)))
        return everything.keys[totals >= min_count]

    def tables(self, seen: Integers) -> Tables:
        """`seen` is (n, 3): a word, a class, and how often they went together."""
        words, classes, counts = seen.T
        forms = np.append(words, self._lower_forms[words])
        pairs, places = np.unique(forms * self.classes + np.tile(classes, 2), return_inverse=True)
        counts, (forms, classes) = np.bincount(places, np.tile(counts, 2)), np.divmod(pairs, self.classes)
        shares = counts / (np.bincount(forms, counts)[forms] + 0.5)
        order = np.lexsort((-counts, forms))
        listed = Ragged.of_sizes(order, np.bincount(forms, minlength=len(self._forms)))
        listed = listed.keeping(listed.positions() < MAX_CLASSES)
        dictionary = Dictionary(listed.offsets, classes[listed.ids], np.sqrt(shares[listed.ids], dtype="f4"))
        arrays = self.features.arrays, self._forms.arrays
        return Tables(alphabet(), *arrays, dictionary, self.classes, summed_words=0)


def empty_bags(words: int) -> Bags:
    """Room for the bags of any words of this number."""
    entries = words * MAX_ENTRIES
    return Bags(np.empty(entries, np.int64), np.empty(entries, np.float32), np.zeros(words + 1, np.int64))


def scratch() -> tuple[NDArray[np.uint32], Keys]:
    return np.empty(MAX_LETTERS, np.uint32), np.empty(MAX_KEYS, np.uint64)


def bags_of(tables: Tables, words: Sequence[str]) -> Bags:
    ids, weights, offsets = bags = empty_bags(len(words))
    entries = fill_bags(tables, as_text(words), *scratch(), bags)
    return Bags(ids[:entries], weights[:entries], offsets)


@kernel
def fill_bags(tables: Tables, text: bytes, letters: NDArray[np.uint32], keys: Keys, bags: Bags) -> int:
    """Fill a bag for each word of `text`, leave any further bags empty, and return the number of entries."""
    start = end = 0
    for word in range(len(bags.offsets) - 1):
        if start < len(text):
            key, stop = exact_key(text, start)
            form = _number(tables.forms, key)
            if 0 <= form < tables.summed_words:
                bags.ids[end] = tables.features.size[0] + RELATIVES * tables.classes + form
                bags.weights[end], end = 1, end + 1
            else:
                count, length = spelling_keys(tables.alphabet, text, start, letters, keys)
                end = _add_word(tables, key, keys[:count], letters[:length], bags, end)
            start = stop + 1
        bags.offsets[word + 1] = end
    return end


@kernel
def _add_word(
    tables: Tables, exact: np.uint64, keys: Keys, letters: NDArray[np.uint32], bags: Bags, end: int
) -> int:
    number_keys(tables.features, keys, False, bags.ids[end:])
    for i in range(end, end + len(keys)):
        row, bags.ids[i] = bags.ids[i], 0  # It may become padding, which must be in range.
        bags.ids[end], bags.weights[end] = max(row, 0), 1
        end += row != ABSENT
    end = _add_classes(tables, ITSELF, exact, bags, end)
    end = _add_classes(tables, LOWER_CASE, keys[0], bags, end)
    length, without_stem = len(letters), end
    stop, start = length - 1, 1
    while end == without_stem and stop >= MIN_STEM and length - stop <= MAX_ENDING:
        end, stop = _add_classes(tables, STEM, key_of(WORD, letters, 0, stop), bags, end), stop - 1
    without_head = end
    while end == without_head and length - start >= MIN_HEAD:
        end, start = _add_classes(tables, HEAD, key_of(WORD, letters, start, length), bags, end), start + 1
    return end


@kernel
def _add_classes(tables: Tables, relative: int, key: np.uint64, bags: Bags, end: int) -> int:
    """Add an entry for each class of the form with this key, and return the new `end`."""
    form, (offsets, classes, weights) = _number(tables.forms, key), tables.dictionary
    if form == ABSENT:
        return end
    first_row = tables.features.size[0] + relative * tables.classes
    for i in range(offsets[form], offsets[form + 1]):
        bags.ids[end], bags.weights[end], end = first_row + classes[i], weights[i], end + 1
    return end


@kernel
def _number(table: KeyArrays, key: np.uint64) -> int:
    return int(np.int64(table.slots[find_slot(table.slots, table.keys, key, key, 0)]))
