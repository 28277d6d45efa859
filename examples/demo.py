"""Train a language model on Python's own documentation, and see what it has learned."""

import random
import re
from pydoc_data.topics import topics

import nncore


def passages() -> list[list[str]]:
    """The sentences of each paragraph of prose. Topics repeat each other, so each sentence is kept once."""
    seen: set[str] = set()
    found = []
    for paragraph in "\n\n".join(topics.values()).split("\n\n"):
        text = " ".join(paragraph.replace("*", "").split())
        if sum(map(str.isalpha, text)) > 0.7 * len(text) and text.endswith((".", ":")):
            sentences = dict.fromkeys(re.split(r"(?<=[a-z)\"]\.) (?=[A-Z])", text))
            found.append([sentence for sentence in sentences if sentence not in seen])
            seen.update(sentences)
    return found


def main() -> None:
    paragraphs = passages()
    random.Random(0).shuffle(paragraphs)
    cut = len(paragraphs) // 10
    test, train = (
        [line for lines in part for line in lines] for part in (paragraphs[:cut], paragraphs[cut:])
    )

    print(f"Training on {len(train):,} sentences of Python's documentation", flush=True)
    lm = nncore.LanguageModel.train(train, tokenizer="words", lowercase=True, progress=True)

    result = lm.evaluate(test)
    print(f"\nHeld-out perplexity: {result.perplexity:.1f}, over {result.tokens:,} tokens")
    print("\nAfter 'if an exception':")
    for word, probability in lm.next_words("if an exception", k=3):
        print(f"  {word:12}{probability:.2f}")
    print("\nGenerated sentences:")
    for sentence in lm.sentences(count=5, temperature=0.7, max_tokens=30, seed=0):
        print(f"  {sentence}")


if __name__ == "__main__":
    main()
