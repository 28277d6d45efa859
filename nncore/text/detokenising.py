"""Puts the tokens of the `words` tokenizer together again, with the spacing of ordinary prose."""

import unicodedata
from collections.abc import Sequence

CLOSERS, OPENERS, JOINERS = frozenset(".,;:!?%…।،؛؟、。"), frozenset("¿¡#$£¥„"), frozenset("-/@—–")
QUOTES = frozenset("\"'")


def detokenise(tokens: Sequence[str]) -> str:
    """Text that splits into these tokens. Straight quotation marks open and close in turn.

    >>> detokenise('I did " love " it , ( really ) : a well - made 9 . 5 / 10 !'.split())
    'I did "love" it, (really): a well-made 9.5/10!'
    """
    parts: list[str] = []
    open_quotes: set[str] = set()
    wants_space = False
    for before, token, after in zip(["", *tokens], tokens, [*tokens[1:], ""], strict=False):
        category = unicodedata.category(token) if len(token) == 1 else ""
        if token in JOINERS or _is_in_number(before, token, after):
            closes = opens = before[:1].isalnum() and after[:1].isalnum()
        elif token == "'" and token not in open_quotes and before.endswith("s"):
            closes, opens = True, False  # As in "the actors' lines".
        elif token in QUOTES:
            closes, opens = token in open_quotes, token not in open_quotes
            open_quotes ^= {token}
        else:
            closes, opens = (
                token in CLOSERS or category in ("Pe", "Pf"),
                token in OPENERS or category in ("Ps", "Pi"),
            )
        if wants_space and not closes:
            parts.append(" ")
        parts.append(token)
        wants_space = not opens
    return "".join(parts)


def _is_in_number(before: str, mark: str, after: str) -> bool:
    """Whether a mark between two tokens is likelier to be part of one number than to end a clause.

    >>> detokenise("In 2004 , 300 of 1 , 500 came at 10 : 30 , on days 1 , 2 and 3 . 1999 was worse".split())
    'In 2004, 300 of 1,500 came at 10:30, on days 1, 2 and 3. 1999 was worse'
    """
    if not (before.isdigit() and after.isdigit() and len(before) <= 3):
        return False
    return len(after) == 3 if mark == "," else mark in (".", ":") and len(after) <= 3
