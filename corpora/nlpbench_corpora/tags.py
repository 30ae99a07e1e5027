"""Conversion between per-token tags and spans."""

from collections.abc import Iterable, Sequence
from functools import lru_cache

from nlpbench_corpora.documents import Span, sort_outermost_first
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.limits import MAX_NESTING, NESTING_ERROR_MESSAGE

OUTSIDE = "O"
_OPENING_PREFIXES = "BSU"
_CLOSING_PREFIXES = "ELSU"


class TagError(InputError):
    """An invalid tag. `position` is the index of its token."""

    def __init__(self, problem: str, position: int) -> None:
        super().__init__(problem)
        self.position = position


@lru_cache(maxsize=4096)
def _parse_tag(tag: object) -> tuple[str, bool, bool] | None:
    """Return `(label, opens_entity, closes_entity)`, or None if `tag` is not a single prefixed tag."""
    if not isinstance(tag, str) or len(tag) < 3 or tag[1] != "-" or tag[0] not in "BIMELSU":
        return None
    if "|" in tag or tag != tag.strip() or not tag.isprintable():
        return None
    return tag[2:], tag[0] in _OPENING_PREFIXES, tag[0] in _CLOSING_PREFIXES


def is_tag(text: str) -> bool:
    return all(part == OUTSIDE or _parse_tag(part) for part in text.split("|"))


def decode_tags(tags: Iterable[str]) -> list[Span]:
    """Return the spans of `tags` in IO, IOB1, IOB2, BIOES, BMES or BILOU. Nested tags are joined by `|`.

    `tags` must be re-iterable.
    """
    spans = []
    start = end = -1
    open_label = None
    for position, tag in enumerate(tags):
        if tag == OUTSIDE:
            continue
        parsed = _parse_tag(tag)
        if parsed is None:
            return _decode_nested_tags(tags)
        label, opens_entity, closes_entity = parsed
        if opens_entity or position != end or label != open_label:
            if open_label is not None:
                spans.append((start, end, open_label))
            start, open_label = position, label
        end = position + 1
        if closes_entity:
            spans.append((start, end, label))
            open_label = None
    if open_label is not None:
        spans.append((start, end, open_label))
    return spans


def _decode_nested_tags(tags: Iterable[str]) -> list[Span]:
    for position, tag in enumerate(tags):
        if not isinstance(tag, str) or not is_tag(tag):
            raise TagError(
                f"{tag!r:.80} is not a tag. A tag is O, or one of B- I- M- E- L- S- U- followed by a label, "
                "as in B-PER.",
                position,
            )
        if tag.count("|") >= MAX_NESTING:
            raise TagError(NESTING_ERROR_MESSAGE, position)
    return decode_stacks([tag.split("|") for tag in tags])


def decode_stacks(stacks: Sequence[Sequence[str]]) -> list[Span]:
    """Return the spans of `stacks`, which has each token's tags, outermost first."""
    return sort_outermost_first(
        span
        for depth in range(max(map(len, stacks), default=0))
        for span in decode_tags([stack[depth] if depth < len(stack) else OUTSIDE for stack in stacks])
    )


def encode_iob2(spans: Iterable[Span], length: int) -> list[str]:
    """Return `length` IOB2 tags for non-overlapping `spans`."""
    tags = [OUTSIDE] * length
    for start, end, label in spans:
        tags[start:end] = [f"B-{label}"] + [f"I-{label}"] * (end - start - 1)
    return tags


def encode_bioes(spans: Iterable[Span], length: int) -> list[str]:
    """Return `length` BIOES tags for non-overlapping `spans`."""
    spans = list(spans)
    tags = encode_iob2(spans, length)
    for start, end, label in spans:
        tags[end - 1] = f"{'S' if end - start == 1 else 'E'}-{label}"
    return tags


def encode_stacks(spans: Iterable[Span], length: int) -> list[list[str]]:
    """Return the IOB2 tags of each of `length` tokens, outermost first. `spans` may be nested."""
    stacks: list[list[str]] = [[] for _ in range(length)]
    for start, end, label in sort_outermost_first(spans):
        for position in range(start, end):
            stacks[position].append(f"{'B' if position == start else 'I'}-{label}")
    return stacks
