"""Layers for building feedforward nets."""

from nncore.nn.feedforward import FeedForward, Highway
from nncore.nn.layers import Dense, Dropout, Embedding, EmbeddingBag, GatedSkip, LayerNorm, Sequential
from nncore.nn.module import Module, Seed, parameter, shapes_only
from nncore.nn.outputs import BinaryOutput, MultiClassOutput, MultiLabelOutput, Output
from nncore.nn.recording import record
from nncore.nn.training_step import Clock

__all__ = [
    "BinaryOutput",
    "Clock",
    "Dense",
    "Dropout",
    "Embedding",
    "EmbeddingBag",
    "FeedForward",
    "GatedSkip",
    "Highway",
    "LayerNorm",
    "Module",
    "MultiClassOutput",
    "MultiLabelOutput",
    "Output",
    "Seed",
    "Sequential",
    "parameter",
    "record",
    "shapes_only",
]
