"""Normalizes language codes."""

import re

from nlpbench_corpora.errors import InputError

_LANGUAGE_TAG = re.compile(r"([a-z]{2,3})(?:[-_.@][-_.@a-z0-9]+)?")
# For the languages with their own sentence splitter and stop words: ISO 639-2, and Czechia's country code.
_ALIASES = {"ces": "cs", "cze": "cs", "cz": "cs", "eng": "en"}


def normalize_language(language: str) -> str:
    """Return the lower-case primary subtag of a BCP 47 tag or a locale name: `cs` for `CS` and `cs_CZ`."""
    match = _LANGUAGE_TAG.fullmatch(language.strip().lower())
    if not match:
        raise InputError(f"language must be an ISO 639 code such as 'cs' or 'en', not {language!r}.")
    return _ALIASES.get(match[1], match[1])
