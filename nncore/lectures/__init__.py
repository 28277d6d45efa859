"""Runs the lectures' worked examples on a backend."""

from nncore.lectures.calculations import lecture_graph
from nncore.lectures.running import DTYPES, Outcome, run_example, run_examples

__all__ = ["DTYPES", "Outcome", "lecture_graph", "run_example", "run_examples"]
