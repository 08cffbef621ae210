"""Changes a library once the script imports it."""

from __future__ import annotations

import contextlib
import functools
import importlib.util
import sys
from collections.abc import Collection, Iterator, Mapping
from importlib.machinery import ModuleSpec
from types import BuiltinFunctionType, FunctionType, ModuleType
from typing import Any, Callable

from .source import is_library

Patch = Callable[[ModuleType], object]

# A real job replaces this, so that a patch that fails cannot break an import.
run_patch: Callable[[Patch, ModuleType], object] = lambda patch, module: patch(module)  # noqa: E731


class _Finder:
    def __init__(self) -> None:
        self.patches: dict[str, list[Patch]] = {}
        self.searching: set[str] = set()
        self.preparations: dict[str, Callable[[], None]] = {}

    def find_spec(self, name: str, path: object = None, target: object = None) -> ModuleSpec | None:
        if sys.meta_path[0] is not self:  # Comet, for one, puts a finder for torch in front
            sys.meta_path = [self, *(finder for finder in sys.meta_path if finder is not self)]
        if name in self.preparations:
            self.preparations.pop(name)()
        if name not in self.patches or name in self.searching:
            return None
        self.searching.add(name)
        try:
            spec = importlib.util.find_spec(name)
        finally:
            self.searching.discard(name)
        if spec is not None and spec.loader is not None:
            spec.loader = _Loader(spec.loader, self.patches[name])  # type: ignore[assignment]
        return spec


class _Loader:
    def __init__(self, inner: Any, patches: list[Patch]) -> None:
        self.inner, self.patches = inner, patches

    def __getattr__(self, name: str) -> Any:
        return getattr(self.inner, name)

    def exec_module(self, module: Any) -> None:
        module.__loader__ = module.__spec__.loader = self.inner
        self.inner.exec_module(module)
        for patch in self.patches:
            run_patch(patch, module)


_finder = _Finder()


def after_import(name: str, patch: Patch) -> None:
    if name in sys.modules:
        run_patch(patch, sys.modules[name])
        return
    _finder.patches.setdefault(name, []).append(patch)
    _install_finder()


def before_first_import(names: Collection[str], prepare: Callable[[], None]) -> None:
    """Calls `prepare` once, early enough for its own `after_import` to miss nothing."""
    if any(name in sys.modules for name in names):
        prepare()
        return
    _finder.preparations.update(dict.fromkeys(names, functools.cache(prepare)))
    _install_finder()


def _install_finder() -> None:
    if _finder not in sys.meta_path:
        sys.meta_path.insert(0, _finder)


def wrap(owner: Any, name: str, around: Callable[..., Any]) -> None:
    """Replaces a function, if it exists, by one that calls `around(original, ...)`."""
    original = getattr(owner, name, None)
    if original is None:
        return

    def method(*args: Any, **kwargs: Any) -> Any:
        return around(original, *args, **kwargs)

    # A built-in gets no `self` when a class holds it, which pathlib counts on up to 3.10.
    is_built_in = isinstance(original, BuiltinFunctionType)
    wrapper: Any = functools.partial(around, original) if is_built_in else method
    setattr(owner, name, functools.update_wrapper(wrapper, original, updated=()))


@contextlib.contextmanager
def swapped(arounds: Mapping[tuple[str, str], Callable[..., Any]]) -> Iterator[None]:
    """Wraps the functions of imported modules for a while.

    pickle refuses a function that its module no longer has under its name, so they cannot stay.
    """
    with contextlib.ExitStack() as undo:
        for (module, name), around in arounds.items():
            namespace = getattr(sys.modules.get(module), "__dict__", {})
            function = namespace.get(name)
            if _is_original(function, module) and not _has_wrapper(function, around):
                undo.callback(namespace.__setitem__, name, function)
                namespace[name] = functools.partial(around, function)
        yield


def _has_wrapper(function: Any, around: Callable[..., Any]) -> bool:
    is_wrapper = type(function) is functools.partial and len(function.args) == 1
    return is_wrapper and (function.func is around or _has_wrapper(function.args[0], around))


def _is_original(function: Any, module: str) -> bool:
    """One that the user or another library has put in its place may do anything."""
    function = function.func if type(function) is functools.partial else function
    origin = getattr(function, "__module__", None) or type(function).__module__
    packages = module.partition(".")[0], "builtins", "io", "_io", __package__
    code = getattr(function, "__code__", None) if type(function) is FunctionType else None
    is_users = code is not None and not is_library(code.co_filename)
    return function is not None and origin.partition(".")[0] in packages and not is_users


def loaded_class(module: str, name: str) -> Any:
    """For `isinstance`. Nothing is an instance of a class that has not been imported."""
    return getattr(sys.modules.get(module), name, ())
