"""Unicode character classes that determine word boundaries."""

import unicodedata

_UNSPACED_SCRIPTS = (
    "BALINESE", "BOPOMOFO", "CJK", "HALFWIDTH KATAKANA", "HIRAGANA", "IDEOGRAPHIC", "JAVANESE", "KATAKANA",
    "KHMER", "LAO", "MYANMAR", "NEW TAI LUE", "TAI LE", "TAI THAM", "TAI VIET", "THAI", "TIBETAN", "YI ",
)  # fmt: skip
"""Prefixes of Unicode character names."""
_JOINERS = "\u200c\u200d"


def is_unspaced_letter(character: str) -> bool:
    """Whether `character` is a letter of a script that is written without spaces between words."""
    is_letter = character.isalnum() and not character.isdecimal()
    return is_letter and unicodedata.name(character, "").startswith(_UNSPACED_SCRIPTS)


def is_combining(character: str) -> bool:
    """Whether `character` extends the one before it: a combining mark, or a zero-width (non-)joiner."""
    return unicodedata.category(character)[0] == "M" or character in _JOINERS


def is_hangul(character: str) -> bool:
    """Whether `character` is a Hangul syllable or jamo."""
    return unicodedata.name(character, "").startswith("HANGUL")
