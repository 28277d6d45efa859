"""Writes a graph in Graphviz's DOT language or in Mermaid's."""

import math
import re
from collections.abc import Iterator, Mapping
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from nncore.autograd import Tensor
from nncore.errors import SettingError
from nncore.graph.tracing import MAX_ELEMENTS, Edge, Graph, Node, trace_graph
from nncore_spec import Shape

DOT_ESCAPES = str.maketrans({"\\": "\\\\", '"': '\\"', "&": "&amp;"})
MERMAID_SYNTAX = re.compile(
    r"""["#$%&*:;<>@\\_`{|}~!]  # Mermaid's own syntax, HTML and inline Markdown
    | (?<=\])\(                 # a link
    | (?<=www)\.                # a bare address
    | ^[-+\ ] | (?<=\d)[.)](?=\ )  # a list or a block of code
    """,
    re.VERBOSE,
)


def draw_graph(
    result: Tensor,
    names: Mapping[str, Tensor] | None = None,
    *,
    format: Literal["dot", "mermaid"] = "dot",
    named_only: bool = False,
) -> str:
    """The graph that led to `result`, as text for Graphviz or Mermaid.

    Nodes show values and gradients, and edges show local derivatives. `names` and `named_only` are as
    for `trace_graph`. Whatever a name holds, it is drawn as text. Between vectors, a derivative is the
    Jacobian, with a row for each output. Gradients appear only if the result is one number.

    >>> w = Tensor(3, requires_grad=True, name="w")
    >>> square = w * w
    >>> print(draw_graph(square, {"z": square}, format="mermaid"))
    flowchart LR
        n0(["w<br>value 3<br>∂z/∂w = 6"])
        n1["z = w²<br>value 9<br>∂z/∂z = 1"]
        n0 -->|"∂z/∂w = 6"| n1
    """
    writers = {"dot": _dot, "mermaid": _mermaid}
    if format not in writers:
        raise SettingError(f"the format must be dot or mermaid, not {format!r}")
    graph = trace_graph(result, names, named_only=named_only)
    # Nodes go by number, so that a name is never more than a label.
    return "\n".join(writers[format](graph, {node: f"n{i}" for i, node in enumerate(graph.nodes)}))


def _dot(graph: Graph, ids: Mapping[Node, str]) -> Iterator[str]:
    def label(lines: list[str]) -> str:
        return '"' + "\\n".join(_visible(line).translate(DOT_ESCAPES) for line in lines) + '"'

    yield "digraph {"
    yield "    rankdir=LR"
    yield "    node [shape=box, fontname=Helvetica, margin=0.15]"
    yield "    edge [fontname=Helvetica]"
    for node in graph.nodes:
        style = "rounded" if node.formula is None else "solid"
        yield f"    {ids[node]} [style={style}, label={label(_node_lines(node, graph))}]"
    for edge in graph.edges:
        yield f"    {ids[edge.source]} -> {ids[edge.target]} [label={label(_edge_lines(edge))}]"
    yield "}"


def _mermaid(graph: Graph, ids: Mapping[Node, str]) -> Iterator[str]:
    def label(lines: list[str]) -> str:
        escaped = (MERMAID_SYNTAX.sub(lambda found: f"#{ord(found[0])};", _visible(line)) for line in lines)
        return '"' + "<br>".join(escaped) + '"'

    yield "flowchart LR"
    for node in graph.nodes:
        box = f"[{label(_node_lines(node, graph))}]"
        yield f"    {ids[node]}({box})" if node.formula is None else f"    {ids[node]}{box}"
    for edge in graph.edges:
        arrow = f"-->|{label(lines)}|" if (lines := _edge_lines(edge)) else "-->"
        yield f"    {ids[edge.source]} {arrow} {ids[edge.target]}"


def _node_lines(node: Node, graph: Graph) -> list[str]:
    lines = [node.name if node.formula is None else f"{node.name} = {node.formula}"]
    lines += [f"shape {_size(node.shape)}"] if node.value is None else _rows("value", node.value)
    if node.gradient is not None:
        lines += _rows(f"∂{graph.nodes[-1].name}/∂{node.name} =", node.gradient)
    return lines


def _edge_lines(edge: Edge) -> list[str]:
    if edge.derivative is None:
        return []
    size, prefix = math.prod(edge.target.shape), f"∂{edge.target.name}/∂{edge.source.name} ="
    jacobian = edge.derivative.reshape(size, -1)
    if size > 1 and np.array_equal(jacobian, np.diag(jacobian.diagonal())):
        return _rows(f"{prefix} diag", jacobian.diagonal())
    if jacobian.size <= MAX_ELEMENTS:
        return _rows(prefix, jacobian.squeeze())
    return [f"{prefix} a {_size(jacobian.shape)} matrix"]


def _rows(prefix: str, array: NDArray[Any]) -> list[str]:
    """The numbers after `prefix`. A matrix gets a line for each row, which keeps the drawing narrow."""
    if array.ndim > 1 and len(array) > 1:
        return [prefix, *map(_numbers, array)]
    return [f"{prefix} {_numbers(array)}"]


def _numbers(array: NDArray[Any]) -> str:
    if array.ndim:
        return f"[{', '.join(map(_numbers, array))}]"
    return f"{array + 0:.4g}" if array.dtype.kind == "f" else str(array)  # Adding 0 turns −0 into 0.


def _size(shape: Shape) -> str:
    return "×".join(map(str, shape))


def _visible(text: str) -> str:
    """Replace each character that has no glyph, such as a line break, by its code point."""
    return "".join(letter if letter.isprintable() else f"U+{ord(letter):04X}" for letter in text)
