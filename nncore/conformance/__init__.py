"""Proves that a backend follows the op specification, and times its ops."""

from nncore.conformance.report import Report, Result
from nncore.conformance.runner import conform

__all__ = ["Report", "Result", "conform"]
