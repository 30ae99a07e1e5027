"""HTTP requests with retries, and downloads that are verified against a checksum."""

import hashlib
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import sleep
from typing import Any, TypeVar

import httpx
import tenacity
from rich.console import Console
from rich.progress import BarColumn, DownloadColumn, Progress, TextColumn, TimeRemainingColumn

from nlpbench_corpora.limits import MAX_DOWNLOAD_BYTES

MAX_ATTEMPTS = 4
TIMEOUT_SECONDS = 30
_MAX_RETRY_AFTER_SECONDS = 60
GIT_BLOB = "git blob"

T = TypeVar("T")


class DownloadError(Exception):
    """A download failed. The message names the URL and the cause."""


class _RetryableError(DownloadError):
    def __init__(self, message: str, retry_after_seconds: int = 0) -> None:
        super().__init__(message)
        self.retry_after_seconds = retry_after_seconds


@dataclass(frozen=True, kw_only=True)
class RemoteFile:
    name: str
    url: str
    algorithm: str
    """`GIT_BLOB`, or the name of an algorithm in `hashlib`."""
    checksum: str


def compute_checksum(path: Path, algorithm: str) -> str:
    hasher = hashlib.new("sha1" if algorithm == GIT_BLOB else algorithm, usedforsecurity=False)
    if algorithm == GIT_BLOB:
        hasher.update(b"blob %d\0" % path.stat().st_size)
    with path.open("rb") as file:
        return hashlib.file_digest(file, lambda: hasher).hexdigest()


class DownloadClient:
    """Retries connection errors, timeouts, HTTP 408, 429 and 5xx, and bodies that fail verification."""

    def __init__(self, http_client: httpx.Client, console: Console) -> None:
        self._http_client = http_client
        self._console = console

    def get_json(self, url: str) -> Any:
        def parse_body(response: httpx.Response) -> Any:
            response.read()
            try:
                return response.json()
            except ValueError:
                raise _RetryableError(
                    f"{url}: expected JSON, received {_get_content_type(response)}"
                ) from None

        return self._get_with_retries(url, parse_body, accept="application/json")

    def download_file(self, remote_file: RemoteFile, path: Path) -> None:
        """Write `remote_file` to `path`. After an error, `path` may hold an invalid body."""

        def save_body(response: httpx.Response) -> None:
            self._write_body(response, path)
            checksum = compute_checksum(path, remote_file.algorithm)
            if checksum != remote_file.checksum:
                raise _RetryableError(
                    f"{remote_file.url}: expected {remote_file.algorithm} hash {remote_file.checksum}, "
                    f"received {path.stat().st_size:,} bytes of {_get_content_type(response)} "
                    f"with hash {checksum}"
                )

        self._get_with_retries(remote_file.url, save_body, accept="*/*")

    def _write_body(self, response: httpx.Response, path: Path) -> None:
        content_length = response.headers.get("Content-Length", "")
        name_column = TextColumn("{task.description}", markup=False)
        columns = (name_column, BarColumn(), DownloadColumn(), TimeRemainingColumn())
        with path.open("wb") as file, Progress(*columns, console=self._console) as progress:
            task = progress.add_task(
                path.name, total=int(content_length) if content_length.isdecimal() else None
            )
            for chunk in response.iter_bytes():
                if file.tell() + len(chunk) > MAX_DOWNLOAD_BYTES:
                    raise DownloadError(f"{response.url}: the body exceeds {MAX_DOWNLOAD_BYTES:,} bytes")
                file.write(chunk)
                progress.update(task, completed=response.num_bytes_downloaded)

    def _get_with_retries(self, url: str, read_body: Callable[[httpx.Response], T], *, accept: str) -> T:
        retrying = tenacity.Retrying(
            retry=tenacity.retry_if_exception_type(_RetryableError),
            stop=tenacity.stop_after_attempt(MAX_ATTEMPTS),
            wait=_compute_delay_seconds,
            before_sleep=self._report_retry,
            sleep=sleep,
            reraise=True,
        )
        try:
            return retrying(lambda: self._get_once(url, read_body, accept))
        except _RetryableError as error:
            raise DownloadError(f"{error} ({MAX_ATTEMPTS} attempts)") from None

    def _get_once(self, url: str, read_body: Callable[[httpx.Response], T], accept: str) -> T:
        try:
            with self._http_client.stream(
                "GET", url, headers={"Accept": accept}, follow_redirects=True, timeout=TIMEOUT_SECONDS
            ) as response:
                _validate_status(response)
                return read_body(response)
        except (httpx.TransportError, httpx.DecodingError) as error:
            raise _RetryableError(f"{url}: {type(error).__name__}: {str(error).rstrip('.')}") from None
        except (httpx.TooManyRedirects, httpx.InvalidURL) as error:
            raise DownloadError(f"{url}: {str(error).rstrip('.')}") from None

    def _report_retry(self, state: tenacity.RetryCallState) -> None:
        self._console.print(f"{_get_error(state)}. Retrying in {state.upcoming_sleep:.0f} s.")


def _validate_status(response: httpx.Response) -> None:
    if response.is_success:
        return
    message = f"{response.url}: HTTP {response.status_code} {response.reason_phrase}".rstrip()
    if response.is_server_error or response.status_code in (408, 429):
        retry_after = response.headers.get("Retry-After", "")
        raise _RetryableError(message, int(retry_after) if retry_after.isdecimal() else 0)
    raise DownloadError(message)


def _get_content_type(response: httpx.Response) -> str:
    return str(response.headers.get("Content-Type", "an unknown content type")).partition(";")[0]


def _get_error(state: tenacity.RetryCallState) -> _RetryableError:
    error = state.outcome.exception() if state.outcome else None
    assert isinstance(error, _RetryableError)
    return error


def _compute_delay_seconds(state: tenacity.RetryCallState) -> float:
    """Exponential backoff from 1 s, or the server's `Retry-After` if that is longer."""
    retry_after_seconds = min(_get_error(state).retry_after_seconds, _MAX_RETRY_AFTER_SECONDS)
    return max(2.0 ** (state.attempt_number - 1), retry_after_seconds)
