"""ROUGE-RAW: as SumeCzech's script computes it, and with a tokenizer for any length and writing system."""

import unicodedata
from collections.abc import Iterator, Sequence
from itertools import accumulate, pairwise

import numpy as np
from numpy.typing import NDArray

from nlpbench.metrics.base import MetricContext
from nlpbench.metrics.overlap import Overlap, count_overlap
from nlpbench.metrics.sentences import SENTENCE_MARKER, replace_sentence_markers
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.unicode_scripts import is_combining, is_unspaced_letter

# The script passes re.UNICODE, which is 32, where re.sub expects a count. All published scores use it.
_SCRIPT_LIMIT = 32
# A Czech corpus may quote a few foreign names.
_MAX_UNSUPPORTED_SHARE = 0.01
_TEXT_CHUNK_SIZE = 1024
# The variation selectors, the zero-width joiner and the keycap. They split no word.
_EMOJI_COMPONENTS = (*range(0xFE00, 0xFE10), 0x200D, 0x20E3)
_UNCLASSIFIED, _SPACE, _OTHER, _COMBINING, _UNSPACED, _WORD = range(6)
_CLASSES = np.zeros(0x110000, np.uint8)
"""The class of each code point, computed on first use."""


def _classify_character(character: str) -> int:
    if character.isalnum() or character == "_":
        return _UNSPACED if is_unspaced_letter(character) else _WORD
    if character.isspace():
        return _SPACE
    return _COMBINING if is_combining(character) else _OTHER


def _classify_codes(codes: NDArray[np.uint32]) -> NDArray[np.uint8]:
    if not (classes := _CLASSES.take(codes)).all():
        for code in set(codes[classes == _UNCLASSIFIED].tolist()):
            _CLASSES[code] = _classify_character(chr(code))
        return _CLASSES.take(codes)
    return classes


def _encode_text(text: str) -> NDArray[np.uint32]:
    return np.frombuffer(text.encode("utf-32-le", "surrogatepass"), "<u4")


def _decode_codes(codes: NDArray[np.uint32]) -> str:
    return codes.tobytes().decode("utf-32-le", "surrogatepass")


def _concatenate_texts(texts: Sequence[str]) -> tuple[NDArray[np.uint32], NDArray[np.intp]]:
    """Return the NFC code points of `texts`, with `|` before and after each, and the indices of the `|`."""
    texts = [unicodedata.normalize("NFC", text) for text in texts]
    bounds = np.array([0, *accumulate([len(text) + 1 for text in texts])])
    return _encode_text("|".join(["", *texts, ""])), bounds


def _is_within_limit(indices: NDArray[np.intp], bounds: NDArray[np.intp]) -> NDArray[np.bool_]:
    """Return which of the sorted `indices` are among the first `_SCRIPT_LIMIT` of their text."""
    first_indices = indices.searchsorted(bounds)
    return np.asarray(
        np.arange(len(indices)) < np.repeat(first_indices[:-1] + _SCRIPT_LIMIT, np.diff(first_indices))
    )


def tokenize_sumeczech(texts: Sequence[str]) -> Iterator[list[str]]:
    """Return lower-cased tokens, separated at the first `_SCRIPT_LIMIT` word boundaries and runs of space.

    The script makes two substitutions by regular expression. On many texts at once, arrays are faster.
    Unlike the script, this removes sentence markers.
    """
    codes, bounds = _concatenate_texts(list(map(replace_sentence_markers, texts)))

    is_word = _classify_codes(codes) >= _UNSPACED
    boundaries = np.flatnonzero(is_word[1:] != is_word[:-1])
    boundaries = boundaries[_is_within_limit(boundaries, bounds)]
    codes = np.insert(codes, boundaries + 1, ord(" "))
    bounds += boundaries.searchsorted(bounds)

    is_space = _classify_codes(codes) == _SPACE
    runs = np.flatnonzero(is_space[1:] > is_space[:-1]) + 1
    is_collapsed = _is_within_limit(runs, bounds)
    codes[runs[is_collapsed]] = ord(" ")
    repeats = np.flatnonzero(is_space[1:] & is_space[:-1]) + 1
    repeats = repeats[is_collapsed[runs.searchsorted(repeats) - 1]]
    joined = _decode_codes(np.delete(codes, repeats))
    bounds -= repeats.searchsorted(bounds)

    spaced = [joined[start + 1 : end].strip() for start, end in pairwise(bounds.tolist())]
    return (text.lower().split(" ") if text else [] for text in spaced)


def tokenize_full(texts: Sequence[str]) -> Iterator[list[str]]:
    """Return lower-cased tokens, separated at every word boundary, without sentence markers.

    A combining mark stays with the character before it. Each letter of an unspaced script is a token.
    """
    codes, bounds = _concatenate_texts(list(map(replace_sentence_markers, texts)))
    classes = _classify_codes(codes)
    starts_token = classes == _UNSPACED
    if (is_mark := classes == _COMBINING).any():
        base_indices = np.maximum.accumulate(np.where(is_mark, 0, np.arange(len(classes))))
        classes = np.where(classes == _SPACE, _OTHER, classes)[base_indices]
    starts_token[1:] |= classes[1:] != classes[:-1]
    boundaries = np.flatnonzero(starts_token)
    joined = _decode_codes(np.insert(codes, boundaries, ord(" ")))
    bounds += boundaries.searchsorted(bounds, side="right")
    return (joined[start + 1 : end].lower().split() for start, end in pairwise(bounds.tolist()))


def is_supported_by_script(texts: Sequence[str]) -> bool:
    """Whether `texts` are almost free of combining marks, unspaced scripts and sentence markers."""
    unsupported_count = 0
    for start in range(0, len(texts), _TEXT_CHUNK_SIZE):
        codes, _ = _concatenate_texts(texts[start : start + _TEXT_CHUNK_SIZE])
        classes = _classify_codes(codes)
        unsupported_codes = codes[(classes == _COMBINING) | (classes == _UNSPACED)]
        unsupported_count += int(np.count_nonzero(~np.isin(unsupported_codes, _EMOJI_COMPONENTS)))
    unsupported_count += sum(len(marker) for text in texts for marker in SENTENCE_MARKER.findall(text))
    return unsupported_count <= _MAX_UNSUPPORTED_SHARE * sum(map(len, texts))


class RougeRawFull(Overlap[list[str]]):
    name = "rouge-raw-full"
    version = 2
    tokenize_texts = staticmethod(tokenize_full)
    count_pair = staticmethod(count_overlap)

    def __init__(self, context: MetricContext | None = None) -> None:
        super().__init__(context)
        self.signature += f"|tok:full|norm:nfc|refs:{self.context.reference_count}"

    @classmethod
    def select_comparison_metric(cls, references: Sequence[str]) -> str | None:
        return RougeRaw.name if is_supported_by_script(references) else None


class RougeRaw(Overlap[list[str]]):
    name = "rouge-raw"
    tokenize_texts = staticmethod(tokenize_sumeczech)
    count_pair = staticmethod(count_overlap)

    def __init__(self, context: MetricContext | None = None) -> None:
        super().__init__(context)
        self.signature += f"|tok:sumeczech|norm:nfc|refs:{self.context.reference_count}"

    def validate_references(self, references: list[str]) -> None:
        if not is_supported_by_script(references):
            raise InputError(
                "The references have combining marks, a script without spaces, or sentence markers such as "
                "<t>, which the tokenizer of rouge-raw does not support. Use rouge-raw-full."
            )
