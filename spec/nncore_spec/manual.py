"""Writes `OPS.md` from the op records: `python -m nncore_spec.manual > spec/OPS.md`."""

import inspect
import re
import sys
from collections.abc import Iterator
from types import ModuleType
from typing import Any

from nncore_spec import SPEC_VERSION, Backend, primitives, random, scoring_layers, tolerances, types
from nncore_spec.backend import Definitions
from nncore_spec.cases import cases_of
from nncore_spec.composites import class_softmax, optimisers, quantised
from nncore_spec.op import Op
from nncore_spec.random_vectors import SHUFFLE_VECTORS, UNIFORM_VECTORS
from nncore_spec.records import GROUPS, OPS

STRUCTURES = (
    types.Mask,
    types.RowGradient,
    types.Update,
    types.LayerGradients,
    types.ProjectionLoss,
    types.TopK,
    types.Bags,
    scoring_layers.ByteLayer,
    scoring_layers.TableLayer,
    scoring_layers.KnownPairs,
    scoring_layers.PairLayer,
    scoring_layers.DecayedSums,
    scoring_layers.WindowNet,
    scoring_layers.ClassSoftmax,
    scoring_layers.Boosts,
)
PREFACES = {
    module.__name__.replace("composites", "records"): module
    for module in (quantised, class_softmax, optimisers)
}
"""The definitions whose docstrings open their group of records."""


def manual() -> str:
    """The whole of `OPS.md`."""
    blocks = [*_introduction(), *(block for group in GROUPS for block in _group(group)), *_random_numbers()]
    return "\n\n".join(blocks) + "\n"


def is_primitive(op: str) -> bool:
    return op in Definitions.__abstractmethods__


def _introduction() -> Iterator[str]:
    yield f"# The op specification, version {SPEC_VERSION}"
    yield "This page is generated from the op records by `python -m nncore_spec.manual`."
    for kind, primitive, duty in (
        ("primitives", True, "must implement"),
        ("composites", False, "may override"),
    ):
        links = [f"[{op}](#{op})" for op in OPS if is_primitive(op) == primitive]
        yield f"A backend {duty} the {len(links)} **{kind}**: {', '.join(links)}."
    yield "## Conventions"
    yield from (_details(primitives), _doc(primitives.Primitives), _details(Op))
    yield "\n".join(f"- `{each.__name__}({', '.join(each._fields)})`: {_doc(each)}" for each in STRUCTURES)
    yield f"`Memo()`: {_doc(scoring_layers.Memo)}"
    yield "## Tolerances"
    yield _details(tolerances)
    yield "## Recording a step"
    yield f"`record(step)`: {_doc(Backend.record)}"
    yield f"`record_function(function, *examples)`: {_doc(Backend.record_function)}"
    yield f"`record_shared(function, *inputs)`: {_doc(Backend.record_shared)}"


def _group(group: ModuleType) -> Iterator[str]:
    yield f"## {_doc(group).rstrip('.')}"
    if group.__name__ in PREFACES:
        yield _details(PREFACES[group.__name__])
    for op in GROUPS[group]:
        method = getattr(Definitions, op.name)
        yield f"### {op.name}"
        kind = "primitive" if is_primitive(op.name) else "composite"
        yield f"`{op.name}({_parameters(method)})`, a {kind}."
        yield _doc(method)
        yield "\n".join(f"- **{label}:** {text}" for label, text in _facts(op).items() if text)


def _facts(op: Op) -> dict[str, str]:
    faults: dict[str, dict[str, None]] = {}
    for refusal in op.refusals:
        faults.setdefault(refusal.error.__name__, {})[f"`{refusal.argument}` is {refusal.fault}"] = None
    return {
        "Takes": ", ".join(f"`{name}: {pattern}`" for name, pattern in op.takes.items()),
        "Requires": _doc(op.rule) if op.rule else "",
        "Returns": re.sub(r"\w+\[.*?]", r"`\g<0>`", op.returns),
        "Changes in place": ", ".join(f"`{name}`" for name in op.changes),
        "Error cases": "; ".join(f"`{error}` when {', or '.join(each)}" for error, each in faults.items()),
        "Tolerance": op.tolerance.words,
        "Cases": f"{len(cases_of(op))}, in {', '.join(op.variants)}",
    }


def _random_numbers() -> Iterator[str]:
    yield "## Random numbers"
    yield _details(random)
    constants = [f"{name} = {value}" for name, value in vars(random).items() if name.isupper()]
    functions: tuple[Any, ...] = (
        random.mix,
        random.keys,
        random.bits,
        random.uniform_integer,
        random.scramble,
        random.shuffled,
    )
    yield "```python\n" + "\n".join(constants) + "\n\n" + "\n".join(map(inspect.getsource, functions)) + "```"
    for vectors in (UNIFORM_VECTORS, SHUFFLE_VECTORS):
        yield _doc(type(vectors[0]))
        rows = [vectors[0]._fields, ["---"] * len(vectors[0]), *vectors]
        yield "\n".join(f"| {' | '.join(map(str, row))} |" for row in rows)


def _parameters(method: Any) -> str:
    parameters = list(inspect.signature(method).parameters.values())[1:]
    return ", ".join(str(parameter.replace(annotation=parameter.empty)) for parameter in parameters)


def _doc(thing: Any) -> str:
    return inspect.getdoc(thing) or ""


def _details(thing: Any) -> str:
    """The docstring without its summary."""
    return _doc(thing).partition("\n\n")[2]


if __name__ == "__main__":
    sys.stdout.buffer.write(manual().encode())
