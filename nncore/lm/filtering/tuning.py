"""The tuned numbers of filtering and selecting. The filter's were chosen on IMDB's training reviews."""

KEEP_FRACTION = 0.95

MAX_GAIN = 2.0
"""The most nats that a token may gain over its frequency, so that one lucky pair cannot save a record."""
MIN_TOTAL_GAIN = 3.0
"""In nats. By Markov's inequality, words drawn at random reach it at most once in e³, or 20, times."""
FLOOR_SHARE = 0.8
"""Where records are short, the floor is lowered until it causes only this share of the drops."""
COMMON_COUNT = 5
"""A word that held-out text has this often has a frequency there that can be trusted."""

MIN_USUAL_SHARE = 0.55
"""A record's shares of fresh tokens and of letters must be at least this times the held-out medians."""
REPEATED_RUN = {"whitespace": 5, "words": 5, "sentencepiece": 10, "chars": 25}
"""How many tokens in a row must have occurred before to count as a repeat. Each is about five words."""

MAX_UNKNOWN_DIFFERENCE = 3.0
"""In selection, the most nats that a word counts for either way, if one of the models does not know it."""
NOISE_COST = 3.0
"""In nats for each byte. Random letters cost any model at least log 26, or 3.3; English costs half that."""
