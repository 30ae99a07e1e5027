"""Removes paths and secrets from records, which users publish. Strings are masked unless allowlisted."""

import os
import re
from collections.abc import Collection, Iterator, Mapping
from pathlib import Path, PureWindowsPath
from typing import Any

from nlpbench_corpora.util.directories import get_cache_directory, get_data_directory

MASK = "…"
_MIN_SECRET_LENGTH = 4
# Numbers are shown by default, but a password can be one.
_NUMERIC_SECRET_NAME = re.compile(
    r"secret|passw|pwd|credential|authorization|(^|_)(auth|pass|pin)$", re.IGNORECASE
)
_ABSOLUTE_PATH = re.compile(
    r"(?:file://|(?<![\w./\\$~…-])(?!//))(?:/|[A-Za-z]:[\\/])(?:[^\s/\\'\":]+[/\\])+([^\s/\\'\":]*)"
)
_URL_SECRETS = re.compile(r"(?<=://)[^\s/@]+@|(?<=\?)[\w%-]+=[^\s'\"]+")


def redact_paths(text: str, suite_directory: Path) -> str:
    """Return `text` without absolute paths, and without the credentials and queries of URLs."""
    aliases = {suite_directory: ".", Path.home(): "~"}
    for variable, directory in (
        ("NLPBENCH_DATA", get_data_directory()),
        ("NLPBENCH_CACHE", get_cache_directory()),
    ):
        if os.environ.get(variable):
            aliases[directory] = f"${variable}"
    text = text.encode(errors="backslashreplace").decode()  # an undecodable file name cannot be stored
    for directory in sorted(aliases, key=lambda directory: -len(directory.parts)):
        if len(directory.parts) > 1:
            text = re.sub(rf"(?<![\w.]){re.escape(str(directory))}(?![\w-])", aliases[directory], text)
    return _URL_SECRETS.sub(MASK, _ABSOLUTE_PATH.sub(rf"{MASK}/\1", text))


def redact_value(value: Any, suite_directory: Path) -> Any:
    """Apply `redact_paths` to every string in `value`, which is otherwise safe to publish."""
    if isinstance(value, dict):
        return {
            redact_paths(key, suite_directory): redact_value(item, suite_directory)
            for key, item in value.items()
        }
    if isinstance(value, list):
        return [redact_value(item, suite_directory) for item in value]
    if isinstance(value, str) and (value.startswith("/") or PureWindowsPath(value).is_absolute()):
        return f"{MASK}/{PureWindowsPath(value).name}"
    return redact_paths(value, suite_directory) if isinstance(value, str) else value


def _iterate_strings(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, dict):
        yield from _iterate_strings([*value, *value.values()])
    elif isinstance(value, list):
        for item in value:
            yield from _iterate_strings(item)


def mask_values(values: Mapping[str, Any], public_names: Collection[str]) -> dict[str, Any]:
    """Replace each value that contains a string by `MASK`, unless its name is in `public_names`.

    The keys of a nested table count as strings. A dotted name selects one key of such a table.
    """
    masked = {}
    for name, value in values.items():
        public_keys = [key.removeprefix(f"{name}.") for key in public_names if key.startswith(f"{name}.")]
        if name in public_names:
            masked[name] = value
        elif public_keys and isinstance(value, dict):
            masked[name] = mask_values(value, public_keys)
        elif any(_iterate_strings(value)) or (type(value) is int and _NUMERIC_SECRET_NAME.search(name)):
            masked[name] = MASK
        else:
            masked[name] = value
    return masked


def redact_masked_strings(text: str, values: Mapping[str, Any], public_names: Collection[str]) -> str:
    """Return `text` without the strings that `mask_values` masks."""
    public_strings = set(_iterate_strings(mask_values(values, public_names)))
    masked_strings = set(_iterate_strings(dict(values))) - public_strings
    for string in sorted(masked_strings, key=len, reverse=True):
        if len(string) >= _MIN_SECRET_LENGTH:
            text = text.replace(string, MASK)
    return text
