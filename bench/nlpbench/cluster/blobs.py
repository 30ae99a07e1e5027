"""Content-addressed file storage on a Dask worker. These functions run on the worker."""

from pathlib import Path

from nlpbench_corpora.util.directories import get_cache_directory
from nlpbench_corpora.util.hashing import compute_file_digest

CHUNK_BYTES = 8_000_000  # below the size at which Dask warns of a large task


def get_blob_path(digest: str) -> Path:
    directory = get_cache_directory() / "cluster" / "files"
    directory.mkdir(parents=True, exist_ok=True)
    return directory / digest


def list_missing_blobs(digests: list[str]) -> list[str]:
    return [digest for digest in digests if not get_blob_path(digest).exists()]


def write_chunk(temporary_name: str, content: bytes) -> None:
    with get_blob_path(temporary_name).open("ab") as file:
        file.write(content)


def finish_blob(temporary_name: str) -> str:
    """Rename the temporary file to its digest, so that a blob is always complete."""
    digest = compute_file_digest(get_blob_path(temporary_name))
    get_blob_path(temporary_name).replace(get_blob_path(digest))
    return digest


def read_chunk(digest: str, start: int) -> bytes:
    with get_blob_path(digest).open("rb") as file:
        file.seek(start)
        return file.read(CHUNK_BYTES)
