"""The worked examples of the two lectures, as data.

R is Navid Rekab-Saz, *Neural Networks – a Walkthrough* (JKU), and H is Julia Hockenmaier, *Lecture 7:
Introduction to Neural Networks* (UIUC CS447). The number after the letter is the slide.

Values are JSON text, so that their digits stay as written. Exact ones that do not end are given to twenty
significant digits, from decimal arithmetic in which no backend took part.
"""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any


@dataclass(frozen=True)
class Erratum:
    """A place where a slide contradicts itself. Each way to read it is an example of its own."""

    number: int
    reason: str


@dataclass(frozen=True)
class Example:
    """One calculation on a slide."""

    name: str
    source: str
    statement: str
    calculation: str
    """The kind of calculation, whose inputs are `given`."""
    given: Mapping[str, Any]
    printed: str | None
    """What the slide shows, or None where it gives only a formula."""
    exact: str
    erratum: Erratum | None = None
    misprints: tuple[int, ...] = ()
    """The places, counted in row-major order, at which the printed value is wrong under this reading."""


TWO_MATRICES = Erratum(
    1,
    "R20 prints W twice. The second printing ends its first row in −1, which makes the last element of v −4. "
    "The slide then feeds −3 to the activations, but its sigmoid result 0.018 is sigmoid(−4).",
)
TWO_FORMULAS = Erratum(2, "R22 states z = 2·w₂² + x·w₁ + w₀, but the graph on R23–28 uses 2·x·w₁.")
SHORT_TOTAL = Erratum(
    3, "The dense total on H25 leaves out b₁ (300), and the embeddings (3,000,000 when they are trained)."
)
STRAY_TOTAL = Erratum(
    4,
    "The one-hot total on H25 does not follow from the slide's own shapes, which give "
    "15,000,000 + 300 + 3,000,000 + 10,000.",
)
ERRATA = (TWO_MATRICES, TWO_FORMULAS, SHORT_TOTAL, STRAY_TOTAL)


def _as_printed(
    name: str,
    source: str,
    statement: str,
    calculation: str,
    given: Mapping[str, Any],
    value: str,
    erratum: Erratum | None = None,
) -> Example:
    """An example whose printed value is the exact one."""
    return Example(name, source, statement, calculation, given, value, value, erratum)


_B = [[2, 3], [0, 1], [1, -1]]

_LINEAR_ALGEBRA = (
    _as_printed(
        "transpose",
        "R6",
        "[[1, 2, 3], [4, 5, 6]] transposed",
        "transpose",
        {"matrix": [[1, 2, 3], [4, 5, 6]]},
        "[[1, 4], [2, 5], [3, 6]]",
    ),
    _as_printed(
        "dot-product", "R7", "[1, 2, 3] · [2, 0, 1]", "product", {"left": [1, 2, 3], "right": [2, 0, 1]}, "5"
    ),
    _as_printed(
        "vector-matrix",
        "R7",
        "[1, 2, 3] · B, with B = [[2, 3], [0, 1], [1, −1]]",
        "product",
        {"left": [1, 2, 3], "right": _B},
        "[5, 2]",
    ),
    _as_printed(
        "matrix-matrix",
        "R7",
        "[[1, 2, 3], [1, 0, 1], [0, 0, 5], [4, 1, 0]] · B",
        "product",
        {"left": [[1, 2, 3], [1, 0, 1], [0, 0, 5], [4, 1, 0]], "right": _B},
        "[[5, 2], [3, 2], [5, -5], [8, 13]]",
    ),
    _as_printed(
        "distribution",
        "R8",
        "the sum of [0.2, 0.3, 0.45, 0.05]",
        "sum",
        {"values": [0.2, 0.3, 0.45, 0.05]},
        "1",
    ),
    _as_printed(
        "net-shapes",
        "R11",
        "the weight shapes of the 3 → 4 → 2 net",
        "net_shapes",
        {"widths": [3, 4, 2]},
        "[[3, 4], [4, 2]]",
    ),
)

_V = [0.5, -0.5, 2, 12, -3]
_PRINTED_V = "[0.5, -0.5, 2, 12, -4]"
_PRINTED_SIGMOID = "[0.62, 0.37, 0.88, 0.99, 0.018]"

_ACTIVATIONS = (
    Example(
        "layer",
        "R20",
        "v = [1, 3] · [[0.5, −0.5, 2, 0, 0], [0, 0, 0, 4, −1]]",
        "product",
        {"left": [1, 3], "right": [[0.5, -0.5, 2, 0, 0], [0, 0, 0, 4, -1]]},
        _PRINTED_V,
        "[0.5, -0.5, 2, 12, -3]",
        TWO_MATRICES,
        misprints=(4,),
    ),
    _as_printed(
        "layer-second-printing",
        "R20",
        "v, with the first row of W ending in −1",
        "product",
        {"left": [1, 3], "right": [[0.5, -0.5, 2, 0, -1], [0, 0, 0, 4, -1]]},
        _PRINTED_V,
        TWO_MATRICES,
    ),
    _as_printed(
        "relu", "R20", "ReLU(v)", "activation", {"x": _V, "activation": "relu"}, "[0.5, 0, 2, 12, 0]"
    ),
    Example(
        "sigmoid",
        "R20",
        "sigmoid(v)",
        "activation",
        {"x": _V, "activation": "sigmoid"},
        _PRINTED_SIGMOID,
        "[0.62245933120185456464, 0.37754066879814543536, 0.88079707797788244406, "
        "0.99999385582539778528, 0.047425873177566780879]",
        TWO_MATRICES,
        misprints=(4,),
    ),
    Example(
        "sigmoid-second-printing",
        "R20",
        "sigmoid(v), with v ending in −4",
        "activation",
        {"x": [*_V[:-1], -4], "activation": "sigmoid"},
        _PRINTED_SIGMOID,
        "[0.62245933120185456464, 0.37754066879814543536, 0.88079707797788244406, "
        "0.99999385582539778528, 0.017986209962091558027]",
        TWO_MATRICES,
    ),
    Example(
        "tanh",
        "R20",
        "tanh(v)",
        "activation",
        {"x": _V, "activation": "tanh"},
        "[0.46, -0.46, 0.96, 0.99, -0.99]",
        "[0.46211715726000975850, -0.46211715726000975850, 0.96402758007581688395, "
        "0.99999999992449730912, -0.99505475368673045133]",
    ),
)

_DRAWN = {"x": 1, "w": [1, 3, 2], "factor": 2}
_STATED = {**_DRAWN, "factor": 1}
_EDGES = [("z", "b"), ("z", "c"), ("b", "a"), ("b", "w₀"), ("a", "x"), ("a", "w₁"), ("c", "w₂")]
_WEIGHTS = ["w₀", "w₁", "w₂"]

_GRAPH = (
    _as_printed(
        "graph-values",
        "R25",
        "a = 2·x·w₁, b = a + w₀, c = w₂² and z = b + 2c, at x = 1 and w = (1, 3, 2)",
        "graph_values",
        {**_DRAWN, "nodes": ["a", "b", "c", "z"]},
        "[6, 7, 4, 15]",
        TWO_FORMULAS,
    ),
    _as_printed(
        "graph-local-derivatives",
        "R24–26",
        ", ".join(f"∂{node}/∂{source}" for node, source in _EDGES),
        "local_derivatives",
        {**_DRAWN, "edges": _EDGES},
        "[1, 2, 1, 1, 6, 2, 4]",
    ),
    _as_printed(
        "graph-gradient",
        "R28",
        "∇z with respect to (w₀, w₁, w₂)",
        "graph_gradient",
        {**_DRAWN, "nodes": _WEIGHTS},
        "[1, 2, 8]",
        TWO_FORMULAS,
    ),
    Example(
        "graph-value-as-stated",
        "R22",
        "z = 2·w₂² + x·w₁ + w₀",
        "graph_values",
        {**_STATED, "nodes": ["z"]},
        "[15]",
        "[12]",
        TWO_FORMULAS,
        misprints=(0,),
    ),
    Example(
        "graph-gradient-as-stated",
        "R22",
        "∇z for that formula",
        "graph_gradient",
        {**_STATED, "nodes": _WEIGHTS},
        "[1, 2, 8]",
        "[1, 1, 8]",
        TWO_FORMULAS,
        misprints=(1,),
    ),
)

_SOFTMAX = (
    Example(
        "softmax",
        "R31",
        "softmax([1, 2, 5, 6])",
        "softmax",
        {"z": [1, 2, 5, 6]},
        "[0.004, 0.013, 0.264, 0.717]",
        "[0.0048372368722640696746, 0.013148973089827488352, 0.26410418449773105107, 0.71790960554017739090]",
    ),
    Example(
        "log-sum-exp-confident",
        "R36",
        "log Σ exp z, with z = [1, 2, 0.5, 6]",
        "logsumexp",
        {"z": [1, 2, 0.5, 6]},
        "6.02",
        "6.0287238492276819499",
    ),
    Example(
        "loss-confident",
        "R36",
        "−z[y] + log Σ exp z at y = 0, 2 and 3",
        "loss",
        {"z": [1, 2, 0.5, 6], "targets": [0, 2, 3]},
        "[5.02, 5.52, 0.02]",
        "[5.0287238492276819499, 5.5287238492276819499, 0.028723849227681949885]",
    ),
    Example(
        "log-sum-exp-unsure",
        "R37",
        "log Σ exp z, with z = [1, 2, 5, 6]",
        "logsumexp",
        {"z": [1, 2, 5, 6]},
        "6.33",
        "6.3314116154360325744",
    ),
    Example(
        "loss-unsure",
        "R37",
        "−z[y] + log Σ exp z at y = 0, 2 and 3",
        "loss",
        {"z": [1, 2, 5, 6], "targets": [0, 2, 3]},
        "[5.33, 1.33, 0.33]",
        "[5.3314116154360325744, 1.3314116154360325744, 0.33141161543603257440]",
    ),
)

_DENSE = {"words": 10_000, "context": 5, "embedding_size": 300, "hidden_size": 300, "inputs": "dense"}
_ONE_HOT = {**_DENSE, "inputs": "one-hot"}
_LAYERS = ["hidden_weight", "hidden_bias", "output_weight", "output_bias"]

_PARAMETERS = (
    *(
        _as_printed(
            f"shape-{model['inputs']}-{k}",
            "H25",
            f"W₁ for {k} {model['inputs']} context words, with V = 10,000, n = 300 and 300 hidden units",
            "ngram_shapes",
            {**model, "context": k, "parts": ["hidden_weight"]},
            shape,
        )
        for model, k, shape in [
            (_ONE_HOT, 2, "[20000, 300]"),
            (_DENSE, 2, "[600, 300]"),
            (_ONE_HOT, 5, "[50000, 300]"),
            (_DENSE, 5, "[1500, 300]"),
        ]
    ),
    _as_printed(
        "shape-rest",
        "H25",
        "the sizes of b₁, W₂ (rows, columns) and b₂",
        "ngram_shapes",
        {**_DENSE, "parts": _LAYERS[1:]},
        "[300, 300, 10000, 10000]",
    ),
    Example(
        "parameters-dense",
        "H25",
        "the parameters of the dense six-gram's layers",
        "ngram_parameters",
        {**_DENSE, "parts": _LAYERS},
        "3460000",
        "3460300",
        SHORT_TOTAL,
        misprints=(0,),
    ),
    _as_printed(
        "parameters-dense-without-bias",
        "H25",
        "the same without b₁",
        "ngram_parameters",
        {**_DENSE, "parts": ["hidden_weight", "output_weight", "output_bias"]},
        "3460000",
        SHORT_TOTAL,
    ),
    Example(
        "parameters-dense-with-embeddings",
        "H25",
        "the same with b₁ and the embeddings",
        "ngram_parameters",
        {**_DENSE, "parts": ["embeddings", *_LAYERS]},
        "3460000",
        "6460300",
        SHORT_TOTAL,
        misprints=(0,),
    ),
    Example(
        "parameters-one-hot",
        "H25",
        "the parameters of the one-hot six-gram",
        "ngram_parameters",
        {**_ONE_HOT, "parts": _LAYERS},
        "27000460000",
        "18010300",
        STRAY_TOTAL,
        misprints=(0,),
    ),
    _as_printed(
        "parameters-count-based",
        "H25",
        "the parameters of a count-based six-gram, 10²⁴",
        "count_based_parameters",
        {"words": 10_000, "order": 6},
        "1000000000000000000000000",
    ),
    Example(
        "parameters-per-word",
        "H26",
        "the parameters that one more one-hot context word adds, V × hidden",
        "parameters_per_word",
        _ONE_HOT,
        None,
        "3000000",
    ),
)

EXAMPLES: tuple[Example, ...] = (*_LINEAR_ALGEBRA, *_ACTIVATIONS, *_GRAPH, *_SOFTMAX, *_PARAMETERS)
