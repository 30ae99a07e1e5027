"""Replaces tokens that a framework would drop or split, so that predicted spans index the gold tokens."""

import re

_WHITESPACE = re.compile(r"\s")


def sanitize_tokens(tokens: list[str]) -> list[str]:
    """Return `tokens` with `_` for each whitespace character and each token without printable characters."""
    joined = "".join(tokens)
    if all(tokens) and joined.isprintable() and " " not in joined:
        return tokens
    # Non-printable characters inside a word are kept, since Persian spelling, for example, requires them.
    return [_WHITESPACE.sub("_", token) if any(map(str.isprintable, token)) else "_" for token in tokens]
