"""Keeps the hook in the environment of the programs that a Python launcher starts."""

from __future__ import annotations

import os
from collections.abc import Mapping
from typing import Any, Callable

from ..patching import after_import, wrap

HOOK_FOLDER = os.path.dirname(os.path.dirname(os.path.dirname(os.path.abspath(__file__))))


def _with_hook(path: str) -> str:
    if path.split(os.pathsep)[0] == HOOK_FOLDER:
        return path
    return HOOK_FOLDER + os.pathsep + path if path else HOOK_FOLDER


def install() -> None:
    ours = {name: value for name, value in os.environ.items() if name.startswith("_FEEDTUNE_")}

    def completed(environment: Mapping[Any, Any]) -> dict[str, Any]:
        given = {os.fsdecode(name): value for name, value in environment.items()}
        return {**ours, **given, "PYTHONPATH": _with_hook(os.fsdecode(given.get("PYTHONPATH", "")))}

    def putting(putenv: Callable[[Any, Any], None], name: Any, value: Any) -> None:
        is_path = os.fsdecode(name) == "PYTHONPATH"
        putenv(name, _with_hook(os.fsdecode(value)) if is_path else value)

    def unsetting(unsetenv: Callable[[Any], None], name: Any) -> None:
        if os.fsdecode(name) == "PYTHONPATH":
            os.putenv(name, "")
        elif os.fsdecode(name) not in ours:
            unsetenv(name)

    def starting(start: Callable[..., Any], *args: Any, **kw: Any) -> Any:
        if kw.get("env") is not None:
            kw["env"] = completed(kw["env"])
        return start(*(completed(a) if isinstance(a, Mapping) else a for a in args), **kw)

    wrap(os, "putenv", putting)
    wrap(os, "unsetenv", unsetting)
    for name in ("execve", "posix_spawn", "posix_spawnp"):
        wrap(os, name, starting)
    after_import("subprocess", lambda module: wrap(module.Popen, "__init__", starting))
