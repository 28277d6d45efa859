"""Text for the tests of count models, and back-off scoring at its plainest."""

import random


def random_lines(count, seed=0, words=300):
    """Skewed words that often depend on the one before, so that n-grams of every length repeat."""
    draw, lines = random.Random(seed).random, []
    for _ in range(count):
        line, word = [], 0
        while draw() > 0.15:
            word = (word * 7 + int(draw() * 2)) % 23 if draw() < 0.6 else int(words ** draw() ** 0.7)
            line.append(f"w{word}")
        lines.append(" ".join(line))
    return lines


def random_documents(count, seed=0):
    """Lists of one to four lines, which are often blank or a single unknown word."""
    generator, lines = random.Random(seed), [*random_lines(8, seed), *[""] * 5, "unheard", "<unk>"]
    return [generator.choices(lines, k=generator.randint(1, 4)) for _ in range(count)]


def arpa_text(entries):
    """`entries` maps each n-gram, as text, to its log probability and perhaps its back-off weight."""
    sections = {}
    for ngram, (prob, *backoff) in entries.items():
        sections.setdefault(len(ngram.split(" ")), []).append("\t".join(map(str, [prob, ngram, *backoff])))
    counts = "".join(f"ngram {n}={len(lines)}\n" for n, lines in sorted(sections.items()))
    body = "".join(f"\n\\{n}-grams:\n" + "\n".join(lines) + "\n" for n, lines in sorted(sections.items()))
    return f"\\data\\\n{counts}{body}\n\\end\\\n"


def arpa_entries(path):
    """The reverse of `arpa_text`."""
    fields = [line.split("\t") for line in path.read_text(encoding="utf-8").split("\n") if "\t" in line]
    return {ngram: tuple(map(float, [prob, *backoff])) for prob, ngram, *backoff in fields}


def backed_off(entries, context, word):
    """log₁₀ P(word | context), by the definition of the ARPA format."""
    if (ngram := " ".join([*context, word])) in entries:
        return entries[ngram][0]
    return sum(entries.get(" ".join(context), ())[1:]) + backed_off(entries, context[1:], word)


def sentence_log10_prob(entries, line, bos=True):
    words = ["<s>"] * bos + [word if word in entries else "<unk>" for word in line.split()] + ["</s>"]
    return sum(backed_off(entries, words[:i], words[i]) for i in range(bos, len(words)))
