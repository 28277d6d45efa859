"""Reads examples from labelled lines, tables, JSON Lines and Python values."""
