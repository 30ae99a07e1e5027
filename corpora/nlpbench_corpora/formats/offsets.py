"""Converts character offsets to code points with an exclusive end, and detects other conventions."""

import re
from bisect import bisect_left
from collections.abc import Sequence
from enum import IntEnum
from itertools import accumulate
from typing import NamedTuple

from nlpbench_corpora.formats.options import Offsets
from nlpbench_corpora.unicode_scripts import is_combining, is_hangul, is_unspaced_letter


class Convention(NamedTuple):
    description: str
    encoding: str | None = None
    """The encoding whose code units are counted, or None for code points."""
    increments: tuple[int, int] = (0, 0)
    """Added to the start and the end, to count from 0 with an exclusive end."""


CONVENTIONS: dict[Offsets, Convention] = {
    "code-points": Convention("Unicode code points from 0, with an exclusive end"),
    "utf-16": Convention("UTF-16 code units, as JavaScript counts them", "utf-16"),
    "inclusive": Convention("code points with an inclusive end", None, (0, 1)),
    "utf-16-inclusive": Convention("UTF-16 code units with an inclusive end", "utf-16", (0, 1)),
    "utf-8": Convention("UTF-8 bytes", "utf-8"),
    "1-based-inclusive": Convention("code points from 1, with an inclusive end", None, (-1, 0)),
    "1-based": Convention("code points from 1, with an exclusive end", None, (-1, -1)),
}

_SUPPLEMENTARY_CHARACTER = re.compile("[\U00010000-\U0010ffff]")
_CLAUSE_PUNCTUATION = ",.;:!?，。、；：！？"
_MAX_SAMPLE_TEXTS = 1000
_MIN_ADVANTAGE_FRACTION = 0.1


class StoredSpan(NamedTuple):
    """A span with the offsets as stored in the file, before conversion."""

    start: int
    end: int
    label: str
    text: str | None


Range = tuple[int, int]
StoredText = tuple[str, Sequence[StoredSpan]]


def convert_offsets(text: str, spans: Sequence[StoredSpan], offsets: Offsets) -> list[Range | None]:
    """Return the code point range of each span, or None if it is not a range of `text` under `offsets`."""
    _, encoding, (start_increment, end_increment) = CONVENTIONS[offsets]
    ranges = [(span.start + start_increment, span.end + end_increment) for span in spans]
    if encoding == "utf-8" and not text.isascii():
        sizes = (len(character.encode("utf-8", "surrogatepass")) for character in text)
        indices = {offset: index for index, offset in enumerate(accumulate(sizes, initial=0))}
        ranges = [(indices.get(start, -1), indices.get(end, -1)) for start, end in ranges]
    elif encoding == "utf-16":
        matches = enumerate(_SUPPLEMENTARY_CHARACTER.finditer(text), 1)
        low_surrogates = [match.start() + number for number, match in matches]
        ranges = [
            (_convert_utf16_offset(start, low_surrogates), _convert_utf16_offset(end, low_surrogates))
            for start, end in ranges
        ]
    return [(start, end) if 0 <= start < end <= len(text) else None for start, end in ranges]


def _convert_utf16_offset(offset: int, low_surrogates: Sequence[int]) -> int:
    """Return -1 for an offset inside a surrogate pair."""
    count = bisect_left(low_surrogates, offset)
    return -1 if count < len(low_surrogates) and low_surrogates[count] == offset else offset - count


class _Fit(IntEnum):
    INVALID = 0
    """Out of range, inside a word, or different from `StoredSpan.text`."""
    LOOSE = 1
    """With whitespace at an edge, or final punctuation."""
    EXACT = 2


def _is_inside_word(text: str, index: int) -> bool:
    return 0 < index < len(text) and all(
        (character.isalnum() and not is_unspaced_letter(character)) or is_combining(character)
        for character in text[index - 1 : index + 1]
    )


def is_before_hangul(text: str, index: int) -> bool:
    """Korean attaches particles to a word, so an entity may end before any Hangul character."""
    return index < len(text) and is_hangul(text[index])


def cuts_word(text: str, start: int, end: int) -> bool:
    """Whether the range starts or ends inside a word, in a script where an entity does not."""
    return _is_inside_word(text, start) or (_is_inside_word(text, end) and not is_before_hangul(text, end))


def _measure_fit(text: str, span: StoredSpan, converted: Range | None) -> _Fit:
    if converted is None:
        return _Fit.INVALID
    start, end = converted
    if span.text is not None:
        if span.text.strip() != text[start:end].strip():
            return _Fit.INVALID
        return _Fit.EXACT if span.text == text[start:end] else _Fit.LOOSE
    if cuts_word(text, start, end):
        return _Fit.INVALID
    is_loose = text[start].isspace() or text[end - 1].isspace() or text[end - 1] in _CLAUSE_PUNCTUATION
    return _Fit.LOOSE if is_loose else _Fit.EXACT


class OffsetSample:
    """The first annotated texts of a file, and the first in which UTF-8 and UTF-16 offsets differ."""

    def __init__(self) -> None:
        self.texts: list[StoredText] = []

    def add_text(self, text: str, spans: Sequence[StoredSpan]) -> None:
        count = len(self.texts)
        if not spans or count >= 3 * _MAX_SAMPLE_TEXTS:
            return
        if count < _MAX_SAMPLE_TEXTS or (
            not text.isascii() and (count < 2 * _MAX_SAMPLE_TEXTS or _SUPPLEMENTARY_CHARACTER.search(text))
        ):
            self.texts.append((text, spans))

    def fits_code_points_better(self, offsets: Offsets) -> bool:
        """Whether converting from `offsets` would clearly move the spans off the word boundaries."""
        fits = _compare_fits(self.texts, offsets, "code-points")
        advantage = sum((after > before) - (after < before) for before, after in fits)
        return advantage > _MIN_ADVANTAGE_FRACTION * len(fits)

    def detect_other_offsets(self, offsets: Offsets) -> Offsets | None:
        """Return a convention that repairs the spans that are invalid under `offsets`, if there is one."""
        invalid_texts = [
            (text, spans)
            for text, spans in self.texts
            if any(
                _measure_fit(text, span, converted) == _Fit.INVALID
                for span, converted in zip(spans, convert_offsets(text, spans, offsets), strict=True)
            )
        ]
        repair_counts: dict[Offsets, int] = {}
        for candidate, convention in CONVENTIONS.items():
            if (_Fit.INVALID, _Fit.EXACT) not in _compare_fits(invalid_texts, offsets, candidate):
                continue
            fits = _compare_fits(self.texts, offsets, candidate)
            repair_count = fits.count((_Fit.INVALID, _Fit.EXACT))
            inexact_count = sum(after != _Fit.EXACT for _, after in fits)
            # A single span that ends one character early may be an ordinary boundary error.
            min_count = 1 if convention.increments == CONVENTIONS[offsets].increments else 2
            if repair_count >= min_count and repair_count > 2 * inexact_count:
                repair_counts[candidate] = repair_count
        return max(repair_counts, key=repair_counts.__getitem__, default=None)


def _compare_fits(
    texts: Sequence[StoredText], baseline: Offsets, candidate: Offsets
) -> list[tuple[_Fit, _Fit]]:
    """Return the fit under both conventions, for each span that they convert differently."""
    return [
        (_measure_fit(text, span, before), _measure_fit(text, span, after))
        for text, spans in texts
        for span, before, after in zip(
            spans,
            convert_offsets(text, spans, baseline),
            convert_offsets(text, spans, candidate),
            strict=True,
        )
        if before != after
    ]
