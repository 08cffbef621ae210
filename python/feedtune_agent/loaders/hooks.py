"""How the adapters tell a script's agent what happens to its loaders."""

from __future__ import annotations

from collections.abc import Iterator
from typing import Any, Callable, Protocol

from ..patching import wrap

Iterate = Callable[[Any], Iterator[Any]]


class Listener(Protocol):
    # It times the loop, and so needs the batches where the loop takes them.
    measures: bool

    def built(self, loader: Any) -> None: ...

    def iterated(self, iterate: Iterate, loader: Any) -> Any: ...

    def loading(self, key: int, load: Callable[[], Any]) -> Any:
        """One of a loader's own threads loads a sample or a batch."""


class Hooks:
    def __init__(self, listener: Listener, entry_of: Callable[[Any, bool], str]) -> None:
        self.listener, self._entry_of = listener, entry_of

    def on_building(self, owner: type) -> None:
        def around(construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
            construct(loader, *args, **kwargs)
            self.listener.built(loader)

        wrap(owner, "__init__", around)

    def on_reading(self, owner: type, name: str = "__iter__") -> None:
        """A reading may pass several such methods. It is reported at its adapter's `entry`."""

        def around(iterate: Iterate, loader: Any) -> Any:
            if self._entry_of(loader, self.listener.measures) == f"{owner.__name__}.{name}":
                return self.listener.iterated(iterate, loader)
            return iterate(loader)

        wrap(owner, name, around)
