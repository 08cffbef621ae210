"""One JPEG for each sample, as a map-style dataset."""

from __future__ import annotations

import functools
import http.client
import os
from pathlib import Path
from typing import Any
from urllib.parse import urlsplit

from .data import Data
from .source import file_name


class Files:
    def __init__(self, data: Data) -> None:
        self.data, self.indices = data, data.indices()

    def __len__(self) -> int:
        return len(self.indices)

    def __getitem__(self, position: int) -> tuple[Any, int]:
        index = self.indices[position]
        jpeg = read(f"{self.data.location}/{file_name(index)}")
        return self.data.decode(jpeg), self.data.labels[index]


def read(address: str) -> bytes:
    if "://" not in address:
        return Path(address).read_bytes()
    if address.startswith("s3://"):
        return bytes(open_s3(address).read())
    parts = urlsplit(address)
    connection = _connection(os.getpid(), parts.netloc)
    try:
        connection.request("GET", parts.path)
        response = connection.getresponse()
        body = response.read()
    except BaseException:
        connection.close()  # or the next request would meet the rest of this one
        raise
    if response.status != 200:
        raise OSError(f"HTTP {response.status} for {address}")
    return body


def open_s3(address: str) -> Any:
    bucket, _, key = address.removeprefix("s3://").partition("/")
    return _s3_client(os.getpid()).get_object(Bucket=bucket, Key=key)["Body"]


# Both are kept by process id, since a forked worker must not share its parent's sockets.
@functools.cache
def _connection(pid: int, host: str) -> http.client.HTTPConnection:
    return http.client.HTTPConnection(host)


@functools.cache
def _s3_client(pid: int) -> Any:
    import boto3

    return boto3.client("s3")
