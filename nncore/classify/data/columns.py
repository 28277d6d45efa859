"""Decides which columns hold the label and the inputs."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from typing import Any

from nncore.classify.data.kinds import ROW_NUMBER_NAMES, with_kinds
from nncore.classify.data.settings import ALL_OTHERS, INPUT_KINDS, Columns
from nncore.errors import InputError, warn
from nncore.io.cells import is_flag, is_number, shown
from nncore.io.names import LABEL_NAMES, TEXT_NAMES, USUAL_NAMES, folded, listed
from nncore_jit.threads import shared_property

SENTENCE_WORDS = 3
HEADER_ADVICE = "if the file has no header, give one such as --column-names label,text or ...,label"


def named_columns(columns: Columns) -> list[str]:
    label = () if columns.label_column is None else (columns.label_column,)
    return [*label, *columns.label_columns, *columns.text_columns, *columns.table_columns]


@dataclass(frozen=True)
class Header:
    """Column names, their file and line for messages, and a function that gives a column's first cells."""

    names: Sequence[str]
    place: str
    sample: Callable[[str], Sequence[Any]]
    may_be_data: bool = False
    """Whether the names are a line of a table, which is an example if the table has no header."""
    omits_missing: bool = False
    """Whether a record may simply lack a field that has no value, as in JSON."""
    is_whole: bool = False
    """Whether `sample` gives all the data."""
    is_from_python: bool = False

    def choose(
        self, given: Columns, trained: Columns | None, labelled: bool, sole_kind: str | None = None
    ) -> Columns:
        """What the user has `given`, else what the model was `trained` with, else what the names suggest.

        If no input is given, a `sole_kind` goes to all the columns, or for text to one with a usual name.
        """
        if labelled and self.may_be_data and self._looks_like_data():
            raise self._error("this line looks like an example; if it is the header, rename its columns")
        flags = self._flags(given, trained) if labelled else ()
        label = self._label(given, trained) if labelled and not flags else None
        taken = {label, *self._require(flags, "--label-columns")}
        named = self._require_kinds(given, taken)
        columns = replace(named, label_column=label, label_columns=flags)
        if trained is not None:
            return self._as_trained(columns, trained, taken)
        if label is not None and given.label_column is None:
            self._refuse_one_flag_of_several(label, columns)
        if sole_kind is not None and not any(columns.inputs.values()):
            usual = (
                self._usual(TEXT_NAMES, taken, "the text", "--text-columns") if sole_kind == "text" else ()
            )
            columns = columns.with_inputs({sole_kind: usual or self._others(taken)})
        return self._inferred(columns, taken)

    def _require_kinds(self, given: Columns, labels: set[str | None]) -> Columns:
        """The input columns that the user has named, as the data spells them."""
        inputs = {kind: self._require(names, f"--{kind}-columns") for kind, names in given.inputs.items()}
        roles = dict.fromkeys(labels, "the label")
        for kind, names in (*inputs.items(), ("ignore", self._present(given.ignore_columns))):
            for name in names:
                if roles.setdefault(name, role := f"in --{kind}-columns") != role:
                    raise self._error(f"the column {name!r} cannot be both {roles[name]} and {role}")
        return given.with_inputs(inputs)

    def _as_trained(self, named: Columns, trained: Columns, labels: set[str | None]) -> Columns:
        """The model's columns, but for each kind of which the user has `named` others."""
        inputs = trained.inputs
        for kind, names in named.inputs.items():
            count = len(inputs[kind])
            if names and (count > 0 if kind == "text" else len(names) == count):
                inputs[kind] = names
            elif not set(map(folded, names)) <= set(map(folded, inputs[kind])):
                raise self._error(
                    f"the model reads {count} {kind} column{'s' * (count != 1)}, which are not those chosen"
                )
        table = trained.with_inputs(inputs).table_columns
        if trained.text_columns and not named.text_columns:
            taken = {*labels, *self._present(table)}
            inputs["text"] = self._found(trained.text_columns) or self._text_for(trained, taken)
        absent = [name for name in table if folded(name) not in self._spellings]
        if absent and (trained.text_columns or (self.omits_missing and len(absent) < len(table))):
            warn(f"{self.place} lacks the model's {listed(absent)}; such values count as missing")
        else:
            self._require(absent, "the model's columns in `nncore info`")
        for kind in INPUT_KINDS[1:]:
            inputs[kind] = tuple((self._found([name]) or (name,))[0] for name in inputs[kind])
        return named.with_inputs(inputs)

    def _inferred(self, named: Columns, labels: set[str | None]) -> Columns:
        """Each column that the user has not `named` is taken as its cells suggest."""
        wanted = [name for name in named.ignore_columns if name != ALL_OTHERS]
        ignored = self._require(wanted, "--ignore-columns")
        taken = {*labels, *ignored, *named.text_columns, *named.table_columns}
        rest = [name for name in self.names if name not in taken]
        if ALL_OTHERS in named.ignore_columns:
            ignored, rest = (*ignored, *rest), []
        self._require([name for name in rest if folded(name)], "")  # No two may have one name.
        columns = with_kinds(replace(named, ignore_columns=ignored), rest, self.sample, self.is_whole)
        if not any(columns.inputs.values()):
            raise self._error("no column is left to learn from; name some, as with --text-columns")
        return columns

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
        inputs = {*self._found(given.text_columns), *self._found(given.table_columns)}
        if usual := self._usual((trained_name, *LABEL_NAMES), inputs, "the label", "--label-column"):
            return usual[0]
        inputs = inputs or set(self._usual(TEXT_NAMES, (), "the text", "--text-columns"))
        if inputs and len(others := self._others({*inputs, *self._present(given.ignore_columns)})) == 1:
            return self._require(others, "--label-column")[0]
        advice = "name it with --label-column" + ", or pass labels=" * self.is_from_python
        if sum(map(self._holds_flags, self._others(()))) > 1:
            advice += ", or if each label has a column of 0 and 1, name those with --label-columns"
        raise self._error(f"cannot tell which column holds the label; {advice}")

    def _refuse_one_flag_of_several(self, label: str, named: Columns) -> None:
        """Beside a text and other columns of 0 and 1, `class` or `topic` may be the name of one label."""
        if not (texts := named.text_columns or self._present([*TEXT_NAMES[0], *TEXT_NAMES[1]])):
            return
        unread = self._others({label, *texts, *named.table_columns, *self._present(named.ignore_columns)})
        if unread and folded(label) in LABEL_NAMES[1] and all(map(self._holds_flags, (label, *unread))):
            raise self._error(
                f"{label!r} and {unread[0]!r} both hold 0 and 1; name the label with --label-column, "
                "or if each label has a column, name those with --label-columns"
            )

    def _text_for(self, trained: Columns, taken: set[str | None]) -> tuple[str, ...]:
        """A model reads no column of a strange name, which might as well hold labels or dates."""
        if usual := self._usual(TEXT_NAMES, taken, "the text", "--text-columns"):
            if len(trained.text_columns) > 1:
                warn(f"the model reads {listed(trained.text_columns)}, but gets only {usual[0]!r}")
            return usual
        raise self._error(
            f"the model reads {listed(trained.text_columns)}; name the text with --text-columns"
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

    def _present(self, wanted: Sequence[str]) -> tuple[str, ...]:
        """The file's spelling of those of the wanted names that it has."""
        return tuple(own for name in wanted for own in self._spellings.get(folded(name), ()))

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
