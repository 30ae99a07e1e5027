"""Converts the label set of a third-party token classifier to tags such as B-PER."""

import re
from collections import Counter
from collections.abc import Sequence

from nlpbench_corpora.tags import OUTSIDE, is_tag

_POSITIONS = {
    **dict.fromkeys(("B", "BEGIN", "BEGINNING"), "B"),
    **dict.fromkeys(("I", "M", "INSIDE", "MIDDLE"), "I"),
    **dict.fromkeys(("E", "L", "END", "LAST"), "E"),
    **dict.fromkeys(("S", "U", "W", "SINGLE", "UNIT"), "S"),
}
_POSITION = f"(?P<position>{'|'.join(_POSITIONS)})"
_SEPARATOR = "[-_:./ ]"
_PREFIX = re.compile(f"{_POSITION}{_SEPARATOR}(?P<type>.+)", re.IGNORECASE)
_SUFFIX = re.compile(f"(?P<type>.+){_SEPARATOR}{_POSITION}", re.IGNORECASE)
_UNSEPARATED = (
    re.compile("(?P<position>[BIMELSU])(?P<type>.*)"),
    re.compile("(?P<type>.+)(?P<position>[BIMELSU])"),
)
_SHORT_AFFIX = re.compile(rf"(?:\w|\d+){_SEPARATOR}(.+)|(.+){_SEPARATOR}(?:\w|\d+)")
_NON_ENTITY = re.compile(r"[O0]|O[-_]O|OUT|OUTSIDE|PAD|\[[A-Z]+\]|</?[a-zA-Z]+>")
_OUTSIDE_SYNONYMS = ("o", "other", "none", "outside")
_SUBWORD_LABEL = "X"
_UNNAMED_TYPE = "ENTITY"


def _parse_labels(labels: Sequence[str], pattern: re.Pattern[str]) -> dict[str, str]:
    """Return the tag of each label that matches `pattern`.

    A position word, as in LAST_NAME, is part of the type unless some type has both a B and an I tag.
    """
    matches = {label: match for label in labels if (match := pattern.fullmatch(label))}
    tags = {
        label: f"{_POSITIONS[match['position'].upper()]}-{match['type'] or _UNNAMED_TYPE}"
        for label, match in matches.items()
    }
    word_labels = {label for label, match in matches.items() if len(match["position"]) > 1}
    word_types = {tags[label][2:] for label in word_labels}
    if any({f"B-{name}", f"I-{name}"} <= set(tags.values()) for name in word_types):
        return tags
    return {label: tag for label, tag in tags.items() if label not in word_labels}


def _has_position_pair(tags: dict[str, str]) -> bool:
    return any(tag[0] in "BE" and f"I{tag[1:]}" in tags.values() for tag in tags.values())


def _detect_convention(labels: Sequence[str]) -> dict[str, str]:
    """Return the tag of each label that has a position marker. A single label like E_MAIL has none."""
    tags = max(_parse_labels(labels, _PREFIX), _parse_labels(labels, _SUFFIX), key=len)
    if _has_position_pair(tags) or 2 * len(tags) > len(labels):
        return tags
    for pattern in _UNSEPARATED:
        tags = _parse_labels(labels, pattern)
        if len(tags) == len(labels) and _has_position_pair(tags):
            return tags
    return {label: label for label in labels if label[:2] in ("B-", "I-") and is_tag(label)}


def _find_invalid_labels(bare_labels: Sequence[str], tags: dict[str, str]) -> list[str]:
    """Return the labels that are not plain entity types: numbers, and types with an unknown marker."""
    stems = {label: match[1] or match[2] for label in bare_labels if (match := _SHORT_AFFIX.fullmatch(label))}
    stem_counts = Counter([*stems.values(), *bare_labels, *(tag[2:] for tag in tags.values())])
    marked_tags = _parse_labels(bare_labels, _PREFIX) | _parse_labels(bare_labels, _SUFFIX)
    return [
        label
        for label in bare_labels
        if label.isdecimal()
        or "|" in label
        or not is_tag(f"I-{label}")
        or (label in stems and stem_counts[stems[label]] > 1)
        or (label in marked_tags and _has_position_pair(marked_tags))
    ]


def normalize_labels(labels: Sequence[str]) -> list[str]:
    """Return the tag of each label. A label without a position marker is read as in the IO scheme.

    Raises ValueError if the label set has no unambiguous reading.
    """
    labels = [label.strip() for label in labels]
    synonyms = () if OUTSIDE in labels else _OUTSIDE_SYNONYMS
    entity_labels = [
        label
        for label in dict.fromkeys(labels)
        if not _NON_ENTITY.fullmatch(label) and label.lower() not in synonyms
    ]
    tags = _detect_convention(entity_labels)
    bare_labels = [
        label for label in entity_labels if label not in tags and not (tags and label == _SUBWORD_LABEL)
    ]
    invalid_labels = _find_invalid_labels(bare_labels, tags) + [
        label for label in tags if not is_tag(tags[label])
    ]
    if invalid_labels:
        raise ValueError(
            f"the model's labels {', '.join(map(repr, invalid_labels[:10]))} cannot be read as entity tags. "
            "Rename them to O and tags such as B-PER and I-PER (for transformers, in id2label of config.json)"
        )
    tags |= {label: f"I-{label}" for label in bare_labels}
    return [tags.get(label, OUTSIDE) for label in labels]
