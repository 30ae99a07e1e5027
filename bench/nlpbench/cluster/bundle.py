"""The suite, code and corpora that a Dask worker needs, so that it requires no shared file system."""

import os
import shutil
import uuid
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Self

from filelock import FileLock

from nlpbench.cluster.blobs import get_blob_path
from nlpbench.runner.cell import Cell
from nlpbench.suite.loader import Suite
from nlpbench_corpora.corpus import Corpus
from nlpbench_corpora.scoring import ScoringOptions
from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_digest, compute_file_digest
from nlpbench_corpora.util.source_files import list_python_files


@dataclass(frozen=True, kw_only=True)
class Bundle:
    """Copies of a bundle are equal, so that a worker extracts it once."""

    suite_path: Path = field(compare=False)
    suite_config: dict[str, Any] = field(compare=False)
    files: dict[Path, str] = field(compare=False)
    """The digests of modules and artifacts."""
    corpora: dict[str, Corpus] = field(compare=False)
    corpus_files: dict[Path, str] = field(compare=False)
    run_id: str = field(default_factory=lambda: uuid.uuid4().hex)

    @classmethod
    def create(cls, suite: Suite, cells: Sequence[Cell]) -> Self:
        models = [model for cell in cells for model in (cell.models[0], cell.tagger) if model]
        used_corpora = [*(cell.corpus for cell in cells), *(model.corpus for model in models)]
        corpora = {corpus.name: corpus for corpus in used_corpora if corpus}
        files: set[Path] = set()
        for system in {model.system for model in models}:
            files.update(file for path in system.artifact_paths for file in _list_files(path))
            requirements = (line.split()[-1] for line in system.config.requirements if line.strip())
            files.update(
                suite.directory / name for name in requirements if (suite.directory / name).is_file()
            )
            if not system.is_built_in:
                files.update(list_python_files(suite.directory))
                if (adapter_path := suite.directory / system.reference.rpartition(":")[0]).is_file():
                    files.update(list_python_files(adapter_path.parent))
        splits = [split for corpus in corpora.values() for split in corpus.splits.values()]
        return cls(
            suite_path=suite.directory / suite.path.name,
            suite_config=suite.config.model_dump(exclude_unset=True, exclude={"prepare"}),
            files=_compute_digests(files),
            corpora=corpora,
            corpus_files=_compute_digests({file for split in splits for file in split.files}),
        )

    @property
    def root(self) -> Path:
        """On a worker, the directory under which each file has the path that it has on the driver."""
        content = [[str(path), blob_digest] for path, blob_digest in (self.files | self.corpus_files).items()]
        return get_cache_directory() / "cluster" / compute_digest([str(self.suite_path), content])

    def extract_files(self) -> tuple[Suite, dict[str, Corpus]]:
        """Recreate the suite and its corpora on a worker that has the blobs."""
        root = self.root

        def localize_path(path: Path) -> Path:
            return root.joinpath(*Path(os.path.normpath(path)).parts[1:])

        localize_path(self.suite_path).parent.mkdir(parents=True, exist_ok=True)
        with FileLock(root / "lock"):
            for path, blob_digest in (self.corpus_files | self.files).items():
                target = localize_path(path)
                if not target.exists() or (path in self.files and compute_file_digest(target) != blob_digest):
                    target.parent.mkdir(parents=True, exist_ok=True)
                    # Adapters may write to their files, so those are copies.
                    create_file = shutil.copyfile if path in self.files else os.link
                    create_file(get_blob_path(blob_digest), target)
        corpora = {
            # The driver scores, and a metric may need models that the worker lacks.
            name: replace(
                corpus,
                scoring=ScoringOptions(),
                splits={
                    key: replace(split, files=tuple(map(localize_path, split.files)))
                    for key, split in corpus.splits.items()
                },
            )
            for name, corpus in self.corpora.items()
        }
        return Suite(localize_path(self.suite_path), self.suite_config), corpora


def _compute_digests(files: set[Path]) -> dict[Path, str]:
    return {Path(os.path.normpath(file)): compute_file_digest(file) for file in sorted(files)}


def _list_files(path: Path) -> list[Path]:
    if path.is_file():
        return [path]
    entries = (
        entry for entry in path.iterdir() if entry.name not in ("__pycache__", ".git") and entry.exists()
    )
    return [file for entry in entries for file in _list_files(entry)]
