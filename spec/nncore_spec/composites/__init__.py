"""Ops defined in terms of other ops. A backend may override any of them with something faster."""
