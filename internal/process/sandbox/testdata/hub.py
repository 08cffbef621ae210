"""Calls the hub in every way, at a server of its own that notes the requests."""

import contextlib
import http.server
import inspect
import os
import threading

requests = []


class Handler(http.server.BaseHTTPRequestHandler):
    def answer(self):
        requests.append(f"{self.command} {self.path}")
        self.rfile.read(int(self.headers.get("Content-Length", 0)))
        body = b"[]" if "paths-info" in self.path else b'{"id": "me/m"}'
        self.send_response(200)
        self.send_header("Content-Length", str(len(body)))
        self.end_headers()
        self.wfile.write(body)

    do_GET = do_POST = do_PUT = do_PATCH = do_DELETE = answer


server = http.server.HTTPServer(("127.0.0.1", 0), Handler)
threading.Thread(target=server.serve_forever, daemon=True).start()
url = f"http://127.0.0.1:{server.server_port}"
os.environ.update(HF_ENDPOINT=url, HF_HUB_OFFLINE="0", HF_HUB_DISABLE_TELEMETRY="1", HF_TOKEN="x")


def main():
    import huggingface_hub as hub

    api = hub.HfApi()
    assert api.model_info("me/m").id == "me/m" and api.get_paths_info("me/m", ["a"]) == []
    assert "POST /api/models/me/m/paths-info/main" in requests, requests
    requests.clear()

    hub.batch_bucket_files("me/b", delete=["last.pt"])
    api.sync_bucket(".", "hf://buckets/me/b", delete=True)
    api.merge_pull_request("me/m", 1)
    api.permanently_delete_lfs_files("me/m", [])
    api.run_job(image="none", command=["true"])
    api.run_as_future(api.restart_space, "me/s").result()
    for name, call in inspect.getmembers(api, inspect.ismethod):
        if name.startswith(("create_", "upload_", "delete_", "add_", "copy_", "cancel_", "set_")):
            call()
    with contextlib.suppress(RuntimeError):
        hub.get_session().delete(f"{url}/api/repos/delete")
    assert not requests, requests

    hub.HfFileSystem().rm_file("me/m/last.pt")
    assert all(request.startswith("GET ") for request in requests), requests


main()
