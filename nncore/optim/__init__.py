"""Optimisers, their update rules, and learning-rate schedules."""

from nncore.optim.muon import Muon
from nncore.optim.optimisers import SGD, AdamW, Group, Optimiser
from nncore.optim.rules import Adam, Momentum, Nesterov, PlainSGD, StepInputs, UpdateRule
from nncore.optim.schedules import Decay, schedule

__all__ = [
    "SGD",
    "Adam",
    "AdamW",
    "Decay",
    "Group",
    "Momentum",
    "Muon",
    "Nesterov",
    "Optimiser",
    "PlainSGD",
    "StepInputs",
    "UpdateRule",
    "schedule",
]
