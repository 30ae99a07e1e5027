"""Tells installed files from a project's own, and maps the latter to a checkout of another revision."""

import importlib
from pathlib import Path

_STANDARD_LIBRARY = str(Path(importlib.__file__).parent.parent)


def is_installed_file(path: str) -> bool:
    return "site-packages" in path or "dist-packages" in path or path.startswith(_STANDARD_LIBRARY)


def relocate_path(path: Path, working_tree: Path, checkout: Path) -> Path:
    """Return the path in `checkout` of a file in `working_tree`. Installed files are not relocated."""
    if not path.is_relative_to(working_tree) or path.is_relative_to(checkout) or is_installed_file(str(path)):
        return path
    return checkout / path.relative_to(working_tree)
