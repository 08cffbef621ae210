"""Answers a probe's writing requests as S3, GCS, Azure or a plain server would.

It keeps what is put at a URL in the scratch layer, so that the probe can read that back.
"""

from __future__ import annotations

import contextlib
import functools
import hashlib
import http.server
import json
import os
import re
import shutil
import socketserver
import tempfile
import threading
import uuid
from collections.abc import Iterator
from pathlib import Path
from typing import IO
from urllib.parse import parse_qsl, unquote, urlsplit

# feedtune reads the latest request that was not sent from this file, to explain a failure.
LATEST = "latest"
BLOCK_BYTES = 1 << 20
TAG, DATE = '"feedtune"', "2000-01-01T00:00:00.000Z"


def _place_of(folder: str, url: str, part: str = "") -> Path:
    parts = urlsplit(url)
    name = f"{parts.hostname}{unquote(parts.path)}\0{part}"
    return Path(folder, hashlib.sha256(name.encode()).hexdigest())


def has_object(folder: str, url: str) -> bool:
    """Whether the probe has put or deleted it. A deleted one is a folder."""
    is_listing = re.search(r"[?&](list-type|prefix|delimiter|comp|restype|uploads?(Id)?)\b", url)
    return not is_listing and _place_of(folder, url).exists()


@functools.cache
def socket_path(folder: str, pid: int) -> str:
    """Starts a server for that process. Only its user can reach the socket."""
    os.makedirs(folder, exist_ok=True)
    path = os.path.join(tempfile.mkdtemp(), "s")
    server = socketserver.ThreadingUnixStreamServer(path, functools.partial(Handler, folder))
    server.daemon_threads = True
    threading.Thread(target=server.serve_forever, daemon=True).start()
    return path


def _blocks(source: IO[bytes], length: int) -> Iterator[bytes]:
    while length and (block := source.read(min(length, BLOCK_BYTES))):
        length -= len(block)
        yield block


def _chunks(source: IO[bytes]) -> Iterator[bytes]:
    while length := int(source.readline().partition(b";")[0] or b"0", 16):
        yield from _blocks(source, length)
        source.readline()
    while source.readline().strip():  # the trailers
        pass


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def __init__(self, folder: str, *connection: object) -> None:
        self._folder = folder
        super().__init__(*connection)  # type: ignore[arg-type]

    def __getattr__(self, name: str) -> object:
        if not name.startswith("do_"):
            raise AttributeError(name)
        return self._answer

    def log_message(self, *_: object) -> None:
        pass

    def _answer(self) -> None:
        self._url = (
            f"http://{self.headers['Host']}{self.path}" if self.path[0] == "/" else self.path
        )
        self._query = dict(parse_qsl(urlsplit(self._url).query, keep_blank_values=True))
        if self.command in ("GET", "HEAD"):
            self._give(_place_of(self._folder, self._url))
            return
        parts = urlsplit(self._url)
        Path(self._folder, LATEST).write_text(f"{self.command} {parts.hostname}{parts.path}")
        body = self._receive()
        if parts.path.startswith(("/upload/storage/", "/storage/v1/", "/batch/storage/")):
            self._as_gcs(body)
        elif "x-ms-version" in self.headers:
            self._as_azure(body)
        else:
            self._as_s3(body)
        body.unlink(missing_ok=True)

    def _receive(self) -> Path:
        is_chunked = "chunked" in self.headers.get("Transfer-Encoding", "")
        length = int(self.headers.get("Content-Length", 0))
        body = self._write(_chunks(self.rfile) if is_chunked else _blocks(self.rfile, length))  # type: ignore[arg-type]
        if "aws-chunked" not in self.headers.get("Content-Encoding", ""):
            return body
        with body.open("rb") as encoded:
            body.unlink()
            return self._write(_chunks(encoded))

    def _write(self, blocks: Iterator[bytes]) -> Path:
        path = Path(self._folder, uuid.uuid4().hex)
        with path.open("wb") as file:
            file.writelines(blocks)
        return path

    def _keep(self, body: Path | None, part: str = "") -> None:
        """None deletes the object."""
        place = _place_of(self._folder, self._url, part)
        with contextlib.suppress(FileNotFoundError):
            place.rmdir() if place.is_dir() else place.unlink()
        body.rename(place) if body else place.mkdir(exist_ok=True)

    def _join(self, parts: list[str]) -> None:
        whole = self._write(iter(()))
        with whole.open("wb") as file:
            for place in filter(
                Path.exists, (_place_of(self._folder, self._url, p) for p in parts)
            ):
                with place.open("rb") as part:
                    shutil.copyfileobj(part, file)
                place.unlink()
        self._keep(whole)

    def _copy(self, source: str, part: str) -> None:
        """Only an object of the probe's own is at hand to be copied."""
        host, bucket_and_key = self.headers["Host"], source.lstrip("/")
        urls = (
            source,
            *(f"//{host}/{p}" for p in (bucket_and_key, bucket_and_key.partition("/")[2])),
        )
        for place in filter(Path.is_file, (_place_of(self._folder, url) for url in urls)):
            self._keep(Path(shutil.copyfile(place, self._write(iter(())))), part)

    def _as_s3(self, body: Path) -> None:
        """Any other server is answered in the same way."""
        part, source = self._query.get("partNumber", ""), self.headers["x-amz-copy-source"]
        result = f"<ETag>{TAG}</ETag><LastModified>{DATE}</LastModified><UploadId>1</UploadId>"
        if self.command == "DELETE":
            if not self._query:
                self._keep(None)
            self._reply(204)
        elif source:
            self._copy(source, part)
            self._reply(200, f"<Result>{result}</Result>")
        elif self.command == "POST" and self._query.keys() & {"uploads", "uploadId", "delete"}:
            if "uploadId" in self._query:
                self._join(re.findall(r"<PartNumber>(\d+)", body.read_text("latin-1")))
            self._reply(200, f"<Result>{result}</Result>")
        else:
            is_object = self.command == "PUT" and not self._query.keys() & {"acl", "tagging"}
            if is_object:
                self._keep(body, part)
            self._reply(200, "" if "x-amz-date" in self.headers else "{}")

    def _as_azure(self, body: Path) -> None:
        call, source = self._query.get("comp", ""), self.headers["x-ms-copy-source"]
        is_blob = "restype" not in self._query
        if self.command == "DELETE":
            self._keep(None)
        elif source:
            self._copy(source, "")
        elif call == "blocklist":
            self._join(re.findall(r"<(?:Latest|Uncommitted)>([^<]+)", body.read_text("latin-1")))
        elif is_blob and call in ("", "block"):
            self._keep(body, self._query.get("blockid", ""))
        is_accepted, is_set = self.command == "DELETE" or source, call in ("metadata", "properties")
        status = 202 if is_accepted else 200 if is_set else 201
        self._reply(status, **{"x-ms-copy-status": "success"})

    def _as_gcs(self, body: Path) -> None:
        """It reads and writes an object at different URLs, so nothing is kept."""
        sent = re.fullmatch(r"bytes (?:\d+-(\d+)|\*)/(\d+|\*)", self.headers["Content-Range"] or "")
        hashes = dict(re.findall(r"(\w+)=([^,\s]+)", self.headers["x-goog-hash"] or ""))
        size = sent[2] if sent else str(body.stat().st_size)
        found = {"kind": "storage#object", "bucket": "", "name": "", "generation": "1"}
        found.update(size=size, updated=DATE, timeCreated=DATE, crc32c=hashes.get("crc32c", ""))
        if self.path.startswith("/batch/"):
            count = len(re.findall(rb"(?i)Content-ID", body.read_bytes()))
            each = "--b\nContent-Type: application/http\nContent-ID: <response-b+{}>\n\n"
            replies = (each.format(n + 1) + "HTTP/1.1 204 No Content\n\n\n" for n in range(count))
            kind = {"Content-Type": "multipart/mixed; boundary=b"}
            self._reply(200, "".join(replies) + "--b--\n", **kind)
        elif self._query.get("uploadType") == "resumable" and not sent:
            self._reply(200, Location=f"{self._url}&upload_id=1")
        elif sent and size == "*":
            self._reply(308, Range=f"bytes=0-{sent[1] or 0}")
        else:
            self._reply(200, json.dumps({**found, "done": True, "resource": found}))

    def _give(self, place: Path) -> None:
        if not place.is_file():
            self._reply(404)
            return
        size, asked = place.stat().st_size, self.headers["x-ms-range"] or self.headers["Range"]
        span = re.fullmatch(r"bytes=(\d*)-(\d*)", asked or "")
        start, end, headers = 0, size, {"x-ms-blob-type": "BlockBlob"}
        if span:
            start = int(span[1]) if span[1] else max(0, size - int(span[2]))
            end = min(size, int(span[2]) + 1) if span[1] and span[2] else size
            headers["Content-Range"] = f"bytes {start}-{end - 1}/{size}"
        self._begin(206 if span else 200, max(0, end - start), headers)
        with place.open("rb") as file:
            file.seek(start)
            self.wfile.writelines(_blocks(file, max(0, end - start) * (self.command == "GET")))

    def _reply(self, status: int, text: str = "", **headers: str) -> None:
        kind = {"Content-Type": "application/json"} if text.startswith("{") else {}
        self._begin(status, len(text), {**kind, **headers})
        self.wfile.write(text.encode())

    def _begin(self, status: int, length: int, headers: dict[str, str]) -> None:
        self.send_response(status)
        usual = {"ETag": TAG, "Last-Modified": self.date_time_string(), "Connection": "close"}
        for name, value in {**usual, "Content-Length": str(length), **headers}.items():
            self.send_header(name, value)
        self.end_headers()
