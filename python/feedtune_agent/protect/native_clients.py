"""Stops a probe before native code writes to a remote store, since no guard sees its requests."""

from __future__ import annotations

import ctypes
import functools
import gc
import re
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from .stopping import stop

ARROW_WRITES = (
    "open_output_stream open_append_stream create_dir delete_dir delete_dir_contents delete_file"
    " move copy_file"
)
OBSTORE_WRITES = "put delete copy rename open_writer"
FORMATS = "parquet csv ipc ndjson"
REMOTE_URL = re.compile(r"(?!file:)\w+://")


def _is_remote_filesystem(filesystem: Any) -> bool:
    while hasattr(filesystem, "base_fs"):
        filesystem = filesystem.base_fs
    is_arrows = isinstance(filesystem, loaded_class("pyarrow._fs", "FileSystem"))
    return is_arrows and filesystem.type_name in ("s3", "gcs", "abfs", "hdfs")


def _is_remote_store(store: Any) -> bool:
    return type(store).__name__ in ("S3Store", "GCSStore", "AzureStore", "HTTPStore")


def _is_remote_url(path: Any) -> bool:
    return isinstance(path, str) and bool(REMOTE_URL.match(path))


def install(folder: str) -> None:
    def guard(library: str, is_remote: Callable[[Any], bool], first: int = 0) -> Callable[..., Any]:
        def calling(call: Callable[..., Any], *args: Any, **kw: Any) -> Any:
            if any(map(is_remote, (*args[first:], *kw.values()))):
                stop(
                    folder,
                    f"{library} was about to change a remote store, which the protection cannot"
                    " cover; while you tune, turn that write off or give it a local path",
                )
            return call(*args, **kw)

        return calling

    def arrow_filesystems(module: Any) -> None:
        members = gc.get_referents(vars(module.FileSystem))[0]  # setattr refuses a native class
        around = guard("pyarrow", _is_remote_filesystem)
        for name in members.keys() & ARROW_WRITES.split():
            members[name] = functools.partialmethod(
                lambda self, call, *a, **kw: around(call, self, *a, **kw), members[name]
            )
        ctypes.pythonapi.PyType_Modified(ctypes.py_object(module.FileSystem))

    def patch(module: str, names: list[str], around: Callable[..., Any], owner: str = "") -> None:
        for name in names:
            after_import(module, lambda m, n=name: wrap(getattr(m, owner, m), n, around))  # type: ignore[misc]

    after_import("pyarrow._fs", arrow_filesystems)
    patch("pyarrow.dataset", ["_filesystemdataset_write"], guard("pyarrow", _is_remote_filesystem))
    copies = ["_copy_files", "_copy_files_selector"]
    patch("pyarrow.fs", copies, guard("pyarrow", _is_remote_filesystem, first=2))
    writes = [name + ending for name in OBSTORE_WRITES.split() for ending in ("", "_async")]
    patch("obstore", writes, guard("obstore", _is_remote_store))
    for owner, verb in (("DataFrame", "write"), ("LazyFrame", "sink")):
        names = [f"{verb}_{kind}" for kind in FORMATS.split()]
        patch("polars", names, guard("Polars", _is_remote_url), owner)
    # These speak gRPC, for buckets that are zonal or have real folders.
    always = guard("Google's storage client", lambda _: True)
    changes = ["create_folder", "delete_folder", "delete_folder_recursive", "rename_folder"]
    for owner in ("StorageControlClient", "StorageControlAsyncClient"):
        patch("google.cloud.storage_control_v2", changes, always, owner)
    writer = "google.cloud.storage.asyncio.async_appendable_object_writer"
    patch(writer, ["__init__"], always, "AsyncAppendableObjectWriter")
    # Where it is installed, AWS's native library would take over boto3's uploads.
    patch("boto3.s3.transfer", ["_should_use_crt"], lambda *_: False)
