"""Lists the files of a repository item through the DSpace 7 REST API."""

import hashlib
from collections.abc import Iterator
from pathlib import PureWindowsPath
from typing import Any

from nlpbench_corpora.downloads.client import DownloadClient, DownloadError, RemoteFile

# The other bundles hold the deposit licence, extracted text and thumbnails.
_CONTENT_BUNDLE = "ORIGINAL"


def list_item_files(client: DownloadClient, api_url: str, handle: str) -> list[RemoteFile]:
    """Return the files that the authors deposited in the item with `handle`."""
    item_url = f"{api_url}/pid/find?id=hdl:{handle}"
    try:
        files = [
            _parse_bitstream(bitstream)
            for bundle in _iterate_collection(client, client.get_json(item_url), "bundles")
            if bundle["name"] == _CONTENT_BUNDLE
            for bitstream in _iterate_collection(client, bundle, "bitstreams")
        ]
    except (KeyError, TypeError, AttributeError) as error:
        raise DownloadError(
            f"{item_url}: the response does not follow the DSpace 7 REST contract ({error!r})"
        ) from None
    if not files:
        raise DownloadError(f"{item_url}: the item has no files in its {_CONTENT_BUNDLE} bundle")
    names = [file.name for file in files]
    if len(set(names)) < len(names):
        raise DownloadError(f"{item_url}: the item's file names are not unique: {', '.join(names)}")
    return files


def _iterate_collection(client: DownloadClient, resource: Any, relation: str) -> Iterator[Any]:
    """Yield the elements of all pages of the HAL collection that `resource` links as `relation`."""
    visited_urls = set()
    link = resource["_links"][relation]
    while link:
        url = link["href"]
        if url in visited_urls:
            raise DownloadError(f"{url}: the pagination links form a cycle")
        visited_urls.add(url)
        page = client.get_json(url)
        yield from page.get("_embedded", {}).get(relation, [])
        link = page["_links"].get("next")


def _parse_bitstream(bitstream: Any) -> RemoteFile:
    name = bitstream["name"]
    url = bitstream["_links"]["content"]["href"]
    # PureWindowsPath recognizes both separators and drive letters on every platform.
    if name in ("", "..") or PureWindowsPath(name).name != name:
        raise DownloadError(f"{url}: {name!r} is not a valid file name")
    algorithm = bitstream["checkSum"]["checkSumAlgorithm"].lower().replace("-", "")
    if algorithm not in hashlib.algorithms_guaranteed:
        raise DownloadError(f"{url}: unsupported checksum algorithm {algorithm!r}")
    return RemoteFile(
        name=name, url=url, algorithm=algorithm, checksum=bitstream["checkSum"]["value"].lower()
    )
