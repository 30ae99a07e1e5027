"""Reads CNEC's plain format: one sentence per line, with entities marked as in `<P<pf Ann> <ps Suba>>`."""

import html
import re
from collections.abc import Iterator
from itertools import islice
from pathlib import Path

from nlpbench_corpora.documents import Sentence
from nlpbench_corpora.errors import create_line_error
from nlpbench_corpora.formats.sentence_builder import SentenceBuilder
from nlpbench_corpora.formats.text_files import read_numbered_lines

_LEXEME = re.compile(r"<[^\s<>]*|>|[^\s<>]+")
# Complete escapes only: html.unescape alone would also convert `&copy` in a URL.
_ESCAPE = re.compile(r"&(?:amp|lt|gt|quot|apos|#\d{1,7}|#x[0-9a-fA-F]{1,6});")
_INNERMOST_ENTITY = re.compile(r"<[^\s<>/]+\s+[^\s<>][^<>]*>")
_EMPTY_TAG = re.compile(r"<[^\s<>]*>")
_HEAD_LINE_COUNT = 2000
_MIN_ANNOTATED_LINE_FRACTION = 0.05


def is_bracket_format(path: Path, encoding: str) -> bool:
    """Whether the first lines mark entities more often than they have tags such as `<unk>` or `</a>`."""
    lines = [
        line for _, line in islice(read_numbered_lines(path, encoding), _HEAD_LINE_COUNT) if line.strip()
    ]
    annotated_count = sum(bool(_INNERMOST_ENTITY.search(line)) for line in lines)
    empty_tag_count = sum(bool(_EMPTY_TAG.search(line)) for line in lines)
    return annotated_count > max(empty_tag_count, _MIN_ANNOTATED_LINE_FRACTION * len(lines))


def read_brackets(path: Path, encoding: str) -> Iterator[Sentence]:
    for line_number, line in read_numbered_lines(path, encoding):
        builder = SentenceBuilder(path, line_number)
        for lexeme in _LEXEME.findall(line):
            if lexeme == "<":
                raise create_line_error(
                    path, line_number, "'<' has no tag after it. Write a literal '<' as &lt;."
                )
            if lexeme[0] == "<":
                builder.open_entity(lexeme[1:])
            elif lexeme == ">":
                if not builder.open_entities:
                    raise create_line_error(
                        path, line_number, "'>' closes no entity. Write a literal '>' as &gt;."
                    )
                builder.close_entity()
            elif "&" in lexeme:
                builder.tokens.append(_ESCAPE.sub(lambda match: html.unescape(match[0]), lexeme))
            else:
                builder.tokens.append(lexeme)
        if builder.open_entities:
            raise create_line_error(
                path, line_number, f"'<{builder.open_entities[-1][2]:.80}' is never closed. Add its '>'."
            )
        if builder.tokens:
            yield builder.build_sentence()
