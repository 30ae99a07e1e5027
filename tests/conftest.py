"""Fixtures for all tests: an isolated environment, real corpora, a GPU and a temporary project."""

import os
import tempfile
from importlib.util import find_spec
from pathlib import Path

import pytest
from hypothesis import settings

from nlpbench.host.gpu import NvmlUnavailableError, find_gpu
from nlpbench_adapters.ner.flair.compatibility import import_flair
from tests.skip_policy import NO_GPU_REASON, NO_SHARED_DATA_REASON
from tests.support import SHARED_DIRECTORY, Project

pytest_plugins = ["tests.skip_policy"]

_ORIGINAL_CUDA_VISIBLE_DEVICES = os.environ.get("CUDA_VISIBLE_DEVICES", "0")

settings.register_profile("seeded", derandomize=True, deadline=None, database=None)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _isolated(tmp_path_factory, monkeypatch):
    """Use temporary data, cache and lock directories, disable corpus downloads, and hide all GPUs."""
    home = tmp_path_factory.mktemp("home")
    for variable in ("NLPBENCH_DATA", "NLPBENCH_CACHE", "NLPBENCH_LOCK_DIRECTORY", "TMPDIR"):
        (home / variable).mkdir()
        monkeypatch.setenv(variable, str(home / variable))
    monkeypatch.setattr(tempfile, "tempdir", None)
    monkeypatch.setenv("NLPBENCH_NO_DOWNLOAD", "1")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "")


@pytest.fixture
def data_directory(_isolated):
    return Path(os.environ["NLPBENCH_DATA"])


@pytest.fixture
def shared(_isolated, monkeypatch):
    """Return the directory of real corpora and reference results, whose licenses forbid committing them."""
    if not (SHARED_DIRECTORY / "data").is_dir():
        pytest.skip(NO_SHARED_DATA_REASON)
    monkeypatch.setenv("NLPBENCH_DATA", str(SHARED_DIRECTORY / "data"))
    return SHARED_DIRECTORY


@pytest.fixture
def gpu(_isolated, monkeypatch):
    """Restore the original `CUDA_VISIBLE_DEVICES`, and return the first visible GPU."""
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", _ORIGINAL_CUDA_VISIBLE_DEVICES)
    try:
        return find_gpu()
    except NvmlUnavailableError:
        pytest.skip(NO_GPU_REASON)


@pytest.fixture
def flair():
    if not find_spec("flair"):
        pytest.skip("needs Flair")
    return import_flair()


@pytest.fixture
def write(tmp_path):
    def write_file(name, content):
        path = tmp_path / name
        path.parent.mkdir(parents=True, exist_ok=True)
        path.write_bytes(content if isinstance(content, bytes) else content.encode())
        return path

    return write_file


@pytest.fixture
def project(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    return Project(tmp_path)
