"""The work that every contender is given: shapes, settings and synthetic data."""

from dataclasses import dataclass

import numpy as np

LEARNING_RATE, BETAS, WEIGHT_DECAY, DROPOUT = 0.002, (0.9, 0.99), 0.1, 0.1
SENTENCE_WORDS = 20


@dataclass(frozen=True)
class Lecture:
    """The `lecture` preset, or the same net in other sizes. `reduced` precision is bfloat16."""

    batch: int = 512
    precision: str = "float32"
    vocabulary: int = 10_000
    context: int = 5
    embedding: int = 300
    hidden: int = 300
    tokens: int = 100_000

    def __str__(self):
        return f"V={self.vocabulary} {self.context}x{self.embedding}-{self.hidden}"

    @property
    def flops_per_token(self):
        """Of the matrix products in a forward pass. A training step has three times as many."""
        return 2 * self.hidden * (self.context * self.embedding + self.vocabulary)

    def text(self):
        """Word numbers with a Zipf distribution. Each word occurs; 0 is `<unk>` and 1 ends a sentence."""
        generator = np.random.default_rng(0)
        words = np.arange(2, self.vocabulary)
        drawn = generator.choice(words, self.tokens, p=(1 / words) / (1 / words).sum())
        # Like the Penn Treebank, the text has enough `<unk>` tokens of its own.
        stream = generator.permutation(np.concatenate([drawn, words, words, np.zeros(SENTENCE_WORDS, int)]))
        sentences = np.resize(stream, (-(-len(stream) // SENTENCE_WORDS), SENTENCE_WORDS))
        return np.pad(sentences, [(0, 0), (0, 1)], constant_values=1)

    def words(self):
        return ["<unk>", "</s>", *(f"w{number}" for number in range(2, self.vocabulary))]

    def lines(self):
        words = self.words()
        return [" ".join(words[number] for number in sentence[:-1]) for sentence in self.text().tolist()]

    def examples(self):
        """Contexts and targets, ready made. The peers get these, and are not charged for making them."""
        text = self.text()
        padded = np.pad(text, [(0, 0), (self.context, 0)], constant_values=1)
        contexts = np.lib.stride_tricks.sliding_window_view(padded, self.context, axis=1)[:, :-1]
        return contexts.reshape(-1, self.context), text.reshape(-1)


@dataclass(frozen=True)
class SmallNet:
    """A ReLU classifier so small that overhead is everything. It trains with AdamW."""

    batch: int = 32
    inputs: int = 64
    hidden: int = 128
    classes: int = 10
    rows: int = 20_000

    def examples(self):
        generator = np.random.default_rng(0)
        x = generator.standard_normal((self.rows, self.inputs), np.float32)
        return x, generator.integers(self.classes, size=self.rows)


@dataclass(frozen=True)
class Job:
    """A contender, set up and warm. `advance()` does some work, waits for it, and says how many units."""

    advance: object
    close: object = lambda: None
