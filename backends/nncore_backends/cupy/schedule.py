"""Works out which launches of a recorded step must wait for which, from the arrays they read and write."""

from collections.abc import Hashable, Iterable, Sequence
from dataclasses import dataclass, field
from typing import Any

from nncore_spec import Array


@dataclass
class _History:
    """What has happened to one allocation since it was last written."""

    owner: Array
    """Held so that the memory outlives the recording, and so that no other array takes its `id`."""
    writer: int | None = None
    readers: list[int] = field(default_factory=list)
    derived: dict[Hashable, Any] = field(default_factory=dict)


class Schedule:
    """Launches are numbered from 0 as they are added. All views of an allocation count as one array."""

    def __init__(self) -> None:
        self.leaves: list[int] = []
        """The launches that no other waits for."""
        self._ancestors: list[int] = []
        """For each launch, a bit for every launch that comes before it."""
        self._barrier: int | None = None
        self._histories: dict[int, _History] = {}

    def add(self, reads: Sequence[Array], writes: Sequence[Array]) -> list[int]:
        """Add a launch, and return the fewest earlier ones that it must wait for."""
        launch = len(self._ancestors)
        read, written = list(map(self._history, reads)), list(map(self._history, writes))
        earlier = {self._barrier, *(history.writer for history in read + written)}
        earlier.update(reader for history in written for reader in history.readers)
        for history in read:
            history.readers.append(launch)
        for history in written:
            history.writer, history.readers, history.derived = launch, [], {}
        return self._append(number for number in earlier if number is not None)

    def add_barrier(self) -> list[int]:
        """Add a launch that may read any array, and writes only new ones. It stands between all others."""
        self._barrier = len(self._ancestors)
        return self._append(self.leaves)

    def derived_from(self, array: Array) -> dict[Hashable, Any]:
        """A place for things computed from the array. It is emptied when the array is next written."""
        return self._history(array).derived

    def _append(self, earlier: Iterable[int]) -> list[int]:
        parents, ancestors = [], 0
        for number in sorted(earlier, reverse=True):
            if not ancestors >> number & 1:
                parents.append(number)
                ancestors |= self._ancestors[number] | 1 << number
        self.leaves = [leaf for leaf in self.leaves if leaf not in parents] + [len(self._ancestors)]
        self._ancestors.append(ancestors)
        return parents

    def _history(self, array: Array) -> _History:
        owner = array if array.base is None else array.base
        return self._histories.setdefault(id(owner), _History(owner))
