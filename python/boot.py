"""Runs as `python -c`. Imports the agent from the pipe, so that nothing is written to disk."""

from __future__ import annotations

import sys

# The working folder may hold a json.py or a queue.py, which must not shadow ours.
sys.path = [entry for entry in sys.path if entry]

import importlib.util  # noqa: E402
import json  # noqa: E402
import os  # noqa: E402
from importlib.machinery import ModuleSpec  # noqa: E402
from types import ModuleType  # noqa: E402

PACKAGE = "feedtune_agent"
SOURCE_FD = 5


class SourceImporter:
    """Serves the agent's modules from a dictionary of file names and texts."""

    def __init__(self, sources: dict[str, str]) -> None:
        self.sources = sources

    def file_of(self, name: str) -> str:
        stem = name.replace(".", "/")
        return f"{stem}/__init__.py" if f"{stem}/__init__.py" in self.sources else f"{stem}.py"

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        file = self.file_of(name)
        if name.partition(".")[0] != PACKAGE or file not in self.sources:
            return None
        return ModuleSpec(name, self, is_package=file.endswith("/__init__.py"))  # type: ignore[arg-type]

    def create_module(self, spec: ModuleSpec) -> None:
        return None

    def exec_module(self, module: ModuleType) -> None:
        file = self.file_of(module.__name__)
        exec(compile(self.sources[file], f"<{file}>", "exec"), module.__dict__)


def boot() -> None:
    if sys.version_info < (3, 9):  # noqa: UP036
        sys.exit("feedtune needs Python 3.9 or later, and this is " + sys.version.split()[0])
    with os.fdopen(SOURCE_FD, "rb") as pipe:
        sys.meta_path.insert(0, SourceImporter(json.load(pipe)))
    importlib.import_module(f"{PACKAGE}.factory.serve").main()


if __name__ == "__main__":
    boot()
