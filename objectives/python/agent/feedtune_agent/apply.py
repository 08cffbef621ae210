"""`feedtune run`: changes the tuned loader as it is built, and nothing in the training loop."""

from __future__ import annotations

import atexit
import contextlib
import os
import sys
from typing import Any, Callable

from torch.utils.data import DataLoader

from . import facts, settings
from .channel import Message
from .errors import UsageError
from .patching import wrap
from .roles import Cast, Role


class Applier:
    def __init__(self, found: Message, config: Message) -> None:
        self.found, self.config = found, config
        self.cast = Cast()
        self.role: Role | None = None
        self.pid = os.getpid()

    def built(self, construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        role = self.cast.add(loader)
        if role.key != self.found["key"]:
            return
        if self.role is None:
            self.role = role
            say(f"applying the settings to {role}")
            self._warn_of_changes(loader)
        self._change(loader)

    def iterated(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if self.role is not None and self.cast.succeeds(loader, self.role):
            self._change(loader)
        return iterate(loader)

    def _change(self, loader: Any) -> None:
        try:
            settings.change(loader, self.config)
        except UsageError as error:  # the job matters more than its batch size
            say(f"warning: the batch size stays as it is, since {error}")

    def _warn_of_changes(self, loader: Any) -> None:
        for what, then, now in (
            ("a library", self.found["versions"], facts.versions()),
            ("the data", self.found["data"], facts.of_data(loader.dataset)),
        ):
            for name in then.keys() & now.keys():
                if then[name] != now[name]:
                    say(
                        f"warning: {what} has changed since the study: {name} was {then[name]}"
                        f" and is {now[name]}; tune again"
                    )

    def exiting(self) -> None:
        if self.role is None and self.cast.roles and os.getpid() == self.pid:
            say(f"warning: the script no longer builds {self.found['where']}; tune again")


def say(text: str) -> None:
    if os.environ.get("LOCAL_RANK", "0") == "0":
        with contextlib.suppress(OSError):
            sys.stderr.write(f"feedtune: {text}\n")


def install(orders: Message) -> None:
    applier = Applier(orders["found"], orders["config"])
    wrap(DataLoader, "__init__", applier.built)
    wrap(DataLoader, "__iter__", applier.iterated)
    atexit.register(applier.exiting)
