"""The computational graph behind a tensor, as data and as a drawing."""

from nncore.graph.drawing import draw_graph
from nncore.graph.tracing import Edge, Graph, Node, trace_graph

__all__ = ["Edge", "Graph", "Node", "draw_graph", "trace_graph"]
