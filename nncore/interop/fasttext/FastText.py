"""`fasttext.FastText`, from which programs import the model's class.

It defines nothing of its own, since Python runs this file again under that name.
"""

from nncore.interop.fasttext.model import BOW, EOS, EOW, _FastText, load_model, tokenize
from nncore.interop.fasttext.training import train_supervised, train_unsupervised

__all__ = [
    "BOW",
    "EOS",
    "EOW",
    "_FastText",
    "load_model",
    "tokenize",
    "train_supervised",
    "train_unsupervised",
]
