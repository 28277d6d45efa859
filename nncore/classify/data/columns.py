"""Decides which columns hold the label, the text and the numbers."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from itertools import filterfalse, islice
from typing import Any

from nncore.classify.data.settings import Columns
from nncore.errors import InputError
from nncore.io.cells import is_flag, is_missing, is_number, is_numeric, shown
from nncore.io.names import LABEL_NAMES, TEXT_NAMES, USUAL_NAMES, folded, listed
from nncore_jit.threads import shared_property

ROW_NUMBER_NAMES = ("", "id", "idx", "index", "unnamed: 0")
SAMPLE_CELLS, SENTENCE_WORDS = 20, 3
HEADER_ADVICE = "if the file has no header, give one such as --column-names label,text or ...,label"


def named_columns(columns: Columns) -> list[str]:
    label = () if columns.label_column is None else (columns.label_column,)
    return [*label, *columns.label_columns, *columns.text_columns, *columns.number_columns]


@dataclass(frozen=True)
class Header:
    """Column names, their file and line for messages, and a function that gives a column's first cells."""

    names: Sequence[str]
    place: str
    sample: Callable[[str], Sequence[Any]]
    may_be_data: bool = False
    """Whether the names are a line of a table, which is an example if the table has no header."""

    def choose(self, given: Columns, trained: Columns | None, labelled: bool) -> Columns:
        """What the user has `given`, else what the model was `trained` with, else what the names suggest."""
        if labelled and self.may_be_data and self._looks_like_data():
            raise self._error("this line looks like an example; if it is the header, rename its columns")
        flags = self._flags(given, trained) if labelled else ()
        label = self._label(given, trained) if labelled and not flags else None
        taken = {label, *self._require(flags, "--label-columns")}
        texts = self._require(given.text_columns, "--text-columns")
        numbers = self._require(given.number_columns, "--number-columns")
        if trained is not None:
            numbers = numbers or self._require(trained.number_columns, "--number-columns")
            if trained.text_columns and not texts:
                texts = self._found(trained.text_columns) or self._text_for(trained, {*taken, *numbers})
            if (len(numbers), bool(texts)) != (len(trained.number_columns), bool(trained.text_columns)):
                raise self._error(
                    f"the model reads {len(trained.number_columns)} columns of numbers and "
                    f"{'some' if trained.text_columns else 'none'} of text, which are not the columns chosen"
                )
        elif not texts and not numbers:
            others = self._others(taken)
            odd = next(filterfalse(self._holds_numbers, others), None)
            if others and odd is None and not self._found(TEXT_NAMES[0]):
                numbers = self._require(others, "--number-columns")
            else:
                texts = self._text(taken, odd)
        if label is not None and given.label_column is None and trained is None:
            self._refuse_one_flag_of_several(label, self._others({label, *texts, *numbers}))
        if both := [name for name in (*texts, *numbers) if name in taken]:
            raise self._error(f"the column {both[0]!r} cannot be both the label and an input")
        return replace(
            given, label_column=label, label_columns=flags, text_columns=texts, number_columns=numbers
        )

    def _looks_like_data(self) -> bool:
        """Whether a name recurs in its column, as a label does, and the rest are numbers or sentences."""
        names = list(filter(None, self.names))
        if len(names) < 2 or names == list(map(str, range(len(names)))):  # That is how pandas names them.
            return False

        def recurs(name: str) -> bool:
            return name in map(str.strip, self.sample(name))

        are_data = (is_number(name) or len(name.split()) >= SENTENCE_WORDS or recurs(name) for name in names)
        return all(are_data) and any(map(recurs, names))

    def _flags(self, given: Columns, trained: Columns | None) -> tuple[str, ...]:
        """The labels that have a column each."""
        if given.label_columns or given.label_column is not None or trained is None:
            return given.label_columns
        return trained.label_columns if self._found(trained.label_columns) else ()

    def _label(self, given: Columns, trained: Columns | None) -> str:
        if given.label_column is not None:
            option = "--label-columns, which takes several" if "," in given.label_column else "--label-column"
            return self._require([given.label_column], option)[0]
        trained_name = () if trained is None or trained.label_column is None else (trained.label_column,)
        inputs = {*self._found(given.text_columns), *self._found(given.number_columns)}
        if usual := self._usual((trained_name, *LABEL_NAMES), inputs, "the label", "--label-column"):
            return usual[0]
        inputs = inputs or set(self._usual(TEXT_NAMES, (), "the text", "--text-columns"))
        if inputs and len(others := self._others(inputs)) == 1:
            return self._require(others, "--label-column")[0]
        advice = "name it with --label-column"
        if sum(map(self._holds_flags, self._others(()))) > 1:
            advice += ", or if each label has a column of 0 and 1, name those with --label-columns"
        raise self._error(f"cannot tell which column holds the label; {advice}")

    def _refuse_one_flag_of_several(self, label: str, unread: Sequence[str]) -> None:
        """Among columns of 0 and 1, `class` or `topic` may be just the name of one label."""
        if unread and folded(label) in LABEL_NAMES[1] and all(map(self._holds_flags, (label, *unread))):
            raise self._error(
                f"{label!r} and {unread[0]!r} both hold 0 and 1; name the label with --label-column, "
                "or if each label has a column, name those with --label-columns"
            )

    def _text_for(self, trained: Columns, taken: set[str | None]) -> tuple[str, ...]:
        """A model reads no column of a strange name, which might as well hold labels or dates."""
        if usual := self._usual(TEXT_NAMES, taken, "the text", "--text-columns"):
            return usual
        raise self._error(
            f"the model reads {listed(trained.text_columns)}; name the text with --text-columns"
        )

    def _text(self, taken: set[str | None], odd: str | None = None) -> tuple[str, ...]:
        """`odd` is the column that kept the others from being read as a table of numbers."""
        if usual := self._usual(TEXT_NAMES, taken, "the text", "--text-columns"):
            return usual
        # A lone column with a strange name is more likely a text in a file with no header.
        if len(others := self._others(taken)) == 1 and len(self.names) > 1:
            return self._require(others, "--text-columns")
        cause = "" if odd is None else f", since {shown(odd)} does not hold numbers"
        raise self._error(
            f"cannot tell which columns to read{cause}; name them with --text-columns or --number-columns"
        )

    def _usual(self, ranks: Sequence[Sequence[str]], taken: Any, role: str, option: str) -> tuple[str, ...]:
        for rank in ranks:
            wanted = set(map(folded, rank))
            found = tuple(name for name in self.names if folded(name) in wanted and name not in taken)
            if len(found) > 1:
                raise self._error(f"{role} may be in {found[0]!r} or in {found[1]!r}; choose with {option}")
            if found:
                return found
        return ()

    def _others(self, taken: Any) -> list[str]:
        return [name for name in self.names if name not in taken and folded(name) not in ROW_NUMBER_NAMES]

    def _holds_flags(self, name: str) -> bool:
        return all(map(is_flag, self.sample(name)))

    def _holds_numbers(self, name: str) -> bool:
        cells = list(islice(filterfalse(is_missing, self.sample(name)), SAMPLE_CELLS))
        return 2 * sum(map(is_numeric, cells)) >= len(cells)

    def _found(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """The file's spelling of the wanted names, or nothing unless it has them all."""
        return self._require(wanted, "") if all(folded(name) in self._spellings for name in wanted) else ()

    @shared_property
    def _spellings(self) -> dict[str, list[str]]:
        spellings: dict[str, list[str]] = {}
        for name in self.names:
            spellings.setdefault(folded(name), []).append(name)
        return spellings

    def _require(self, wanted: Sequence[str], option: str) -> tuple[str, ...]:
        spellings = self._spellings
        for name in wanted:
            if folded(name) not in spellings:
                raise self._error(f"there is no column {shown(name)}; see {option}")
            if len(spellings[folded(name)]) > 1:
                raise self._error(f"two columns are called {shown(name)}; rename one")
        return tuple(spellings[folded(name)][0] for name in wanted)

    def _error(self, problem: str) -> InputError:
        is_known = not USUAL_NAMES.union(filter(None, ROW_NUMBER_NAMES)).isdisjoint(self._spellings)
        may_lack_header = self.may_be_data and (not is_known or self._looks_like_data())
        return InputError(
            f"{self.place}: {problem} (it has {listed(self.names)})" + f"; {HEADER_ADVICE}" * may_lack_header
        )
