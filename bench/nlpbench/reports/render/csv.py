"""Renders leaderboard rows as CSV."""

import csv
import io
from collections.abc import Iterable

from nlpbench.reports.rows import FIXED_FIELDS, Row

_FORMULA_PREFIXES = ("=", "+", "-", "@", "\t", "\r")


def _escape_formula(value: object) -> object:
    """Prefix `value` with an apostrophe if a spreadsheet would evaluate it as a formula."""
    return f"'{value}" if isinstance(value, str) and value.startswith(_FORMULA_PREFIXES) else value


def render_csv(rows: Iterable[Row]) -> str:
    text = io.StringIO()
    writer = csv.writer(text, lineterminator="\n")
    rows = list(rows)
    names = [*FIXED_FIELDS, *dict.fromkeys(name for row in rows for name in row.extra_columns)]
    writer.writerow(map(_escape_formula, names))
    writer.writerows([_escape_formula(row.get_value(name)) for name in names] for row in rows)
    return text.getvalue()
