"""Counts the HTTP requests of a loader and its forked workers, and notices HTTP 429."""

from __future__ import annotations

import contextlib
import functools
import os
import re
import sys
import time
from types import ModuleType
from typing import Any, Callable

from ..patching import after_import, wrap

# Bytes are reported in pieces that grow between these sizes, so that a fast stream pays little.
FIRST_PIECE, LARGEST_PIECE = 8 << 10, 1 << 20
FAILED = 599  # stands for a request that got no reply
ALLOWANCE_DIGITS = 20
# feedtune notices within this time that the requests are spent, and stops the trial.
NOTICE_SECONDS = 0.3


class Log:
    """Appends "REQUESTS BYTES STATUS RETRY-AFTER" lines to a file."""

    def __init__(self, scratch: str) -> None:
        self.file = os.path.join(scratch, "traffic")
        self.allowance = os.path.join(scratch, "allowance")
        self._start_counting()
        os.register_at_fork(after_in_child=self._start_counting)

    def _start_counting(self) -> None:
        self.unreported, self.piece = 0, FIRST_PIECE

    def _write(self, requests: int, status: int = 0, pause: str = "") -> None:
        count, self.unreported = self.unreported, 0
        with contextlib.suppress(OSError), open(self.file, "a", errors="replace") as log:
            log.write(f"{requests} {count} {status} {pause}\n")

    def requesting(self, send: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        if not self._take_ticket():
            time.sleep(NOTICE_SECONDS)
            raise RuntimeError("this probe has made all the requests that --max-requests allows")
        self._write(1)
        return send(*args, **kwargs)

    def _take_ticket(self) -> bool:
        """The file holds a number, and then a byte for each request of any process."""
        try:
            file = os.open(self.allowance, os.O_RDWR | os.O_APPEND)
        except OSError:
            return True
        try:
            os.write(file, b".")
            taken = os.lseek(file, 0, os.SEEK_CUR) - ALLOWANCE_DIGITS
            allowed = os.pread(file, ALLOWANCE_DIGITS, 0).strip()
            return not allowed.isdigit() or taken <= int(allowed)
        finally:
            os.close(file)

    def replied(self, status: int, headers: Any = None) -> None:
        if status >= 400:
            self._write(0, status, "" if headers is None else _pause_in(headers))

    def received(self, count: int) -> None:
        self.unreported += count
        if self.unreported >= self.piece:
            self.piece = min(LARGEST_PIECE, self.piece + self.piece // 16)
            self._write(0)

    def reading(self, read: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        data = read(*args, **kwargs)
        self.received(data if isinstance(data, int) else len(data or b""))
        return data

    def watch_http_client(self, module: ModuleType) -> None:
        """urllib, urllib3, requests and boto3 all rest on it."""

        def beginning(begin: Callable[[Any], None], response: Any) -> None:
            try:
                begin(response)
            except Exception:
                self.replied(FAILED)
                raise
            self.replied(response.status, response.headers)

        wrap(module.HTTPConnection, "putrequest", self.requesting)
        wrap(module.HTTPResponse, "begin", beginning)
        # Up to Python 3.9, read calls readinto.
        for name in ("read1", "readinto", *["read"] * (sys.version_info >= (3, 10))):
            wrap(module.HTTPResponse, name, self.reading)

    def watch_httpx(self, module: ModuleType) -> None:
        def handling(handle: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            try:
                response = handle(*args, **kwargs)
            except Exception:
                self.replied(FAILED)
                raise
            self.replied(response.status_code, response.headers)
            return response

        def iterating(iterate: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            for chunk in iterate(*args, **kwargs):
                self.received(len(chunk))
                yield chunk

        wrap(module.HTTPTransport, "handle_request", handling)
        wrap(module.HTTPTransport, "handle_request", self.requesting)
        wrap(module.Response, "iter_raw", iterating)

    def watch_aiohttp(self, module: ModuleType) -> None:
        """fsspec and s3fs rest on it."""

        async def starting(
            start: Callable[..., Any], response: Any, *args: Any, **kwargs: Any
        ) -> Any:
            try:
                started = await start(response, *args, **kwargs)
            except Exception:
                self.replied(FAILED)
                raise
            self.replied(response.status, response.headers)
            return started

        def receiving(receive: Callable[..., Any], protocol: Any, data: bytes) -> Any:
            self.received(len(data))
            return receive(protocol, data)

        wrap(module.ClientRequest, "send", self.requesting)
        wrap(module.ClientResponse, "start", starting)
        wrap(module.client_proto.ResponseHandler, "data_received", receiving)

    def watch_webdataset(self, module: ModuleType) -> None:
        """It runs a program such as curl for each shard, whose own retries cannot be seen."""
        wrap(module.Pipe, "__init__", self.requesting)
        wrap(module.Pipe, "read", self.reading)


def _pause_in(headers: Any) -> str:
    """The hub gives it as in `RateLimit: "resolvers";r=0;t=240`."""
    used_up = re.search(r";\s*r=0\s*;\s*t=(\d+)", headers.get("RateLimit") or "")
    return " ".join((used_up[1] if used_up else headers.get("Retry-After") or "").split())[:40]


def install(scratch: str) -> None:
    log = Log(scratch)
    for name, watch in {
        "http.client": log.watch_http_client,
        "httpx": log.watch_httpx,
        "httpx2": log.watch_httpx,
        "aiohttp": log.watch_aiohttp,
        "webdataset.gopen": log.watch_webdataset,
    }.items():
        after_import(name, functools.partial(_if_it_fits, watch))


def _if_it_fits(watch: Callable[[ModuleType], None], module: ModuleType) -> None:
    with contextlib.suppress(AttributeError):  # another version must still import
        watch(module)
