"""Corpus downloads against a mock server: retries, checksums, concurrency and atomic installation."""

import errno
import hashlib
import lzma
import os
import subprocess
import sys
import threading
from dataclasses import replace
from pathlib import Path
from unittest.mock import Mock

import pytest

from nlpbench_corpora import sources
from nlpbench_corpora.archives import list_files
from nlpbench_corpora.catalogue import CATALOGUE
from nlpbench_corpora.downloads import client
from nlpbench_corpora.errors import CorpusMissingError
from nlpbench_corpora.locate import DOWNLOAD_DIRECTORY, open_corpus
from tests.corpora.archive_builder import CNEC_FILES, build_zip
from tests.corpora.repository_server import (
    API_PATH,
    RepositoryServer,
    corrupt_body,
    drop_connection,
    get_link_path,
    send_html_page,
    send_status,
    truncate_body,
    truncate_body_without_length,
)
from tests.support import wait_until

CNEC_HANDLE = "11858/00-097C-0000-0023-1B22-8"
FIND_PATH = f"{API_PATH}/pid/find"
SPLITS = ["train", "dev", "test"]
EXPECTED_TOKENS = {split: [["Ann", split]] for split in SPLITS}
EXPECTED_CNEC_TOKENS = {"train": [["Ann", "train"]], "dev": [["Ann", "dtest"]], "test": [["Ann", "etest"]]}

FETCH_SCRIPT = """
from dataclasses import replace
from nlpbench.cli.corpora import app
from nlpbench_corpora import sources
from nlpbench_corpora.catalogue import CATALOGUE

sources.GITHUB_RAW_URL = {url!r}
sources.LINDAT_API_URL = {api_url!r}
CATALOGUE["wnut17"] = replace(CATALOGUE["wnut17"], sources=(sources.{source!r},))
print("started", flush=True)
app(["fetch", "wnut17"])
"""


@pytest.fixture
def retry_delays(monkeypatch):
    delays = []
    monkeypatch.setattr(client, "sleep", delays.append)
    return delays


@pytest.fixture
def server(_isolated, retry_delays, monkeypatch):
    """Allows downloads, with every source pointing at a server on loopback."""
    with RepositoryServer() as server:
        threading.Thread(target=server.serve_forever, args=(0.01,), daemon=True).start()
        monkeypatch.setattr(sources, "GITHUB_RAW_URL", server.url)
        monkeypatch.setattr(sources, "LINDAT_API_URL", server.api_url)
        for variable in ("NO_PROXY", "no_proxy"):
            monkeypatch.setenv(variable, "127.0.0.1")
        monkeypatch.delenv("NLPBENCH_NO_DOWNLOAD")
        yield server
        server.shutdown()


@pytest.fixture
def pin_small_files(server, monkeypatch):
    """Replaces the pinned files of a corpus with one sentence each, and returns their URL paths."""

    def pin_files(name):
        source, *other_sources = CATALOGUE[name].sources
        contents = {
            path: f"Ann\tB-PER\n{split}\tO\n".encode()
            for path, split in zip(source.blob_hashes, SPLITS, strict=True)
        }
        hashes = {
            path: hashlib.sha1(f"blob {len(body)}\0".encode() + body).hexdigest()
            for path, body in contents.items()
        }
        source = replace(source, blob_hashes=hashes)
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], sources=(source, *other_sources)))
        return server.add_pinned_files(source, contents)

    return pin_files


@pytest.fixture
def wnut_paths(pin_small_files):
    return pin_small_files("wnut17")


@pytest.fixture
def start_fetch_process(server, wnut_paths):
    processes = []

    def start_process():
        (source,) = CATALOGUE["wnut17"].sources
        script = FETCH_SCRIPT.format(url=server.url, api_url=server.api_url, source=source)
        processes.append(subprocess.Popen([sys.executable, "-c", script], stdout=subprocess.PIPE, text=True))
        assert processes[-1].stdout.readline() == "started\n"
        return processes[-1]

    yield start_process
    for process in processes:
        with process:
            process.kill()


def read_tokens(name):
    splits = open_corpus(name).splits
    return {key: [sentence.input for sentence in split] for key, split in splits.items()}


def list_stored_files(directory):
    return [path for path in directory.rglob("*") if path.suffix != ".lock"]


@pytest.mark.parametrize("name", ["cnec1.1-extended", "cnec2.0-extended", "poner", "wnut17", "uner-sk-snk"])
def test_download_fetches_pinned_files_once_and_prints_licence(server, pin_small_files, capsys, name):
    paths = pin_small_files(name)
    for _ in range(2):
        assert read_tokens(name) == EXPECTED_TOKENS
    assert server.requests == paths
    assert capsys.readouterr().err.count(CATALOGUE[name].licence) == 1


@pytest.mark.parametrize(
    ("name", "handle"), [("cnec2.0", CNEC_HANDLE), ("cnec1.1", "11858/00-097C-0000-0023-1B04-C")]
)
@pytest.mark.parametrize("is_nested", [False, True])
def test_download_finds_lindat_item_by_handle_across_pages(server, data_directory, name, handle, is_nested):
    archive = build_zip(CNEC_FILES)
    if is_nested:
        archive = build_zip({"corpus.zip": archive})
    files = {"README": b"Read me", "manual.pdf": b"%PDF", "any name.zip": archive}
    server.add_item(handle, files)
    assert read_tokens(name) == EXPECTED_CNEC_TOKENS
    assert {path.name: path.read_bytes() for path in list_files(data_directory / name)} == files


def test_download_discards_partial_files_before_second_source(server, pin_small_files):
    del server.files[pin_small_files("cnec2.0-extended")[-1]]
    archive = build_zip({f"cnec2.0_extended/{split}.conll": "LINDAT\tB-I\n" for split in SPLITS})
    server.add_item("11234/1-3493", {"cnec2.0_extended.zip": archive})
    assert read_tokens("cnec2.0-extended") == {split: [["LINDAT"]] for split in SPLITS}


FAULTS = [
    pytest.param(send_status(429), "HTTP 429", id="429"),
    pytest.param(send_status(500), "HTTP 500", id="500"),
    pytest.param(send_status(503), "HTTP 503", id="503"),
    pytest.param(drop_connection, "RemoteProtocolError", id="dropped"),
    pytest.param(send_html_page, "text/html", id="html"),
    pytest.param(truncate_body, "RemoteProtocolError", id="truncated"),
    pytest.param(truncate_body_without_length, "received 5 bytes", id="truncated-without-length"),
    pytest.param(corrupt_body, "expected git blob hash", id="wrong-hash"),
]


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_download_retries_transient_fault_with_backoff(
    server, wnut_paths, retry_delays, capsys, fault, message
):
    server.faults[wnut_paths[1]] = [fault] * 3
    assert read_tokens("wnut17") == EXPECTED_TOKENS
    assert retry_delays == [1, 2, 4]
    assert message in capsys.readouterr().err


@pytest.mark.parametrize(("fault", "message"), FAULTS)
def test_download_stores_nothing_on_persistent_fault_then_recovers(
    server, wnut_paths, data_directory, fault, message
):
    server.faults[wnut_paths[-1]] = [fault] * 4
    with pytest.raises(CorpusMissingError, match=rf"annotated: .*{message}.*4 attempts.*put the archive"):
        open_corpus("wnut17")
    assert list_stored_files(data_directory / "wnut17") == []
    assert read_tokens("wnut17") == EXPECTED_TOKENS


def test_download_retries_after_read_timeout(server, wnut_paths, monkeypatch, capsys):
    monkeypatch.setattr(client, "TIMEOUT_SECONDS", 1)
    server.faults[wnut_paths[0]] = [lambda handler, body: handler.rfile.read()]
    assert read_tokens("wnut17") == EXPECTED_TOKENS
    assert "ReadTimeout" in capsys.readouterr().err


def test_download_honours_retry_after_up_to_60_seconds(server, wnut_paths, retry_delays):
    values = ["7", "86400", "Fri, 31 Dec 1999 23:59:59 GMT"]
    server.faults[wnut_paths[0]] = [send_status(429, {"Retry-After": value}) for value in values]
    open_corpus("wnut17")
    assert retry_delays == [7, 60, 4]


@pytest.mark.parametrize("status", [401, 403, 404])
def test_download_does_not_retry_client_error(server, wnut_paths, status):
    server.faults[wnut_paths[0]] = [send_status(status)]
    with pytest.raises(CorpusMissingError, match=f"wnut17train.conll: HTTP {status}"):
        open_corpus("wnut17")
    assert server.requests == wnut_paths[:1]


def test_download_rejects_oversized_body(wnut_paths, monkeypatch):
    monkeypatch.setattr(client, "MAX_DOWNLOAD_BYTES", 10)
    with pytest.raises(CorpusMissingError, match="exceeds 10 bytes"):
        open_corpus("wnut17")


def test_download_does_not_retry_unknown_handle(server):
    with pytest.raises(CorpusMissingError, match=f"{CNEC_HANDLE}: HTTP 404"):
        open_corpus("cnec2.0")
    assert server.requests == [FIND_PATH]


def test_download_retries_api_requests(server):
    server.add_item(CNEC_HANDLE, {"cnec.zip": build_zip(CNEC_FILES)})
    server.faults[FIND_PATH] = [send_status(502), drop_connection, send_html_page]
    assert read_tokens("cnec2.0") == EXPECTED_CNEC_TOKENS


@pytest.mark.parametrize(
    ("fault", "message"),
    [
        (send_html_page, "expected JSON, received text/html"),
        (lambda handler, body: handler.send_json({"message": "Moved"}), "DSpace 7 REST contract"),
        (lambda handler, body: handler.send_json([]), "DSpace 7 REST contract"),
    ],
)
def test_download_reports_unexpected_api_response(server, fault, message):
    server.faults[FIND_PATH] = [fault] * 4
    with pytest.raises(CorpusMissingError, match=message):
        open_corpus("cnec2.0")


def test_download_reports_pagination_cycle(server):
    server.add_item(CNEC_HANDLE, {})
    path = server.item_paths[CNEC_HANDLE] + "/bundles"
    page = {"_links": {"next": {"href": server.url + path}}}
    server.faults[path] = [lambda handler, body: handler.send_json(page)]
    with pytest.raises(CorpusMissingError, match="cycle"):
        open_corpus("cnec2.0")


def test_download_reports_item_without_files(server):
    server.add_item(CNEC_HANDLE, {})
    with pytest.raises(CorpusMissingError, match="no files in its ORIGINAL bundle"):
        open_corpus("cnec2.0")


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"name": "../cnec.zip"}, "not a valid file name"),
        ({"name": ".."}, "not a valid file name"),
        ({"name": "README"}, "not unique"),
        ({"name": None}, "REST contract"),
        ({"checkSum": {"checkSumAlgorithm": "CRC", "value": "0"}}, "unsupported checksum algorithm"),
        ({"checkSum": {"checkSumAlgorithm": "MD5", "value": "0" * 32}}, "expected md5 hash 0000"),
    ],
)
def test_download_stores_nothing_for_invalid_bitstream(server, data_directory, fields, message):
    _, bitstream = server.add_item(CNEC_HANDLE, {"README": b"Read me", "cnec.zip": build_zip(CNEC_FILES)})
    bitstream.update(fields)
    with pytest.raises(CorpusMissingError, match=message):
        open_corpus("cnec2.0")
    assert list_stored_files(data_directory) == [data_directory / "cnec2.0"]


def test_download_keeps_item_with_unexpected_layout(server):
    (bitstream,) = server.add_item(CNEC_HANDLE, {"cnec.zip": build_zip({"all.txt": "<pf Ann>\n"})})
    for _ in range(2):
        with pytest.raises(CorpusMissingError, match=f"{DOWNLOAD_DIRECTORY} has none of the expected files"):
            open_corpus("cnec2.0")
    assert server.requests.count(get_link_path(bitstream, "content")) == 1


def test_download_recovers_after_killed_process(server, wnut_paths, start_fetch_process):
    server.faults[wnut_paths[-1]] = [lambda handler, body: handler.rfile.read()]
    process = start_fetch_process()
    assert wait_until(lambda: wnut_paths[-1] in server.requests)
    process.kill()
    process.wait()
    with pytest.raises(CorpusMissingError, match="is not on this machine"):
        open_corpus("wnut17", fetch=False)
    assert read_tokens("wnut17") == EXPECTED_TOKENS


def test_download_runs_once_for_concurrent_processes(server, wnut_paths, start_fetch_process):
    may_respond = threading.Event()

    def delay_response(handler, body):
        may_respond.wait(60)
        handler.send_body(body)

    server.faults[wnut_paths[-1]] = [delay_response]
    first_process = start_fetch_process()
    assert wait_until(lambda: wnut_paths[-1] in server.requests)
    second_process = start_fetch_process()
    with pytest.raises(subprocess.TimeoutExpired):
        second_process.wait(2)
    may_respond.set()
    for process in (first_process, second_process):
        assert "The test split differs from the release: 1 documents" in process.stdout.read()
        assert process.wait() == 0
    assert server.requests == wnut_paths


def test_download_reports_read_only_directory_before_any_request(
    server, wnut_paths, data_directory, monkeypatch
):
    data_directory.chmod(0o555)
    if os.access(data_directory, os.W_OK):  # root ignores the mode, so raise the error that other users get
        monkeypatch.setattr(
            Path, "mkdir", Mock(side_effect=PermissionError(errno.EACCES, "Permission denied"))
        )
    with pytest.raises(CorpusMissingError, match=r"cannot write to .*Permission denied.*NLPBENCH_DATA"):
        open_corpus("wnut17")
    assert server.requests == []


def test_download_keeps_file_at_corpus_directory_path(wnut_paths, data_directory, write):
    path = write(data_directory / "wnut17", "not a directory")
    with pytest.raises(CorpusMissingError, match=r"cannot write to .*wnut17: File exists"):
        open_corpus("wnut17")
    assert path.read_text() == "not a directory"


def test_download_keeps_other_files_and_reads_their_note(wnut_paths, data_directory, write):
    write(data_directory / "wnut17/NOTE.txt", "Fetched for the paper.")
    assert read_tokens("wnut17") == EXPECTED_TOKENS
    assert open_corpus("wnut17").note == "Fetched for the paper."


@pytest.mark.parametrize("file_name", ["wnut17train.conll", "train.txt"])
def test_download_does_not_complete_user_train_split(server, wnut_paths, data_directory, write, file_name):
    path = write(data_directory / "wnut17" / file_name, "Mine\tB-PER\n")
    with pytest.raises(CorpusMissingError, match=f"holds {file_name}, but not the test split"):
        open_corpus("wnut17")
    assert server.requests == []
    assert path.read_text() == "Mine\tB-PER\n"


@pytest.mark.parametrize("is_downloaded", [False, True])
def test_open_corpus_prefers_user_test_split_to_download(
    server, wnut_paths, data_directory, write, is_downloaded
):
    if is_downloaded:
        open_corpus("wnut17")
        server.requests.clear()
    write(data_directory / "wnut17/test.conll", "Mine\tB-PER\n")
    assert read_tokens("wnut17") == {"test": [["Mine"]]}
    assert server.requests == []


def test_no_download_variable_prevents_requests(server, wnut_paths, monkeypatch):
    monkeypatch.setenv("NLPBENCH_NO_DOWNLOAD", "1")
    with pytest.raises(CorpusMissingError, match="NLPBENCH_NO_DOWNLOAD"):
        open_corpus("wnut17")
    assert server.requests == []


def read_release_files(shared, name):
    """Return the bytes of the train, dev and test files of the corpus `name` in the shared data."""
    paths = [split.files[0] for split in open_corpus(name, fetch=False).splits.values()]
    assert all(path.is_relative_to(shared.resolve()) for path in paths)
    return [
        lzma.decompress(path.read_bytes()) if path.suffix == ".xz" else path.read_bytes() for path in paths
    ]


@pytest.mark.parametrize(
    "name", ["cnec1.0", "cnec1.1-extended", "cnec2.0-extended", "poner", "wnut17", "uner-sk-snk"]
)
def test_download_verifies_hashes_and_fingerprints_of_real_files(
    data_directory, shared, server, monkeypatch, name
):
    source = CATALOGUE[name].sources[0]
    server.add_pinned_files(
        source, dict(zip(source.blob_hashes, read_release_files(shared, name), strict=True))
    )
    expected_splits = SPLITS
    if name in ("cnec1.0", "cnec2.0-extended"):  # the shared train splits are reconstructions
        source = replace(source, blob_hashes=dict(list(source.blob_hashes.items())[1:]))
        monkeypatch.setitem(CATALOGUE, name, replace(CATALOGUE[name], sources=(source,)))
        expected_splits = SPLITS[1:]
    monkeypatch.setenv("NLPBENCH_DATA", str(data_directory))
    corpus = open_corpus(name)
    assert [split for split in corpus.splits if corpus.is_verified(split)] == expected_splits
    assert len(server.requests) == len(expected_splits)


def test_download_verifies_real_cnec_from_lindat(data_directory, shared, server, monkeypatch):
    members = {
        path.relative_to(shared).as_posix(): path.read_bytes() for path in list_files(shared / "data/cnec2.0")
    }
    server.add_item(CNEC_HANDLE, {"Czech_Named_Entity_Corpus_2.0.zip": build_zip(members)})
    monkeypatch.setenv("NLPBENCH_DATA", str(data_directory))
    corpus = open_corpus("cnec2.0")
    assert [split for split in corpus.splits if corpus.is_verified(split)] == SPLITS
