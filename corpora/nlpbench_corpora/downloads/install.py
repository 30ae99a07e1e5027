"""Installs the files of a corpus atomically, from the first source that provides all of them."""

import shutil
from pathlib import Path, PurePosixPath

import httpx
from filelock import FileLock
from rich.console import Console

from nlpbench_corpora import sources
from nlpbench_corpora.catalogue import CatalogueEntry
from nlpbench_corpora.downloads.client import GIT_BLOB, DownloadClient, DownloadError, RemoteFile
from nlpbench_corpora.downloads.dspace import list_item_files


def download_corpus(entry: CatalogueEntry, target_directory: Path) -> None:
    """Create `target_directory` with the verified files of `entry`, unless it already has content.

    Concurrent calls download once. Raises `DownloadError` if no source works or the files cannot be written.
    """
    staging_directory = target_directory.with_name(f".{target_directory.name}.tmp")
    try:
        target_directory.parent.mkdir(parents=True, exist_ok=True)
        with FileLock(target_directory.with_name(f".{target_directory.name}.lock")):
            if any(target_directory.glob("*")):
                return
            try:
                _download_from_first_source(entry, staging_directory)
                staging_directory.replace(target_directory)
            finally:
                shutil.rmtree(staging_directory, ignore_errors=True)
    except OSError as error:
        raise DownloadError(
            f"cannot write to {target_directory.parent}: {error.strerror or error}. "
            "Set NLPBENCH_DATA to a writable directory"
        ) from None


def _download_from_first_source(entry: CatalogueEntry, staging_directory: Path) -> None:
    console = Console(stderr=True, markup=False, highlight=False, soft_wrap=True)
    errors = []
    with httpx.Client() as http_client:
        client = DownloadClient(http_client, console)
        for source in entry.sources:
            console.print(
                f"Downloading {entry.title} ({entry.credit}) from {source}\nLicence: {entry.licence}"
            )
            if staging_directory.exists():  # left by the previous source, or by a killed process
                shutil.rmtree(staging_directory)
            staging_directory.mkdir()
            try:
                for remote_file in _list_source_files(client, source):
                    client.download_file(remote_file, staging_directory / remote_file.name)
            except DownloadError as error:
                errors.append(str(error))
            else:
                return
    raise DownloadError("; ".join(errors))


def _list_source_files(client: DownloadClient, source: sources.Source) -> list[RemoteFile]:
    if isinstance(source, sources.LindatItem):
        return list_item_files(client, sources.LINDAT_API_URL, source.handle)
    commit_url = f"{sources.GITHUB_RAW_URL}/{source.repository}/{source.commit}"
    return [
        RemoteFile(
            name=PurePosixPath(path).name, url=f"{commit_url}/{path}", algorithm=GIT_BLOB, checksum=blob_hash
        )
        for path, blob_hash in source.blob_hashes.items()
    ]
