"""The names that columns usually have, and how two spellings of a name are matched."""

from collections.abc import Sequence
from functools import lru_cache
from itertools import count

from nncore.io.cells import shown
from nncore.io.unicode import composed

TEXT = "text"
"""The one column of plain lines."""
TEXT_NAMES = (
    (TEXT,),
    ("sentence", "content", "body", "review", "message", "comment", "utterance", "question"),
)
LABEL_NAMES = (
    ("label", "labels"),
    ("category", "class", "target", "intent", "tag", "tags", "sentiment", "topic"),
)
"""The usual names, in two ranks. Two names of the same rank in one file are ambiguous."""
USUAL_NAMES = frozenset(name for rank in (*TEXT_NAMES, *LABEL_NAMES) for name in rank)
NAMES_SHOWN = 12


@lru_cache(1 << 16)
def folded(name: str) -> str:
    """A column's name without regard to case, spacing or the form of its accents."""
    return " ".join(composed(name.casefold()).replace("\ufeff", "").split())


def distinct(names: Sequence[str]) -> list[str]:
    """Names for a format in which none may recur. They are numbered as pandas numbers them.

    >>> distinct(["a", "b", "a", "a.1"])
    ['a', 'b', 'a.2', 'a.1']
    """
    taken, result = set(names), dict[str, None]()
    for name in names:
        if name in result:
            name = next(new for number in count(1) if (new := f"{name}.{number}") not in taken)
            taken.add(name)
        result[name] = None
    return list(result)


def listed(names: Sequence[str]) -> str:
    """The first few names, for a message."""
    return (", ".join(map(shown, names[:NAMES_SHOWN])) or "none") + ", ..." * (len(names) > NAMES_SHOWN)
