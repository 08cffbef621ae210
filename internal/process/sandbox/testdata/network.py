"""Writes to a real S3 server, and to one of its own that notes the requests, in each way."""

import asyncio
import http.client
import http.server
import io
import os
import threading
import urllib.request

import aiohttp
import boto3
import fsspec
import httpx
import requests

heard = []
LARGE = os.urandom(1 << 20) * 11


class Handler(http.server.BaseHTTPRequestHandler):
    protocol_version = "HTTP/1.1"

    def answer(self):
        heard.append((self.command, self.path))
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        is_stores = self.path.startswith(("/storage/", "/account/"))
        status, body = (404, b"") if is_stores else (200, b"real")
        self.send_response(status)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body * (self.command != "HEAD"))

    do_GET = do_HEAD = do_POST = do_PUT = do_PATCH = do_DELETE = answer

    def log_message(self, *_):
        pass


server = http.server.ThreadingHTTPServer(("127.0.0.1", int(os.environ["PORT"])), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
URL = f"http://127.0.0.1:{server.server_port}"


def with_urllib(method, url, body):
    return urllib.request.urlopen(urllib.request.Request(url, body, method=method)).read()


def with_http_client(method, url, body, kept=http.client.HTTPConnection(*server.server_address)):  # noqa: B008
    kept.request(method, url.removeprefix(URL), body and iter([body[:1], body[1:]]))
    return kept.getresponse().read()


async def with_aiohttp(method, url, body):
    async with aiohttp.request(method, url, data=body) as response:
        return await response.read()


async def with_async_httpx(method, url, body):
    async with httpx.AsyncClient() as client:
        return (await client.request(method, url, content=body)).content


def plain_servers():
    session, client = requests.Session(), httpx.Client()
    for number, send in enumerate(
        (
            with_urllib,
            with_http_client,
            lambda method, url, body: session.request(method, url, data=body).content,
            lambda method, url, body: client.request(method, url, content=body).content,
            lambda *request: asyncio.run(with_async_httpx(*request)),
            lambda *request: asyncio.run(with_aiohttp(*request)),
        )
    ):
        heard.clear()
        url = f"{URL}/best-{number}.pt"
        assert send("GET", url, None) == b"real"
        for method in ("DELETE", "POST", "PATCH", "PUT"):
            send(method, url, b"rubbish")
        assert send("GET", url, None) == b"rubbish", number
        for path in ("/oauth2/token", "/allowed/log"):
            assert send("POST", URL + path, None) == b"real"
        assert [method for method, _ in heard] == ["GET", "POST", "POST"], (number, heard)


def s3():
    client = boto3.client("s3", region_name="us-east-1")

    def read(key):
        return client.get_object(Bucket="bucket", Key=key)["Body"].read()

    assert read("best.pt") == read("old.pt") == b"good"
    client.put_object(Bucket="bucket", Key="best.pt", Body=b"rubbish")
    client.upload_fileobj(io.BytesIO(LARGE), "bucket", "large.pt")
    client.copy_object(Bucket="bucket", Key="copy.pt", CopySource="bucket/best.pt")
    assert (read("best.pt"), read("copy.pt"), read("large.pt")) == (b"rubbish", b"rubbish", LARGE)
    client.delete_objects(Bucket="bucket", Delete={"Objects": [{"Key": "old.pt"}]})
    client.delete_object(Bucket="bucket", Key="old.pt")


def save_in_each_way(files, folder):
    files.pipe(f"{folder}/small.pt", b"rubbish")
    with files.open(f"{folder}/in parts.pt", "wb", block_size=5 << 20) as file:
        for start in range(0, len(LARGE), 6 << 20):
            file.write(LARGE[start : start + (6 << 20)])
    files.cp_file(f"{folder}/small.pt", f"{folder}/best.pt")
    files.rm_file(f"{folder}/small.pt")


def back_ends():
    files = fsspec.filesystem("s3")
    save_in_each_way(files, "bucket")
    assert files.cat("bucket/in parts.pt") == LARGE and not files.exists("bucket/small.pt")
    heard.clear()
    save_in_each_way(fsspec.filesystem("gs", token="anon", endpoint_url=URL), "bucket")
    account = f"AccountName=account;AccountKey=a2V5;BlobEndpoint={URL}/account"
    save_in_each_way(fsspec.filesystem("az", connection_string=account), "container")
    assert {method for method, _ in heard} <= {"GET", "HEAD"}, heard


plain_servers()
s3()
back_ends()
