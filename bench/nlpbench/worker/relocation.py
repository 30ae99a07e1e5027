"""Makes the base of a comparison import its own code, even if the working tree is installed as editable."""

import os
import sys
from collections.abc import Sequence
from importlib.machinery import ModuleSpec
from pathlib import Path
from types import ModuleType

from nlpbench.worker.imports import AdapterFinder
from nlpbench_corpora.util.paths import relocate_path


class Relocator:
    def __init__(self, finder: AdapterFinder, working_tree: str, checkout: str) -> None:
        self._working_tree = Path(working_tree)
        self._checkout = Path(checkout)
        self._finder = finder
        relocated_entries = [
            self._relocate_path(entry) for entry in sys.path if self._relocate_path(entry) != entry
        ]
        # For the programs that the adapter starts.
        os.environ["PYTHONPATH"] = os.pathsep.join(
            filter(None, [*relocated_entries, os.environ.get("PYTHONPATH")])
        )
        os.environ["PATH"] = os.pathsep.join(map(self._relocate_program_directory, os.get_exec_path()))
        if Path(checkout, ".venv").is_symlink():
            # `uv run` would reinstall the working tree's environment from the checkout.
            os.environ["UV_NO_SYNC"] = "1"
        sys.path[:] = map(self._relocate_path, sys.path)
        for module in list(sys.modules.values()):
            if isinstance(directories := getattr(module, "__dict__", {}).get("__path__"), list):
                directories[:] = map(self._relocate_path, directories)
        sys.meta_path.insert(0, self)

    def _relocate_path(self, path: str) -> str:
        resolved = Path(path).resolve()
        relocated = relocate_path(resolved, self._working_tree, self._checkout)
        return path if relocated == resolved else str(relocated)

    def _relocate_program_directory(self, directory: str) -> str:
        """Return the checkout's version of a `PATH` entry, unless it is in an environment that both use."""
        if not Path(directory).is_absolute():
            return directory
        relocated = Path(self._relocate_path(directory))
        return str(relocated) if relocated.is_dir() and relocated.resolve() == relocated else directory

    def find_spec(
        self, name: str, path: Sequence[str] | None, target: ModuleType | None = None
    ) -> ModuleSpec | None:
        """Relocate an editable install that has its own finder, and so ignores `sys.path`."""
        if path is not None:
            return None
        specs = (finder.find_spec(name, None, target) for finder in sys.meta_path if finder is not self)
        spec = next(filter(None, specs), None)
        locations = [*(spec.submodule_search_locations or ()), spec.origin] if spec else []
        location = next(
            (candidate for candidate in locations if candidate and Path(candidate).is_absolute()), None
        )
        if not location or Path(location).is_relative_to(self._checkout):
            return spec
        if (relocated := self._relocate_path(location)) == location:
            return spec
        if relocated_spec := self._finder.find_spec(name, [str(Path(relocated).parent)]):
            return relocated_spec
        raise ModuleNotFoundError(f"the base revision has no module {name!r}", name=name)
