"""Finds the user's factory and reads its signature."""

from __future__ import annotations

import importlib
import inspect
import math
import os
import re
import sys
from pathlib import Path
from types import ModuleType
from typing import Any, Callable

from ..errors import UsageError
from ..protocol import Signature

Factory = Callable[..., Any]
TEXT_TYPES = re.compile(r"str|str \| None|(typing\.)?Optional\[str\]")


def load(source: str, name: str) -> Factory:
    sys.argv = [source]
    sys.path.insert(0, os.getcwd())
    module = _import_file(Path(source)) if source.lower().endswith(".py") else _import(source)
    found: Any = module
    for part in name.split("."):
        if not hasattr(found, part):
            raise UsageError(f"{source} has no function '{name}'", _suggest(module))
        found = getattr(found, part)
    if not callable(found):
        raise UsageError(
            f"{source}:{name} is a {type(found).__name__}, not a function",
            "Name a function that takes the knobs and returns the loader.",
        )
    factory: Factory = found
    return factory


def signature(factory: Factory) -> Signature:
    parameters = inspect.signature(factory).parameters.values()
    named = [p for p in parameters if p.kind in (p.POSITIONAL_OR_KEYWORD, p.KEYWORD_ONLY)]
    return {
        "parameters": [p.name for p in named],
        "required": [p.name for p in named if p.default is p.empty],
        "defaults": {p.name: p.default for p in named if _is_plain(p.default)},
        "texts": [p.name for p in named if _is_text(p)],
        "takes_any": any(p.kind == p.VAR_KEYWORD for p in parameters),
        "has_step": getattr(factory, "feedtune_step", None) is not None,
    }


def _is_text(parameter: inspect.Parameter) -> bool:
    annotation = parameter.annotation
    named = annotation is str or TEXT_TYPES.fullmatch(str(annotation)) is not None
    return named or isinstance(parameter.default, str)


def _is_plain(value: object) -> bool:
    if type(value) is float:
        return math.isfinite(value)
    return value is None or type(value) in (bool, int, str)


def _import(name: str) -> ModuleType:
    try:
        return importlib.import_module(name)
    except ModuleNotFoundError as error:
        if error.name and f"{name}.".startswith(f"{error.name}."):
            raise UsageError(
                f"{sys.executable} finds no module '{name}'",
                "Run from the folder that holds it, name the right interpreter with --python,"
                " or give the file: path/to/file.py:function.",
            ) from None
        raise


def _import_file(path: Path) -> ModuleType:
    """Imports by name where it can: workers under spawn and forkserver do so too."""
    parts, root = [path.stem], path.parent
    while (root / "__init__.py").is_file() and root != root.parent:
        parts.insert(0, root.name)
        root = root.parent
    sys.path[:0] = dict.fromkeys([str(root), str(path.parent)])
    importlib.invalidate_caches()
    name = ".".join(parts)
    if path.suffix == ".py" and "." not in path.stem and parts[0] not in sys.modules:
        return importlib.import_module(name)
    return _run_as_main_alias(path)


def _run_as_main_alias(path: Path) -> ModuleType:
    """For a file that no import can name. Workers load it as they would a main script."""
    module = ModuleType("__mp_main__")
    module.__file__ = sys.modules["__main__"].__file__ = str(path)
    sys.modules[module.__name__] = module
    exec(compile(path.read_bytes(), str(path), "exec", dont_inherit=True), module.__dict__)
    return module


def _suggest(module: ModuleType) -> str:
    names = [
        name
        for name, value in vars(module).items()
        if inspect.isfunction(value) and value.__module__ == module.__name__ and name[0] != "_"
    ]
    if not names:
        return "Add a function that takes the knobs and returns the loader."
    return "Name one of these after the colon: " + ", ".join(names[:20]) + "."
