"""Lists the Python source files of a project."""

import os
from pathlib import Path


def list_python_files(directory: Path) -> list[Path]:
    """Return the `.py` files under `directory`, except in hidden directories and virtual environments."""
    paths = []
    for parent, subdirectory_names, file_names in os.walk(directory):
        subdirectory_names[:] = [
            name
            for name in subdirectory_names
            if name[0] != "." and not Path(parent, name, "pyvenv.cfg").exists()
        ]
        paths += [Path(parent, name) for name in file_names if name.endswith(".py")]
    return sorted(paths)
