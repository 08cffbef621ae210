"""Sends each HTTP request that could change something to a stand-in server in this process."""

from __future__ import annotations

import functools
import os
import re
from collections.abc import Mapping
from typing import Any, Callable

from ..patching import after_import, wrap

Function = Callable[..., Any]

READS = ("GET", "HEAD", "OPTIONS", "PROPFIND", "CONNECT")
# These are sent although their method could write: logins, searches and the answers of models.
QUESTIONS = re.compile(
    r"(?i)POST [^?]*[/:_](token|login|sign[_-]?in|auth|authenticate|authorize|generateAccessToken"
    r"|signBlob|m?search|mget|validate-yaml|git-upload-pack|predict|infer|generate|embed"
    r"|embeddings|completions|tokenize)/?(\?|$)"
    r"|POST [^?]*/paths-info/|POST https://sts\.|POST .*[?&](select|comp=userdelegationkey)\b"
    r"|PUT http://[^/]+/latest/api/token$"
)
# Many of AWS's services take all calls as a POST, and name the call in a header.
AWS_QUESTIONS = re.compile(r".*\.(Get|BatchGet|List|Describe|Query|Scan)\w*")


class Router:
    def __init__(self, scratch: str, allowed: list[str]) -> None:
        self._folder = f"{scratch}/requests"
        self._allowed = tuple(f"{url.rstrip('/')}/" for url in allowed)

    def socket_for(self, method: str, url: str, headers: Mapping[str, str]) -> str:
        """Returns the path of the stand-in's socket, or "" for a request that may be sent."""
        method = method.upper()
        if f"{url.partition('?')[0]}/".startswith(self._allowed):
            return ""
        if method in READS and not os.access(self._folder, os.F_OK):
            return ""
        target = headers.get("x-amz-target", "")
        if QUESTIONS.match(f"{method} {url}") or AWS_QUESTIONS.fullmatch(target):
            return ""
        from . import stand_in  # here, since it would slow the start of every Python

        if method in READS and not stand_in.has_object(self._folder, url):
            return ""
        return stand_in.socket_path(self._folder, os.getpid())

    def guard_http_client(self, module: Any) -> None:
        """urllib, urllib3, requests and boto3 all rest on it."""

        def ending(end: Function, connection: Any, *args: Any, **kw: Any) -> None:
            first, *lines = [line.decode("latin-1") for line in connection._buffer] or [""]
            fields = (line.partition(":") for line in lines)
            headers = {name.lower(): value.strip() for name, _, value in fields}
            method, _, url = first.rpartition(" ")[0].partition(" ")
            if url.startswith("/"):
                scheme = "https" if connection.default_port == module.HTTPS_PORT else "http"
                url = f"{scheme}://{headers.get('host', connection.host)}{url}"
            if first and (path := self.socket_for(method, url, headers)):
                if connection.sock is not None:
                    connection.sock.close()
                connection.sock = module.socket.socket(module.socket.AF_UNIX)
                connection.sock.connect(path)  # the reply closes it, so the next goes to the host
            end(connection, *args, **kw)

        wrap(module.HTTPConnection, "endheaders", ending)

    def guard_httpx(self, module: Any) -> None:
        def sending(kind: Any, send: Function, transport: Any, request: Any) -> Any:
            if path := self.socket_for(request.method, str(request.url), request.headers):
                transport, url = kind(uds=path, verify=False), request.url.copy_with(scheme="http")
                parts = {"headers": request.headers, "stream": request.stream}
                request = module.Request(request.method, url, **parts)
            return send(transport, request)

        for kind, name in (
            (module.HTTPTransport, "handle_request"),
            (module.AsyncHTTPTransport, "handle_async_request"),
        ):
            wrap(kind, name, functools.partial(sending, kind))

    def guard_aiohttp(self, module: Any) -> None:
        """fsspec's back ends for HTTP, S3, GCS and Azure rest on it."""

        def connecting(connect: Function, connector: Any, request: Any, *a: Any, **kw: Any) -> Any:
            if path := self.socket_for(request.method, str(request.url), request.headers):
                connector = module.UnixConnector(path, force_close=True)
                request.url, request.proxy = request.url.with_scheme("http"), None
            return connect(connector, request, *a, **kw)

        wrap(module.BaseConnector, "connect", connecting)


def install(scratch: str, allowed_urls: list[str]) -> None:
    router = Router(scratch, allowed_urls)
    after_import("http.client", router.guard_http_client)
    after_import("httpx", router.guard_httpx)
    after_import("httpx2", router.guard_httpx)
    after_import("aiohttp", router.guard_aiohttp)
