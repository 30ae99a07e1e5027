"""User-facing errors, which are printed without a traceback, and helpers that build their messages."""

from collections.abc import Iterable
from pathlib import Path

_LOCATION_UNITS = {".parquet": "row", ".spacy": "document"}


class InputError(ValueError):
    """A file, suite or argument is invalid. The message gives the location, the cause and the fix."""


class CorpusMissingError(InputError):
    """A corpus or split is not on this machine. The message says how to get it."""


def create_line_error(path: Path, line: int, problem: str) -> InputError:
    """Return an InputError for the 1-based `line` of `path`. Binary formats count rows or documents."""
    unit = _LOCATION_UNITS.get(path.suffix.lower(), "line")
    return InputError(f"{path}, {unit} {line}: {problem}")


def format_suggestion(invalid_value: str, choices: Iterable[str]) -> str:
    """Return sentences that name the closest match to `invalid_value` and list all `choices`."""
    from difflib import (
        get_close_matches,  # lazy: every worker imports this module, and its memory is measured
    )

    names = sorted(choices)
    if not names:
        return "There are none to choose from."
    close_matches = get_close_matches(invalid_value, names, n=1)
    hint = f"Did you mean {close_matches[0]!r}? " if close_matches else ""
    return f"{hint}Choose from: {', '.join(names)}."
