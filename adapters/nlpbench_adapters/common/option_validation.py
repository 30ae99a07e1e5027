"""Validates the numeric and path options of the built-in adapters."""

from pathlib import Path


def require_positive(**options: float | None) -> None:
    for name, value in options.items():
        if value is not None and value <= 0:
            raise ValueError(f"{name} must be above 0, not {value}")


def require_files(**options: str | None) -> None:
    for name, value in options.items():
        if value is not None and not Path(value).is_file():
            raise ValueError(f"{name} names {value}, but there is no such file")


def filter_local_paths(*names: str | None) -> list[str]:
    """Return the `names` that are existing local paths, as opposed to model hub identifiers."""
    return [name for name in names if name and Path(name).exists()]
