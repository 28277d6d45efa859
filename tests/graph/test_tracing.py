import numpy as np
import pytest

from nncore import Tensor, losses, nn
from nncore.autograd import no_grad
from nncore.graph import trace_graph
from nncore.lectures import lecture_graph

pytestmark = pytest.mark.usefixtures("on_numpy")


def test_named_nodes_give_the_graph_of_the_slide_and_leave_gradients_alone():
    tensors = lecture_graph()
    graph = trace_graph(tensors["z"], tensors, named_only=True)
    assert {node.name: (node.formula, node.value, node.gradient) for node in graph.nodes} == {
        "x": (None, 1, 6),
        "w₀": (None, 1, 1),
        "w₁": (None, 3, 2),
        "w₂": (None, 2, 8),
        "a": ("2 · x · w₁", 6, 1),
        "b": ("a + w₀", 7, 1),
        "c": ("w₂²", 4, 2),
        "z": ("b + 2 · c", 15, 1),
    }
    assert len(graph.edges) == 7
    assert all(tensor.gradient is None for tensor in tensors.values())


def test_a_local_derivative_holds_the_other_nodes_still():
    x = Tensor(3, requires_grad=True, name="x")
    square = x * x
    graph = trace_graph(square * x, {"square": square})
    assert [(edge.source.name, edge.derivative) for edge in graph.edges] == [
        ("x", 6),
        ("square", 3),
        ("x", 9),
    ]
    assert graph.nodes[0].gradient == 27


@pytest.mark.parametrize("named_only", [False, True])
def test_local_derivatives_chain_to_the_gradients(named_only):
    net = nn.Sequential(nn.Embedding(4, 2, seed=0), nn.FeedForward([4, 3, 2], ["tanh", "linear"], seed=0))
    logits = net([[0, 3], [3, 3]])
    graph = trace_graph(losses.cross_entropy(logits, [0, 1]), {"z": logits}, named_only=named_only)
    sources = [node for node in graph.nodes[:-1] if node.gradient is not None]
    assert len(sources) > len(net.parameters())
    for node in sources:
        leaving = [edge for edge in graph.edges if edge.source is node]
        chained = sum(np.tensordot(e.target.gradient, e.derivative, len(e.target.shape)) for e in leaving)
        np.testing.assert_allclose(chained, node.gradient, atol=1e-6)


def test_formulas_keep_their_brackets_and_spare_names_avoid_given_ones():
    a, b = Tensor(1, requires_grad=True, name="t1"), Tensor(2, name="b")
    result = trace_graph((a - (b - a)) / (a * b), named_only=True).nodes[-1]
    assert (result.name, result.formula) == ("t2", "(t1 − (b − t1)) / (t1 · b)")


def test_large_tensors_give_only_their_shapes():
    graph = trace_graph(nn.Embedding(1000, 50, seed=0)([[1, 2]]).sum())
    table = graph.nodes[0]
    assert (table.shape, table.value, table.gradient) == ((1000, 50), None, None)
    assert all(edge.derivative is None for edge in graph.edges)


def test_a_deep_graph_with_shared_steps_stays_small():
    x = Tensor(1, requires_grad=True)
    for _ in range(600):
        x = (x + x) / 2
    graph = trace_graph(x, named_only=True)
    assert len(graph.nodes[-1].formula) <= 80
    assert [edge.derivative for edge in graph.edges] == [1]


def test_a_tensor_outside_any_graph_is_one_node():
    graph = trace_graph(Tensor(2))
    assert ([(node.value, node.gradient) for node in graph.nodes], graph.edges) == ([(2, None)], ())
    with pytest.raises(TypeError, match="not from float"):
        trace_graph(2.0)


def test_local_derivatives_are_found_inside_no_grad():
    tripled = 3 * Tensor(1, requires_grad=True)
    with no_grad():
        assert [edge.derivative for edge in trace_graph(tripled).edges] == [3]
