"""Sequence labelling: a feedforward net over a window of words."""
