import re
import shutil
import subprocess
from pathlib import Path
from xml.etree import ElementTree

import pytest

from nncore import SettingError, Tensor
from nncore.graph import draw_graph
from nncore.lectures import lecture_graph

pytestmark = pytest.mark.usefixtures("on_numpy")

NAMES = [
    'say "hi"',
    "<s>",
    "a\\",
    "\\N",
    "&lt;",
    "#35;",
    "x] --> y[",
    "`**b**`",
    "[a](b)",
    "1. x",
    "$$x$$",
    "end",
]


def named(name):
    return Tensor(1, requires_grad=True, name=name) * 2


def test_dot_shows_values_local_derivatives_and_gradients():
    w = Tensor([1, -2], requires_grad=True, name="w")
    h = w.activate("relu")
    assert draw_graph(3 * h.sum(), {"h": h}, named_only=True).splitlines() == [
        "digraph {",
        "    rankdir=LR",
        "    node [shape=box, fontname=Helvetica, margin=0.15]",
        "    edge [fontname=Helvetica]",
        r'    n0 [style=rounded, label="w\nvalue [1, -2]\n∂t1/∂w = [3, 0]"]',
        r'    n1 [style=solid, label="h = relu(w)\nvalue [1, 0]\n∂t1/∂h = [3, 3]"]',
        r'    n2 [style=solid, label="t1 = 3 · sum(h)\nvalue 3\n∂t1/∂t1 = 1"]',
        '    n0 -> n1 [label="∂h/∂w = diag [1, 0]"]',
        '    n1 -> n2 [label="∂t1/∂h = [3, 3]"]',
        "}",
    ]


def test_a_matrix_has_a_line_for_each_row_and_a_square_keeps_its_brackets():
    weight = Tensor([[1, 2], [3, 4]], requires_grad=True, name="W")
    drawing = draw_graph(((weight + 1) ** 4).sum(), named_only=True)
    assert r"W\nvalue\n[1, 2]\n[3, 4]\n∂t1/∂W =\n[32, 108]\n[256, 500]" in drawing
    assert "t1 = sum(((W + 1)²)²)" in drawing


def test_the_manuals_picture_shows_what_is_drawn_today():
    """To redraw it, pipe this drawing through `dot -Tsvg`."""
    nodes = lecture_graph()
    labels = re.findall(r'label="(.*)"', draw_graph(nodes["z"], nodes, named_only=True))
    picture = ElementTree.parse(Path(__file__).parents[2] / "docs/pictures/lecture-graph.svg")
    shown = [text.text for text in picture.iterfind(".//{*}text")]
    assert sorted(shown) == sorted(line for label in labels for line in label.split(r"\n"))


def test_large_things_are_given_by_size_and_constants_have_bare_edges():
    weight = Tensor([[1] * 4] * 4, requires_grad=True, name="W")
    drawing = draw_graph(Tensor([[1] * 4]) @ weight + Tensor([[0] * 4] * 5), format="mermaid")
    for part in ("a 4×16 matrix", "shape 5×4", "n0 --> n2"):
        assert part in drawing


@pytest.mark.skipif(shutil.which("dot") is None, reason="needs Graphviz")
def test_graphviz_draws_names_as_they_are():
    drawing = draw_graph(Tensor.concatenate([named(name).reshape(1) for name in NAMES]))
    svg = subprocess.run(["dot", "-Tsvg"], input=drawing.encode(), capture_output=True, check=True).stdout
    assert set(NAMES) <= set(ElementTree.fromstring(svg).itertext())


@pytest.mark.parametrize("name", NAMES)
def test_mermaid_gets_names_as_plain_characters_and_entities(name):
    label = re.search(r'n0\(\["(.*?)<br>', draw_graph(named(name), format="mermaid"))[1]
    assert re.sub(r"#(\d+);", lambda found: chr(int(found[1])), label) == name
    assert not re.search(r'["<>&#`*$\\]|\]\(|\d\. ', re.sub(r"#\d+;", "?", label))


@pytest.mark.parametrize("format", ["dot", "mermaid"])
def test_a_line_break_in_a_name_starts_no_new_statement(format):
    broken, plain = (draw_graph(named(name), format=format) for name in ("a\nb", "aU+000Ab"))
    assert broken == plain


def test_an_unknown_format_is_refused():
    with pytest.raises(SettingError, match="dot or mermaid"):
        draw_graph(Tensor(1), format="svg")
