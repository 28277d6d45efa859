"""Shows a classifier's explanations and audits to a reader."""

import re
from collections.abc import Iterator, Sequence

from rich.text import Text

from nncore.classify.auditing import Suspect
from nncore.classify.explaining import Explanation, Reason, TellingReason
from nncore.cli.output import printable
from nncore.labels.label_sets import Label, name_of_label

FOR, AGAINST = "green", "red"
STRONG_SHARE = 0.5
"""A reason with this share of the strongest one's weight is bold."""
SUSPECT_CHARACTERS = 200


def highlighted(explanation: Explanation, count: int) -> Text:
    """The label, the text with its `count` strongest reasons on each side in colour, and their weights."""
    sides = {FOR: explanation.supporting(count), AGAINST: explanation.opposing(count)}
    strongest = max((abs(reason.weight) for reason in explanation.reasons), default=0)
    lines = [Text.assemble((_named([explanation.label]), "bold"), f"  {explanation.probability:.3f}")]
    if explanation.text:
        # One character for one, so that the spans still hold.
        text = Text(re.sub(r"[\s\x00-\x1f\x7f-\x9f]", " ", explanation.text))
        for colour, reasons in sides.items():
            for reason in reasons:
                style = (
                    f"bold underline {colour}" if abs(reason.weight) >= STRONG_SHARE * strongest else colour
                )
                for span in reason.spans:
                    text.stylize(style, *span)
        lines.append(Text("  ") + text)
    for heading, (colour, reasons) in zip(("for    ", "against"), sides.items(), strict=True):
        if reasons:
            lines.append(Text.assemble("  ", (heading, colour), "  ", _listed(reasons)))
    return Text("\n").join(lines)


def summary_line(label: Label, reasons: Sequence[TellingReason]) -> str:
    return f"{_named([label])}\t{_listed(reasons)}"


def suspect_lines(suspects: Sequence[Suspect], with_source: bool) -> Iterator[str]:
    """A table, with tabs between its cells."""
    yield "\t".join(
        ["file"] * with_source + ["line", "label", "probability", "suggested", "probability", "text"]
    )
    for suspect in suspects:
        text = " ".join((suspect.text or "").split())
        cells = [
            *[suspect.source] * with_source,
            str(suspect.line),
            _named(suspect.labels),
            f"{suspect.probability:.4f}",
            _named(suspect.suggested),
            f"{suspect.suggested_probability:.4f}",
            text[:SUSPECT_CHARACTERS] + "…" * (len(text) > SUSPECT_CHARACTERS),
        ]
        yield "\t".join(map(printable, cells))


def _named(labels: Sequence[Label]) -> str:
    return printable(",".join(map(name_of_label, labels)))


def _listed(reasons: Sequence[Reason | TellingReason]) -> str:
    """A column's name is in brackets, which no word can have."""
    names = (reason.name if reason.kind == "word" else f"[{reason.name}]" for reason in reasons)
    return printable(
        "  ".join(f"{name} {reason.weight:+.2f}" for name, reason in zip(names, reasons, strict=True))
    )
