"""Sentence boundaries in summaries."""

import re

SENTENCE_MARKER = re.compile(r"</?t>|<n>|<q>")

_ABBREVIATIONS = (
    "mr mrs ms dr prof st mt jr sr gen col lt sgt capt rev gov sen rep inc corp co ltd vs "
    "jan feb aug sept oct nov dec"
)
_NOT_AFTER_ABBREVIATION = "".join(rf"(?<!(?<![\w'’]){word}\.)" for word in ["[a-z]", *_ABBREVIATIONS.split()])
_SENTENCE_END = re.compile(rf"""[.!?]["'”’)\]]*(?=\s){_NOT_AFTER_ABBREVIATION}""", re.IGNORECASE)


def replace_sentence_markers(text: str, separator: str = " ") -> str:
    """Replace each run of markers, with the whitespace around it, by `separator`."""
    if "<" not in text or not SENTENCE_MARKER.search(text):
        return text
    return separator.join(filter(None, map(str.strip, SENTENCE_MARKER.split(text))))


def has_sentence_boundaries(text: str) -> bool:
    """Whether `text` has a sentence marker, or a line break other than a leading or trailing one."""
    stripped = text.strip()
    return "\n" in stripped or "\r" in stripped or bool(SENTENCE_MARKER.search(text))


def split_lines(text: str) -> list[str]:
    """Unlike `str.splitlines`, this does not split at U+2028, U+0085 or a form feed."""
    return text.replace("\r", "\n").split("\n")


def split_at_punctuation(text: str) -> list[str]:
    """Split at sentence-final punctuation, which is removed. The text may be lower-cased or tokenized."""
    return _SENTENCE_END.split(text)
