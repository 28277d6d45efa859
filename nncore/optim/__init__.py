"""Optimisers and learning-rate schedules."""

from nncore.optim.optimisers import SGD, AdamW, Optimiser
from nncore.optim.schedules import Decay, schedule

__all__ = ["SGD", "AdamW", "Decay", "Optimiser", "schedule"]
