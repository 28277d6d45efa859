"""Made-up sentences, with parts of speech and names. Only its neighbours tell what "Paris" or "saw" is."""

import random

PARTS, NAMES = 1, 2
QUICK = {"width": 16, "epochs": 12, "batch_size": 2, "learning_rate": 0.01}
PEOPLE = ["Ada", "Paris", "Grace Hopper", "Zoë van Dam", "Alan Turing"]
PLACES = ["Paris", "New York", "Oslo", "Łódź"]


def _name(words, kind):
    return [(word, "PROPN", f"{'I' if place else 'B'}-{kind}") for place, word in enumerate(words.split())]


def rows(count=120, seed=0):
    """Sentences of (word, part of speech, name's tag)."""
    draw = random.Random(seed)
    return [
        [
            *_name(draw.choice(PEOPLE), "PER"),
            (draw.choice(["saw", "walked", "painted", "jumped"]), "VERB", "O"),
            *[("the", "DET", "O"), (draw.choice(["saw", "dog", "wall"]), "NOUN", "O")] * draw.randrange(2),
            *[("in", "ADP", "O"), *_name(draw.choice(PLACES), "LOC")] * draw.randrange(2),
            (".", "PUNCT", "O"),
        ]
        for _ in range(count)
    ]


def sentences(column, count=120, seed=0):
    return [[(row[0], row[column]) for row in sentence] for sentence in rows(count, seed)]


def apart(tagged):
    """The lists of words, and the lists of tags."""
    return tuple([[pair[side] for pair in sentence] for sentence in tagged] for side in range(2))


def columns(template, count=120, seed=0, head=""):
    """A file's text. `template` may hold {n}, {word}, {part} and {name}."""
    return "".join(
        head
        + "".join(
            template.format(n=n, word=w, part=p, name=t) + "\n" for n, (w, p, t) in enumerate(sentence, 1)
        )
        + "\n"
        for sentence in rows(count, seed)
    )


CONLLU = "{n}\t{word}\t_\t{part}\t{name}\t_\t0\troot\t_\t_"
