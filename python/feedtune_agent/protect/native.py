"""Hands native code the layer's paths, since it opens files without asking Python."""

from __future__ import annotations

import contextlib
import functools
from typing import Any, Callable

from ..patching import after_import

Redirect = Callable[[Any], Any]

# For each module: a function, the place and name of its path, and what it does there. It may
# read, write anew, update, fill a folder, or go by the mode that follows the path.
CALLS: dict[str, list[tuple[str, int, str, str]]] = {
    "torch": [
        ("_C.PyTorchFileWriter.__init__", 1, "", "write"),
        ("_C.PyTorchFileReader.__init__", 1, "", "read"),
        ("_C.ScriptModule.save", 1, "filename", "write"),
        ("_C.ScriptModule._save_for_mobile", 1, "filename", "write"),
        ("_C.ScriptFunction.save", 1, "filename", "write"),
        ("_C._save_jit_module", 1, "", "write"),
        ("_C.import_ir_module", 1, "", "read"),
        ("from_file", 0, "filename", "share"),
        ("UntypedStorage.from_file", 0, "filename", "share"),
    ],
    "torch.serialization": [("save", 1, "f", "write"), ("load", 0, "f", "read")],
    "torch.autograd.profiler": [("profile.export_chrome_trace", 1, "path", "write")],
    "torchvision.io.image": [
        ("write_file", 0, "filename", "write"),
        ("read_file", 0, "path", "read"),
    ],
    "safetensors": [
        ("serialize_file", 1, "filename", "write"),
        ("safe_open", 0, "filename", "read"),
    ],
    "tokenizers": [
        ("Tokenizer.save", 1, "path", "write"),
        ("Tokenizer.from_file", 0, "path", "read"),
        ("models.Model.save", 1, "folder", "fill"),
    ],
    "pyarrow": [
        ("memory_map", 0, "path", "mode"),
        ("create_memory_map", 0, "path", "write"),
        ("OSFile", 0, "path", "mode"),
        ("output_stream", 0, "source", "write"),
        ("input_stream", 0, "source", "read"),
    ],
    "pyarrow.ipc": [
        ("RecordBatchFileWriter.__init__", 1, "sink", "write"),
        ("RecordBatchStreamWriter.__init__", 1, "sink", "write"),
        ("RecordBatchFileReader.__init__", 1, "source", "read"),
        ("RecordBatchStreamReader.__init__", 1, "source", "read"),
    ],
    "pyarrow.parquet.core": [
        ("ParquetWriter.__init__", 1, "where", "write"),
        ("ParquetFile.__init__", 1, "source", "read"),
        ("read_table", 0, "source", "read"),
    ],
    "pyarrow.feather": [("write_feather", 1, "dest", "write"), ("read_table", 0, "source", "read")],
    "pyarrow.csv": [
        ("write_csv", 1, "output_file", "write"),
        ("read_csv", 0, "input_file", "read"),
    ],
    "pyarrow.dataset": [("write_dataset", 1, "base_dir", "fill")],
    "h5py": [("File.__init__", 1, "name", "mode")],
    "cv2": [("imwrite", 0, "filename", "write"), ("imread", 0, "filename", "read")],
    "_sqlite3": [("connect", 0, "database", "database")],
}


class Redirects:
    def __init__(self, read: Redirect, write: Redirect, update: Redirect, fill: Redirect) -> None:
        self.plain = {"read": read, "write": write, "update": update, "fill": fill}

    def path(self, use: str, path: Any, following: Any, kw: dict[str, Any]) -> Any:
        if use == "share":
            use = "update" if kw.get("shared", following) else "read"
        elif use == "mode":
            mode = kw.get("mode", following) or "r"
            use = {"r": "read", "rb": "read", "w": "write", "wb": "write"}.get(mode, "update")
        elif use == "database":
            return self._database(path, kw.get("uri", False))
        if isinstance(path, str) and "://" in path:  # Arrow takes addresses too
            return self.plain[use](path[len("file://") :]) if path.startswith("file://") else path
        return self.plain[use](path)

    def _database(self, address: Any, is_uri: bool) -> Any:
        from urllib.parse import quote, unquote, urlsplit

        parts = urlsplit(str(address))
        if not is_uri or parts.scheme != "file":
            return address if address == ":memory:" else self.plain["update"](address)
        if "mode=memory" in parts.query or parts.path == ":memory:":
            return address
        use = "read" if "mode=ro" in parts.query or "immutable=1" in parts.query else "update"
        return f"file:{quote(self.plain[use](unquote(parts.path)), safe='/:')}?{parts.query}"

    def calling(self, original: Any, place: int, name: str, use: str) -> Callable[..., Any]:
        def call(*args: Any, **kw: Any) -> Any:
            given = list(args)
            if name in kw:
                kw[name] = self.path(use, kw[name], None, kw)
            elif place < len(given):
                following = given[place + 1] if place + 1 < len(given) else None
                given[place] = self.path(use, given[place], following, kw)
            return original(*given, **kw)

        return call

    def patch(self, calls: list[tuple[str, int, str, str]], module: Any) -> None:
        for dotted, place, name, use in calls:
            *owners, last = dotted.split(".")
            # Another version may lack the function, or have a class that cannot be changed.
            with contextlib.suppress(AttributeError, TypeError):
                owner = functools.reduce(getattr, owners, module)
                original = getattr(owner, last)
                call: Any = self.calling(original, place, name, use)
                if isinstance(original, type):
                    call = _standing_for(original, call)
                else:
                    functools.update_wrapper(call, original, updated=())
                is_static = isinstance(owner, type) and place == 0
                setattr(owner, last, staticmethod(call) if is_static else call)


def _standing_for(original: type, call: Callable[..., Any]) -> type:
    """A class whose instances are the original's, so that `isinstance` still holds."""

    class Factory(type):
        def __call__(cls, *args: Any, **kw: Any) -> Any:
            return call(*args, **kw)

        def __instancecheck__(cls, instance: object) -> bool:
            return isinstance(instance, original)

    return Factory(original.__name__, (), {})


def install(redirects: Redirects) -> None:
    for module, calls in CALLS.items():
        after_import(module, functools.partial(redirects.patch, calls))
