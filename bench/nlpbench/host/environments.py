"""Finds a system's separate Python environment, or builds one from its requirements with uv."""

import re
import shutil
import subprocess
import sys
import tempfile
import textwrap
import tomllib
from contextlib import suppress
from pathlib import Path

from filelock import FileLock
from uv import find_uv_bin

from nlpbench.suite.loader import Suite
from nlpbench_corpora.errors import InputError
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest
from nlpbench_corpora.util.source_files import list_python_files

_MIN_PYTHON_VERSION = (3, 11)
_INCLUDED_FILE = re.compile(r"(?m)^\s*(?:-[rc]|--requirement|--constraint)[\s=]*(\S.*?)\s*$")
_MAX_ERROR_LENGTH = 600
_PROJECT_FILES = ("pyproject.toml", "setup.py", "setup.cfg")


def resolve_interpreter(suite: Suite, python: str | None, requirements: list[str]) -> Path | None:
    """Return the interpreter for the keys `python` and `requirements`, or None if neither is set."""
    base_python = _find_interpreter(suite, python) if python else None
    if not requirements:
        return base_python
    return _build_environment(base_python or Path(sys.executable), requirements, suite.directory)


def _find_interpreter(suite: Suite, python: str) -> Path:
    directories = [suite.directory]
    if relocation := suite.relocation:  # an environment is rarely committed
        directories.append(relocation.working_tree / suite.directory.relative_to(relocation.checkout))
    # Not resolved: a virtual environment's interpreter is a link to one outside it.
    candidates = [*(str(directory / Path(python).expanduser()) for directory in directories), python]
    if (executable := next(filter(None, map(shutil.which, candidates)), None)) is None:
        raise InputError(f"python is {python!r}, but no such executable was found.")
    probe = f"import sys; sys.exit(sys.version_info < {_MIN_PYTHON_VERSION})"
    if subprocess.run([executable, "-c", probe], capture_output=True).returncode:
        raise InputError(f"{python} is not Python {'.'.join(map(str, _MIN_PYTHON_VERSION))} or later.")
    return Path(executable).absolute()


def _parse_local_path(line: str, directory: Path) -> Path | None:
    name = re.sub(r"^-e\s*|^.*@\s*file://|\[.*\]$", "", line.strip())
    return directory / name if name.startswith((".", "/")) or name.endswith((".whl", ".tar.gz")) else None


def _describe_local_requirements(
    lines: list[str], directory: Path, visited_paths: frozenset[Path] = frozenset()
) -> list[object]:
    """Describe the local files and projects in the requirement `lines`, so that a change rebuilds."""
    state: list[object] = []
    for name in _INCLUDED_FILE.findall("\n".join(lines)):
        if (path := (directory / name).resolve()).is_file() and path not in visited_paths:
            included = path.read_text(encoding="utf-8").splitlines()
            state += [included, _describe_local_requirements(included, path.parent, visited_paths | {path})]
            # A project that such a file names without -e is installed as a copy.
            projects = (_parse_local_path(line, directory) for line in included if not line.startswith("-"))
            state += [
                list(map(compute_file_digest, list_python_files(project)))
                for project in projects
                if project and project.is_dir()
            ]
    for path in filter(None, (_parse_local_path(line, directory) for line in lines)):
        files = [path / name for name in _PROJECT_FILES] if path.is_dir() else [path]
        state += [
            path.is_dir() and str(path.resolve()),
            [compute_file_digest(file) for file in files if file.is_file()],
        ]
    return state


def _build_install_arguments(line: str, directory: Path) -> list[str]:
    if line.startswith("-"):
        return line.split(maxsplit=1)
    path = _parse_local_path(line, directory)
    # A local project is installed as editable, since a copy would go stale.
    return ["-e", str(path) if "@" in line else line] if path and path.is_dir() else [line]


def _is_inside_nlpbench_clone(directory: Path) -> bool:
    for parent in (directory, *directory.parents):
        with suppress(OSError, ValueError, KeyError):
            if (
                tomllib.loads((parent / "pyproject.toml").read_text(encoding="utf-8"))["project"]["name"]
                == "nlpbench"
            ):
                return True
    return False


def _run_uv(arguments: list[str], directory: Path, base_python: Path) -> None:
    with tempfile.TemporaryDirectory() as empty_directory:
        # nlpbench's own constraints and overrides would replace the versions that the system pins.
        isolation = ["--project", empty_directory] if _is_inside_nlpbench_clone(directory) else []
        command = [find_uv_bin(), "--quiet", *isolation, *arguments]
        result = subprocess.run(command, cwd=directory, capture_output=True, text=True)
    if result.returncode:
        message = textwrap.shorten(result.stderr, _MAX_ERROR_LENGTH)
        version = subprocess.check_output([base_python, "--version"], text=True).strip()
        raise InputError(
            f"uv could not build its environment on {version}: {message} If the requirements need another "
            'version of Python, name it, as in python = "python3.11".'
        )


def _build_environment(base_python: Path, requirements: list[str], directory: Path) -> Path:
    local_state = _describe_local_requirements(requirements, directory)
    key = compute_digest([str(base_python.resolve()), requirements, local_state])
    environment_directory = get_cache_directory() / "environments" / key
    python = environment_directory / ("Scripts/python.exe" if sys.platform == "win32" else "bin/python")
    marker_path = environment_directory / "finished"
    environment_directory.parent.mkdir(parents=True, exist_ok=True)
    with FileLock(environment_directory.with_suffix(".lock")):
        if marker_path.exists() and python.exists():
            return python
        print(f"Building an environment with {', '.join(requirements)}", file=sys.stderr)
        shutil.rmtree(environment_directory, ignore_errors=True)
        install_arguments = [
            argument for line in requirements for argument in _build_install_arguments(line, directory)
        ]
        # uv applies the pins of a project that it is run in, so it runs there only for local paths.
        working_directory = directory if local_state else environment_directory.parent
        for arguments in (
            ["venv", "--no-project", "--python", str(base_python), str(environment_directory)],
            ["pip", "install", "--python", str(python), *install_arguments],
        ):
            _run_uv(arguments, working_directory, base_python)
        marker_path.touch()
    return python
