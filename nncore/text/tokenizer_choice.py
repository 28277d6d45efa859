"""Chooses the tokenizer that suits a text, for the setting `auto`."""

from nncore.text.settings import TokenizerKind

SAMPLE_CHARACTERS = 100_000
"""How much of the text's start decides."""
UNSPACED_SCRIPT = r"[\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}\p{Tibetan}]+"
ATTACHED_MARK = r"(?<=\w[\"'”’)]?)(?!\.)\p{Term}+(?!\S)|(?<=\w\w[\"'”’)]?)\.+(?=\s*$|\s+\p{Lu})"
"""Punctuation that ends a word. A full stop counts only where a sentence may end, unlike in `mr. smith`."""
DETACHED_MARK = r"(?<!\S)\p{Term}+(?!\S)"
MIN_ATTACHED_SHARE = 0.01
"""Of words. Raw English has about a tenth, and the abbreviations of tokenised text about a thousandth."""
MAX_WORD_LENGTH, MAX_UNSPACED_SCRIPT_LENGTH = 30, 6
"""If what lies between spaces is longer than this on average, it is not a word."""

REASONS: dict[TokenizerKind, str] = {
    "whitespace": "the text looks tokenised already",
    "words": "the text has punctuation attached to its words",
    "chars": "the text has no spaces between its words",
}


def choose_tokenizer(text: str) -> TokenizerKind:
    """`chars` where words are not spaced, `words` for raw prose, and `whitespace` for tokenised text.

    >>> [choose_tokenizer(text) for text in ("It's late, Tom.", "it 's late , mr. smith .", "今天天气很好。")]
    ['words', 'whitespace', 'chars']
    """
    import regex

    text = text[:SAMPLE_CHARACTERS]
    words, lines = text.split(), sum(bool(line.strip()) for line in text.split("\n"))
    characters = sum(map(len, words))
    unspaced = 0 if text.isascii() else sum(map(len, regex.findall(UNSPACED_SCRIPT, text)))
    if unspaced > characters / 3:
        if characters > MAX_UNSPACED_SCRIPT_LENGTH * len(words) or len(words) < 1.5 * lines:
            return "chars"
    elif characters > MAX_WORD_LENGTH * len(words):
        return "chars"
    attached, detached = (len(regex.findall(mark, text, regex.M)) for mark in (ATTACHED_MARK, DETACHED_MARK))
    return "words" if attached > max(detached, MIN_ATTACHED_SHARE * len(words)) else "whitespace"
