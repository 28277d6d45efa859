"""fastText's Python interface for supervised models, on fastText's own files and on nncore's classifiers.

Write `from nncore.interop import fasttext` in place of `import fasttext`. For a library that imports it
itself, set `sys.modules["fasttext"] = fasttext` first.
"""

from nncore.interop.fasttext.model import BOW, EOS, EOW, _FastText, load_model, tokenize
from nncore.interop.fasttext.training import train_supervised, train_unsupervised

from . import FastText

__all__ = [
    "BOW",
    "EOS",
    "EOW",
    "FastText",
    "_FastText",
    "load_model",
    "tokenize",
    "train_supervised",
    "train_unsupervised",
]
