"""Layers for building feedforward nets."""

from nncore.nn.layers import Dense, Dropout, Embedding, EmbeddingBag, GatedSkip, LayerNorm, Sequential
from nncore.nn.module import Module, Seed, parameter, shapes_only
from nncore.nn.training_step import Clock

__all__ = [
    "Clock",
    "Dense",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "GatedSkip",
    "LayerNorm",
    "Module",
    "Seed",
    "Sequential",
    "parameter",
    "shapes_only",
]
