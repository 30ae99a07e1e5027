"""Exports and imports trained models as tar archives, so that every machine measures the same weights."""

import io
import tarfile
import tempfile
from collections.abc import Iterable
from pathlib import Path

from pydantic import ValidationError

from nlpbench.records.schema import Dependencies
from nlpbench.runner.dependency_tracking import EXTERNAL_PREFIX, DependencyTracker, merge_dependencies
from nlpbench.runner.harness_digest import ADAPTERS_PACKAGE
from nlpbench.runner.models.model import Manifest, Model, compute_model_digest
from nlpbench_corpora.errors import InputError

_FORMAT_VERSION = 1


def _remove_owner(member: tarfile.TarInfo) -> tarfile.TarInfo:
    return member.replace(uid=0, gid=0, uname="", gname="", deep=False)


def export_models_to_archive(models: Iterable[Model], archive: Path) -> None:
    """Write one directory per model, named after its portable key, with `manifest.json` and `files`."""
    models_by_key: dict[str, Model] = {}
    for model in models:
        first_model = models_by_key.setdefault(model.portable_key, model)
        if first_model.get_digest() != model.get_digest():
            raise InputError(
                f"{first_model.system.name} and {model.system.name} have the same training configuration, "
                "but different weights. Export each with --only."
            )
    archive.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=archive.parent, prefix=".") as temporary_directory:
        temporary_path = Path(temporary_directory, "archive.tar")
        with tarfile.open(temporary_path, "w", dereference=True) as tar:
            for key, model in models_by_key.items():
                manifest = model.load_manifest()
                assert manifest
                content = manifest.model_dump_json(exclude={"variables"}).encode()  # they may be secrets
                member = tarfile.TarInfo(f"{key}/manifest.json")
                member.size = len(content)
                tar.addfile(member, io.BytesIO(content))
                for name in manifest.entries:
                    tar.add(model.files_directory / name, f"{key}/files/{name}", filter=_remove_owner)
        temporary_path.replace(archive)


def remove_external_files(dependencies: Dependencies) -> Dependencies:
    """Return `dependencies` without the files that only the machine which read them can locate."""
    files = {
        name: digest for name, digest in dependencies.files.items() if not name.startswith(EXTERNAL_PREFIX)
    }
    return dependencies.model_copy(update={"files": files})


def import_model_from_archive(
    model: Model, archive: Path, extra_dependencies: Dependencies | None = None
) -> bool:
    """Install `model` from `archive` into the cache. Return False if the archive lacks its portable key.

    `extra_dependencies` are added to those in the model's manifest.
    """
    model.directory.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=model.directory.parent, prefix=".") as temporary_directory:
        model_directory = Path(temporary_directory, model.portable_key)
        try:
            with tarfile.open(archive) as tar:
                members = [member for member in tar if member.name.startswith(f"{model.portable_key}/")]
                if not members:
                    return False
                tar.extractall(temporary_directory, members, filter="data")
            manifest = Manifest.model_validate_json((model_directory / "manifest.json").read_bytes())
        except (tarfile.TarError, EOFError, ValidationError, OSError) as error:
            raise InputError(f"{archive} cannot be read as an archive of models: {error}") from None
        (model_directory / "files").mkdir(exist_ok=True)
        if manifest.format > _FORMAT_VERSION:
            raise InputError(f"{archive} is from a newer nlpbench. Upgrade nlpbench to use it.")
        model_digest = compute_model_digest(model_directory / "files", manifest.entries)
        if model_digest != manifest.training.model_digest:
            raise InputError(f"{archive}: the model of {model.system.name} is damaged. Export it again.")
        if model.get_digest() != manifest.training.model_digest:
            manifest = _localize_manifest(
                manifest, model, archive=archive, extra_dependencies=extra_dependencies or Dependencies()
            )
            model.install_files(model_directory / "files", manifest)
    return True


def _localize_manifest(
    manifest: Manifest, model: Model, *, archive: Path, extra_dependencies: Dependencies
) -> Manifest:
    tracker = DependencyTracker(model.system)
    # An editable install tracks nlpbench's own files, but an archive must work with later versions too.
    files = {
        name: digest
        for name, digest in remove_external_files(manifest.dependencies).files.items()
        if ADAPTERS_PACKAGE not in Path(name).parts
    }
    dependencies = manifest.dependencies.model_copy(update={"files": files})
    if changed_name := tracker.find_changed_file(dependencies):
        raise InputError(
            f"{archive}: {model.system.name} was trained with a different version of {changed_name}. "
            "Restore that file, or train the model on this machine."
        )
    # A comparison of machines cannot always use the same package versions, so differences are accepted.
    packages = {
        name: version
        for name, version in dependencies.packages.items()
        if tracker.get_version(name) == version
    }
    builds = {
        name: build
        for name, build in dependencies.builds.items()
        if tracker.compute_build_digest(name) == build
    }
    dependencies = merge_dependencies(
        [dependencies.model_copy(update={"packages": packages, "builds": builds}), extra_dependencies]
    )
    return manifest.model_copy(
        update={"dependencies": dependencies, "code": remove_external_files(manifest.code)}
    )
