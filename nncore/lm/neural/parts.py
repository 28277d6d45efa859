"""What training produces, and a model file stores."""

from dataclasses import dataclass

from nncore.lm.neural.network import NgramNet
from nncore.lm.neural.settings import LanguageModelSettings
from nncore.text.spelling import SpellingModel
from nncore.text.tokenizers import Tokenizer
from nncore.text.vocabulary import Vocabulary
from nncore.training import History


@dataclass(eq=False, repr=False)
class ModelParts:
    """The data of a `NeuralModel`, without its methods."""

    settings: LanguageModelSettings
    tokenizer: Tokenizer
    vocabulary: Vocabulary
    spelling: SpellingModel
    net: NgramNet
    history: History
    pretrained_words: int
    """How many embeddings started from a file of word vectors."""
