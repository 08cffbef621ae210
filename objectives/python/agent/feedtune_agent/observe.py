"""Finds a script's training loader, and hands its passes to the feed."""

from __future__ import annotations

import hashlib
import os
import sys
import time
from collections import Counter
from pathlib import Path
from typing import Any, Callable

import torch
from torch.optim.optimizer import register_optimizer_step_post_hook
from torch.utils.data import DataLoader, get_worker_info

from . import facts, settings
from .channel import Channel, Message
from .feed import Feed
from .patching import after_import, wrap
from .roles import Cast, Role
from .sharding import ShardingWatch

# The loader of the latest batch gets a credit at each optimizer step. Validation earns none.
CREDITS_NEEDED = 3
HOPELESS_STEPS = 30
OTHER_WAYS = "Tune a factory instead, or give the command placeholders such as {workers}."


class Observer:
    def __init__(self, orders: Message) -> None:
        self.orders = orders
        self.cast = Cast()
        self.sharding = ShardingWatch(orders["dir"])
        self.data: dict[Role, Message] = {}
        self.credits: Counter[Role] = Counter()
        # How many steps each loader has delivered in. One that delivers in all is no pause.
        self.appearances: Counter[Role] = Counter()
        self.in_this_step: set[Role] = set()
        self.latest: Role | None = None
        self.steps = 0
        self.step_times: list[float] = []
        self.training: Role | None = None
        self.feed: Feed | None = None

    def built(self, construct: Callable[..., None], loader: Any, *args: Any, **kwargs: Any) -> None:
        construct(loader, *args, **kwargs)
        role = self.cast.add(loader)
        if role not in self.data:
            self.data[role] = facts.of_data(loader.dataset)
            if os.environ.get("LOCAL_RANK", "0") == "0":
                with open(os.path.join(self.orders["dir"], "loaders"), "a") as notes:
                    notes.write(f"  {role}\n")
            if self.orders["loader"] and role.is_named(self.orders["loader"]):
                self.training = self.training or role

    def iterated(self, iterate: Callable[[Any], Any], loader: Any) -> Any:
        if self.feed is not None and self.feed.surveying:
            return iterate(loader)
        if self.training is not None:
            self.cast.succeeds(loader, self.training)
        role = self.cast.of(loader)
        if role is None or get_worker_info() is not None:
            return iterate(loader)
        self.uses(role)
        return Pass(self, role, loader, iterate)

    def uses(self, role: Role) -> None:
        if role is not self.training and self.appearances[role] < CREDITS_NEEDED:
            self.pause()

    def pause(self) -> None:
        if self.feed is not None:
            self.feed.pause()

    def saving(self, save: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
        self.pause()
        return save(*args, **kwargs)

    def stepped(self, *_: Any) -> None:
        if self.feed is not None:
            self.feed.stepped()
        if self.training is not None:
            return
        self.steps += 1
        self.step_times.append(time.perf_counter())
        self.appearances.update(self.in_this_step)
        if self.latest in self.in_this_step and self.latest is not None:
            self.credits[self.latest] += 1
            if self.credits[self.latest] == CREDITS_NEEDED and not self.orders["loader"]:
                self.training = self.latest
        self.in_this_step.clear()
        if self.steps == HOPELESS_STEPS and (self.orders["loader"] or not self.credits):
            self._give_up()

    def _give_up(self) -> None:
        wanted = self.orders["loader"]
        problem = f"built no loader {wanted}" if wanted else "took no batch from a DataLoader"
        channel = Channel.connect(self.orders["dir"])
        channel.send(
            "failed",
            message=f"in its first {HOPELESS_STEPS} steps the script {problem}",
            detail="".join(f"It built {role}\n" for role in self.cast.roles),
            remedy="Give --loader a number or a FILE:LINE." if wanted else OTHER_WAYS,
        )
        channel.receive()  # feedtune ends this process

    def feed_for(self, loader: Any, iterate: Callable[[Any], Any]) -> Feed:
        if self.feed is None:
            channel = Channel.connect(self.orders["dir"])
            ranks = torch.distributed.get_world_size() if _is_distributed() else 1
            if ranks > int(os.environ.get("LOCAL_WORLD_SIZE", ranks)):
                channel.send("failed", message="it runs on several nodes", remedy="Tune on one.")
            self.feed = Feed(channel, iterate, self.sharding)
            channel.send("ready", script={"ranks": ranks, **self._describe(loader)})
        return self.feed

    def _describe(self, loader: Any) -> Message:
        assert self.training is not None
        file = os.path.abspath(getattr(sys.modules["__main__"], "__file__", ""))
        times = self.step_times
        step = times[-1] - times[-2] if len(times) > 1 else 0
        return {
            "key": self.training.key,
            "where": str(self.training),
            "others": [str(role) for role in self.cast.roles if role is not self.training][:8],
            "settings": settings.read(loader),
            "unsharded": self.sharding.is_blind(loader),
            "has_gpu": torch.cuda.is_available(),
            "epoch_seconds": step * (facts.length_of(loader) or 0),
            "file": file,
            "digest": _digest(Path(file)),
            "data": self.data[self.training],
            "versions": facts.versions(),
        }


class Pass:
    """What the script iterates. It ends at the loader's own length, as schedulers expect."""

    def __init__(
        self, observer: Observer, role: Role, loader: Any, iterate: Callable[[Any], Any]
    ) -> None:
        self._observer, self._role, self._loader, self._iterate = observer, role, loader, iterate
        self._inner = None if role is observer.training else iterate(loader)
        self._length = facts.length_of(loader)
        self._delivered = 0

    def __getattr__(self, name: str) -> Any:
        return getattr(vars(self).get("_inner"), name)

    def __iter__(self) -> Pass:
        return self

    def __len__(self) -> int:
        return len(self._loader)

    def __next__(self) -> Any:
        observer = self._observer
        if self._role is not observer.training:
            assert self._inner is not None
            observer.uses(self._role)
            batch = next(self._inner)
            observer.latest = self._role
            observer.in_this_step.add(self._role)
        elif self._delivered == self._length:
            observer.pause()
            raise StopIteration
        else:
            self._inner = self._loader._iterator = None  # its own workers would take cores
            feed = observer.feed_for(self._loader, self._iterate)
            batch = feed.fetch(self._loader, ends_with_data=self._length is None)
        self._delivered += 1
        return batch


def _is_distributed() -> bool:
    return torch.distributed.is_available() and torch.distributed.is_initialized()


def _digest(file: Path) -> str:
    return hashlib.sha256(file.read_bytes()).hexdigest() if file.is_file() else ""


def install(orders: Message) -> None:
    observer = Observer(orders)
    wrap(DataLoader, "__init__", observer.built)
    wrap(DataLoader, "__iter__", observer.iterated)
    wrap(torch, "save", observer.saving)
    after_import("safetensors.torch", lambda module: wrap(module, "save_file", observer.saving))
    register_optimizer_step_post_hook(observer.stepped)
