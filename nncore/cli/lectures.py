"""`nncore lectures`."""

import json
from typing import TYPE_CHECKING, Annotated, Any, Literal

import typer

from nncore.cli.options import BackendOption, JsonOption
from nncore.cli.output import print_facts, say
from nncore.registry import get_backend

if TYPE_CHECKING:
    from nncore.lectures import Outcome

DTypeOption = Annotated[
    Literal["float32", "float64"] | None, typer.Option(help="Compute in this dtype only. Default: both.")
]


def lectures(backend: BackendOption = None, dtype: DTypeOption = None, as_json: JsonOption = False) -> None:
    """Compute the lectures' worked examples, and show each beside the value on its slide."""
    from nncore.lectures import DTYPES, run_example
    from nncore_spec.lecture_examples import ERRATA, EXAMPLES

    ops, dtypes = get_backend(backend), DTYPES if dtype is None else (dtype,)
    results = [[run_example(example, each, ops) for each in dtypes] for example in EXAMPLES]
    passed = sum(all(outcome.passed for outcome in outcomes) for outcomes in results)
    if as_json:
        print(
            json.dumps(
                [{"backend": ops.name, **_record(outcome)} for outcomes in results for outcome in outcomes]
            )
        )
    else:
        for outcomes in results:
            _print_example(outcomes)
        print("", *(f"Erratum {erratum.number}: {erratum.reason}" for erratum in ERRATA), sep="\n")
    say(f"{passed} of {len(results)} examples passed on {ops.name}.")
    if passed < len(results):
        raise typer.Exit(1)


def _print_example(outcomes: list["Outcome"]) -> None:
    example = outcomes[0].example
    facts = {}
    if example.printed is not None:
        facts["printed"] = example.printed
        if example.erratum is not None:
            facts["printed"] += (
                f"  ({'differs: ' if example.misprints else 'see '}erratum {example.erratum.number})"
            )
    for outcome in outcomes:
        verdict = "ok" if outcome.passed else f"FAILED: {outcome.problem}"
        facts[outcome.dtype] = f"{_digits(outcome.computed)}  {verdict}"
    print(f"{example.source}: {example.statement}")
    print_facts(facts, as_json=False, indent="    ")


def _digits(value: Any) -> str:
    if isinstance(value, list):
        return f"[{', '.join(map(_digits, value))}]"
    return f"{value:.7g}" if isinstance(value, float) else str(value)


def _record(outcome: "Outcome") -> dict[str, Any]:
    example = outcome.example
    return {
        "name": example.name,
        "source": example.source,
        "statement": example.statement,
        "dtype": outcome.dtype,
        "printed": json.loads(example.printed or "null"),
        "exact": json.loads(example.exact),
        # JSON has no NaN or infinity, so they become null.
        "computed": json.loads(json.dumps(outcome.computed), parse_constant=lambda _: None),
        "erratum": example.erratum and example.erratum.reason,
        "passed": outcome.passed,
        "problem": outcome.problem,
    }
