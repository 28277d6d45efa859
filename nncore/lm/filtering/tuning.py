"""The tuned numbers of filtering and selecting. All were chosen on training text."""

KEEP_FRACTION, LOWEST_KEEP_FRACTION = 0.97, 0.925
"""The default is the first, and falls towards the second if records are too short to reach `FLOOR`."""

MAX_GAIN = 2.0
"""The most nats that a token may gain over its frequency, so that one lucky pair cannot save a record."""
UNKNOWN_GAIN = -0.25
"""That of an unknown word. At 0, another language would do as well as the shortest real records."""
FLOOR = 1.5
"""The least total gain, in nats. A few in a hundred short records reach it when they are shuffled."""
FLOOR_SHARE = 0.9
"""Where records are short, the floor is lowered until it causes only this share of the drops."""
COMMON_COUNT = 5
"""A word that held-out text has this often has a frequency there that can be trusted."""

MIN_USUAL_SHARE = 0.55
"""A record's shares of fresh tokens and of letters must be at least this times the held-out medians."""
REPEATED_RUN = {"whitespace": 5, "words": 5, "sentencepiece": 10, "chars": 25}
"""How many tokens in a row must have occurred before to count as a repeat. Each is about five words."""

MAX_UNKNOWN_DIFFERENCE = 3.0
"""In selection, the most nats that a word counts for either way, if one of the models does not know it."""
SIZE_ALLOWANCE = 20.0
"""A model of n tokens is taken to lose this over √n, in nats a token, for want of more text."""
NOISE_COST = 3.0
"""In nats for each byte. Random letters cost any model at least log 26, or 3.3; English costs half that."""
