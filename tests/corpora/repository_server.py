"""A loopback server that mocks GitHub's raw files and the DSpace 7 REST API."""

import gzip
import hashlib
import json
import math
import uuid
from collections import defaultdict
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer
from urllib.parse import parse_qs, urlsplit

HTML_PAGE = b"<!DOCTYPE html><html><body>Down for maintenance</body></html>"
API_PATH = "/repository/server/api"
PAGE_SIZE = 2  # DSpace's default is 20


class RepositoryServer(ThreadingHTTPServer):
    def __init__(self):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.url = f"http://127.0.0.1:{self.server_port}"
        self.api_url = self.url + API_PATH
        self.requests = []
        self.files = {}
        self.resources = {}
        self.collections = {}
        self.item_paths = {}
        # For a path, functions of (handler, body) that each answer one request before it is served normally.
        self.faults = defaultdict(list)

    def add_pinned_files(self, source, contents):
        """Serve `contents`, by path in the repository of `source`. Return the URL paths."""
        files = {f"/{source.repository}/{source.commit}/{path}": body for path, body in contents.items()}
        self.files.update(files)
        return list(files)

    def add_item(self, handle, files):
        """Deposit `files`, by name. Return their bitstream resources."""
        bundle_files = {
            "LICENSE": {"license.txt": b"Deposit licence"},
            "TEXT": {"named_ent_etest.txt": b"<pf Extracted> text\n"},
            "ORIGINAL": files,
            "THUMBNAIL": {},
        }
        bitstreams = {
            name: [self._add_bitstream(*file) for file in contents.items()]
            for name, contents in bundle_files.items()
        }
        bundles = [self._add_resource("bundle", name, bitstreams=bitstreams[name]) for name in bundle_files]
        item = self._add_resource("item", "A corpus", bundles=bundles)
        item["handle"] = handle
        self.item_paths[handle] = get_link_path(item, "self")
        return bitstreams["ORIGINAL"]

    def _add_resource(self, resource_type, name, **collections):
        identifier = str(uuid.uuid4())
        path = f"{API_PATH}/core/{resource_type}s/{identifier}"
        links = {"self": {"href": self.url + path}}
        for relation, elements in collections.items():
            links[relation] = {"href": f"{self.url}{path}/{relation}"}
            self.collections[f"{path}/{relation}"] = elements
        self.resources[path] = {"uuid": identifier, "name": name, "type": resource_type, "_links": links}
        return self.resources[path]

    def _add_bitstream(self, name, body):
        bitstream = self._add_resource("bitstream", name)
        bitstream["sizeBytes"] = len(body)
        bitstream["checkSum"] = {"checkSumAlgorithm": "MD5", "value": hashlib.md5(body).hexdigest()}
        bitstream["_links"]["content"] = {"href": bitstream["_links"]["self"]["href"] + "/content"}
        self.files[get_link_path(bitstream, "content")] = body
        return bitstream

    def build_page(self, path, page_index):
        elements = self.collections[path]
        page_count = math.ceil(len(elements) / PAGE_SIZE)
        links = {"self": {"href": self.url + path}}
        if page_index + 1 < page_count:
            links["next"] = {"href": f"{self.url}{path}?page={page_index + 1}&size={PAGE_SIZE}"}
        return {
            "_embedded": {
                path.rpartition("/")[2]: elements[page_index * PAGE_SIZE : (page_index + 1) * PAGE_SIZE]
            },
            "_links": links,
            "page": {
                "size": PAGE_SIZE,
                "totalElements": len(elements),
                "totalPages": page_count,
                "number": page_index,
            },
        }


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server = self.server
        url = urlsplit(self.path)
        query = {name: values[0] for name, values in parse_qs(url.query).items()}
        server.requests.append(url.path)
        if server.faults[url.path]:
            server.faults[url.path].pop(0)(self, server.files.get(url.path, b""))
        elif url.path == f"{API_PATH}/pid/find":
            if item_path := server.item_paths.get(query["id"].removeprefix("hdl:")):
                self.send_body(b"", status=302, headers={"Location": server.url + item_path})
            else:
                self.send_body(b"", status=404)
        elif url.path in server.resources:
            self.send_json(server.resources[url.path])
        elif url.path in server.collections:
            self.send_json(server.build_page(url.path, int(query.get("page", 0))))
        elif url.path not in server.files:
            self.send_body(b"404: Not Found", status=404)
        elif not url.path.startswith(API_PATH) and "gzip" in self.headers.get("Accept-Encoding", ""):
            body = gzip.compress(server.files[url.path], compresslevel=1)
            self.send_body(body, headers={"Content-Encoding": "gzip"})
        else:
            self.send_body(server.files[url.path])

    def send_json(self, value):
        self.send_body(
            json.dumps(value).encode(), headers={"Content-Type": "application/hal+json;charset=UTF-8"}
        )

    def send_body(self, body, *, status=200, headers=None):
        """A header whose value is None is omitted."""
        self.send_response(status)
        defaults = {"Content-Type": "application/octet-stream", "Content-Length": len(body)}
        for name, value in (defaults | (headers or {})).items():
            if value is not None:
                self.send_header(name, str(value))
        self.end_headers()
        self.wfile.write(body)

    def log_message(self, *_):
        pass


def get_link_path(resource, relation):
    return urlsplit(resource["_links"][relation]["href"]).path


def send_status(status, headers=None):
    return lambda handler, body: handler.send_body(HTML_PAGE, status=status, headers=headers)


def send_html_page(handler, body):
    handler.send_body(HTML_PAGE, headers={"Content-Type": "text/html; charset=UTF-8"})


def drop_connection(handler, body):
    handler.close_connection = True


def truncate_body(handler, body):
    handler.send_body(body[:5], headers={"Content-Length": len(body)})


def truncate_body_without_length(handler, body):
    handler.send_body(body[:5], headers={"Content-Length": None})


def corrupt_body(handler, body):
    handler.send_body(body[::-1])
