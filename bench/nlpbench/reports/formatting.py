"""Formats numbers for table cells and report text."""

from math import floor, log10

MISSING_VALUE = "–"


def format_significant(value: float | None) -> str:
    """Format `value` with at least three significant digits and no exponent."""
    if value is None:
        return MISSING_VALUE
    decimals = max(0, 2 - floor(log10(value))) if value > 0 else 0
    return f"{value:,.{decimals}f}"


def format_score(value: float | None, decimals: int, interval: tuple[float, float] | None = None) -> str:
    """The bounds of `interval` get one decimal fewer than `value`."""
    if value is None:
        return MISSING_VALUE
    text = f"{value:.{decimals}f}"
    if interval is None:
        return text
    low, high = (f"{bound:.{max(decimals - 1, 0)}f}" for bound in interval)
    return f"{text} [{low}, {high}]"


def format_megabytes(byte_count: int | None) -> str:
    return MISSING_VALUE if byte_count is None else f"{byte_count / 1e6:,.0f}"


def format_with_margin(value: float | None, low: float | None, high: float | None) -> str:
    """Format `value` with the relative distance to the farther of `low` and `high`, as in `12.3 ±4%`."""
    if not value or low is None or high is None:
        return format_significant(value)
    margin_percent = max(1, round(100 * max(high - value, value - low) / value))
    return f"{format_significant(value)} ±{margin_percent}%"


def format_count(count: int | None, noun: str | None) -> str:
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"
