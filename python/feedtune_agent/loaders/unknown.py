"""Loaders of classes that feedtune has never seen. They are changed only after a check."""

from __future__ import annotations

import builtins
import functools
import inspect
import sys
import weakref
from types import CodeType
from typing import Any, Callable

from ..patching import after_import, loaded_class, wrap
from ..protocol import Config, Facts
from ..source import inner_code, module_of
from .hooks import Hooks
from .iterable import Adapter
from .pytorch import SelfIteratingAdapter, inherited_entry

PARAMETERS = {
    "workers": ("num_workers", "workers", "n_workers", "worker_count", "num_threads", "threads"),
    "prefetch": ("prefetch_factor", "prefetch", "batches_ahead"),
}
# Their loaders have adapters, or hold a DataLoader.
KNOWN_LIBRARIES = (
    "accelerate concurrent datasets fastai grain keras lightning litdata monai multiprocessing"
    " pytorch_lightning timm torch torchdata transformers ultralytics webdataset"
)


class UnknownSubclassAdapter(SelfIteratingAdapter):
    """A subclass of DataLoader that gets its batches in a way of its own."""

    is_known = fetches_in_pytorch = False

    def matches(self, loader: Any) -> bool:
        return super().matches(loader) and not inherited_entry(loader.__class__)

    def intercept(self, hooks: Hooks) -> None:
        hook = functools.cache(hooks.on_reading)

        def building(construct: Callable[..., None], loader: Any, *args: Any, **kw: Any) -> None:
            construct(loader, *args, **kw)
            if self.matches(loader):
                hook(_owner_of_iter(loader))

        after_import("torch.utils.data", lambda data: wrap(data.DataLoader, "__init__", building))

    def entry(self, loader: Any, measures: bool) -> str:
        return f"{_owner_of_iter(loader).__name__}.__iter__"

    def is_stream(self, loader: Any) -> Any:
        return None

    def extra_knobs(self, loader: Any) -> Config:
        return {}

    def indices(self, loader: Any) -> None:
        return None

    def ends_at_length(self, loader: Any) -> bool:
        return True


class UnknownClassAdapter(Adapter):
    """Any iterable class whose constructor takes a number of workers. A copy is built anew."""

    is_known = False

    def __init__(self) -> None:
        self._calls: weakref.WeakKeyDictionary[Any, inspect.BoundArguments]
        self._calls = weakref.WeakKeyDictionary()
        self._hooked: weakref.WeakSet[type] = weakref.WeakSet()
        self._copying = False

    def matches(self, loader: Any) -> bool:
        return type(loader) in self._hooked and loader in self._calls

    def intercept(self, hooks: Hooks) -> None:
        build_class, known = builtins.__build_class__, frozenset(KNOWN_LIBRARIES.split())

        def build_and_hook(body: Any, *args: Any, **kwargs: Any) -> Any:
            kind = build_class(body, *args, **kwargs)
            if _is_loader_body(body.__code__) and _may_be_loader(kind):
                self._hook(kind, hooks)
            return kind

        class Builder:
            # A property leaves no frame of ours under other classes, whose metaclasses count them.
            @property
            def __call__(self) -> Any:
                frame = sys._getframe(1)
                is_known = module_of(frame).partition(".")[0] in known
                return (
                    build_class if is_known or not _defines_loader(frame.f_code) else build_and_hook
                )

        builtins.__build_class__ = Builder()

    def _hook(self, kind: Any, hooks: Hooks) -> None:
        def building(construct: Callable[..., None], loader: Any, *args: Any, **kw: Any) -> None:
            if type(loader) is not kind:  # a subclass has arguments of its own
                return construct(loader, *args, **kw)
            call = inspect.signature(functools.partial(construct, None)).bind(*args, **kw)
            call.apply_defaults()
            self._calls[loader] = call
            if not self._copying:
                hooks.listener.built(loader)  # first, so that it can change the arguments
            construct(loader, *call.args, **call.kwargs)

        self._hooked.add(kind)
        wrap(kind, "__init__", building)
        hooks.on_reading(kind)

    def entry(self, loader: Any, measures: bool) -> str:
        return f"{type(loader).__name__}.__iter__"

    def dataset(self, loader: Any) -> Any:
        return next(iter(self._calls[loader].arguments.values()))

    def kind(self, loader: Any) -> list[str]:
        return [type(loader).__name__, "unknown"]

    def keywords(self, loader: Any) -> dict[str, str]:
        given = self._calls[loader].arguments
        return {
            knob: name
            for knob, names in PARAMETERS.items()
            for name in reversed(names)
            if type(given.get(name)) is int and given[name] >= (knob == "prefetch")
        }

    def knobs(self, loader: Any) -> Config:
        given = self._calls[loader].arguments
        return {knob: given[name] for knob, name in self.keywords(loader).items()}

    def least_workers(self, loader: Any) -> int:
        return min(1, int(self.knobs(loader).get("workers", 0)))

    def change(self, loader: Any, config: Config) -> None:
        """It has an effect only before the constructor runs."""
        self._calls[loader].arguments.update(self._arguments(loader, config))

    def _arguments(self, loader: Any, config: Config) -> dict[str, Any]:
        return {name: config[k] for k, name in self.keywords(loader).items() if k in config}

    def configured(self, loader: Any, config: Config) -> Any:
        call = self._calls[loader]
        changed = {**call.arguments, **self._arguments(loader, config)}
        call = inspect.BoundArguments(call.signature, changed)
        self._copying = True
        try:
            return type(loader)(*call.args, **call.kwargs)
        finally:
            self._copying = False

    def describe(self, loader: Any) -> Facts:
        facts = super().describe(loader)
        facts["effective"].update(self.knobs(loader))
        facts["opaque"] = True
        return facts


def _owner_of_iter(loader: Any) -> type:
    return next(kind for kind in type(loader).__mro__ if "__iter__" in vars(kind))


def _is_loader_body(body: CodeType) -> bool:
    methods = {code.co_name: code for code in inner_code(body)}
    start = methods.get("__init__")
    parameters = start.co_varnames[: start.co_argcount + start.co_kwonlyargcount] if start else ()
    return "__iter__" in methods and any(name in PARAMETERS["workers"] for name in parameters)


@functools.lru_cache(maxsize=64)
def _defines_loader(code: CodeType) -> bool:
    return any(map(_is_loader_body, inner_code(code)))


def _may_be_loader(kind: Any) -> bool:
    parts = tuple(loaded_class("torch.utils.data", name) for name in ("Dataset", "Sampler"))
    if not isinstance(kind, type) or issubclass(kind, parts):
        return False
    is_subclass = issubclass(kind, loaded_class("torch.utils.data", "DataLoader"))
    is_seen_anyway = is_subclass and "__init__" in inspect.unwrap(kind.__init__).__code__.co_names  # type: ignore[misc]
    return not is_seen_anyway and kind.__hash__ is not None and hasattr(kind, "__weakref__")
