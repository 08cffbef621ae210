"""`feedtune run`: finds the loaders that a study has answers for, and starts them from those."""

from __future__ import annotations

import atexit
import json
import os
from typing import Any, Callable

from .. import failsafe, loaders, patching
from ..errors import UsageError
from ..failsafe import safely
from ..loaders.data import identity_of
from ..loaders.hooks import Iterate
from ..patching import loaded_class
from ..protocol import Answer, CacheOptions, Config, RunHook, Settings
from ..script import nodes
from ..script.registry import LoaderRegistry, LoaderSite
from ..script.saying import say
from . import followed, forking, iterators, pool, short_passes, syscalls, unvalidated
from .tuning import Tuning, settings_of

# A deeper queue does the work of `in_order=false`, and keeps the order.
UNORDERED_DEPTH = 4


def obstacle_of(loader: Any) -> str:
    """Says why no batch of a loader can be validated, or is ""."""
    adapter = loaders.adapter_for(loader)
    if not adapter.can_validate(loader):
        return "the loader runs its own threads or processes"
    if isinstance(loader.dataset, loaded_class("torch.utils.data", "IterDataPipe")):
        return "its DataPipe keeps its position in itself"
    if loader.num_workers and not getattr(loader, "in_order", True):
        return "it delivers out of order"
    return "" if syscalls.IS_KNOWN else "batches are validated only on Linux, on x86-64 or ARM64"


def has_fixed_workers(loader: Any) -> bool:
    """With others, such a stream would give other batches, in another order."""
    return bool(loaders.adapter_for(loader).is_stream(loader) and loader.num_workers)


def own_settings(loader: Any) -> Settings:
    workers = getattr(loader, "num_workers", 0)
    usual = {"workers": workers if type(workers) is int else 0, "prefetch": 2}
    return settings_of({**usual, **loaders.adapter_for(loader).knobs(loader)})


def wanted_by(config: Config, loader: Any) -> Settings:
    """The nearest to an answer that leaves the job its own workers, with equal shares of ours."""
    adapter = loaders.adapter_for(loader)
    own = {"prefetch": 2, **adapter.knobs(loader)}
    offered = {*adapter.extra_knobs(loader), "workers", "prefetch"}
    if has_fixed_workers(loader):
        offered = {"pack_tensors", "reuse_memory"}
    wanted = {**own, **{knob: config[knob] for knob in config.keys() & offered}}
    if (config.get(short_passes.KNOB) or not wanted["workers"]) and short_passes.suits(loader):
        workers = max(own["workers"], wanted["workers"])
        return Settings(workers=workers, prefetch=own["prefetch"], added={short_passes.KNOB: True})
    if lanes := own["workers"]:
        workers = max(1, wanted["workers"])
        wanted["workers"] = workers if workers < lanes else -(-workers // lanes) * lanes
    wanted["prefetch"] = wanted["prefetch"] or own["prefetch"]
    if config.get("in_order") is False and "prefetch" in offered:
        wanted["prefetch"] *= UNORDERED_DEPTH
    return settings_of(wanted)


class Applier:
    measures = False

    def __init__(self, answers: list[Answer], is_exact: bool, cache: CacheOptions) -> None:
        self._registry = LoaderRegistry()
        self._answers, self._is_exact, self._cache = answers, is_exact, cache
        self._tunings: dict[LoaderSite, Tuning | None] = {}
        self._announced: set[LoaderSite] = set()
        self._pid = os.getpid()

    def built(self, loader: Any) -> None:
        if not (failsafe.failure or forking.is_fork):
            safely(self._register, loader)

    def iterated(self, iterate: Iterate, loader: Any) -> Any:
        """The passes of PyTorch's iterators begin in `iterators`, and the others here."""
        adapter = loaders.adapter_for(loader)
        if adapter.fetches_in_pytorch or failsafe.failure or iterators.is_within_loading():
            return iterate(loader)
        if (keys := safely(adapter.serial_indices, loader)) is not None:
            tuning = safely(self.tuning_of, loader)
            serial = tuning and safely(iterators.SerialIterator, tuning, loader, keys)
            return serial or iterate(loader)
        iterator = iterate(loader)
        return safely(self._follow, iterator, loader) or iterator

    def _follow(self, iterator: Any, loader: Any) -> Any:
        is_apart = loaders.adapter_for(loader).loading_keys(loader) is not None
        tuning = self.tuning_of(loader) if is_apart else None
        return tuning and followed.follow(iterator, tuning, loader)

    def loading(self, key: int, load: Callable[[], Any]) -> Any:
        return followed.loading(key, load)

    def _register(self, loader: Any) -> None:
        if self._registry.of(loader) is None and not loaders.adapter_for(loader).is_relay(loader):
            self._offer(self._registry.add(loader), loader)

    def _answer_for(self, site: LoaderSite) -> Answer | None:
        return next((a for a in self._answers if a["found"]["key"] == site.key), None)

    def _fitting_answer(self, site: LoaderSite, loader: Any) -> Answer | None:
        """An answer for another command counts only if the loader is as it was in that study."""
        answer, adapter = self._answer_for(site), loaders.adapter_for(loader)
        if answer is None or not (study := answer["borrowed_from"]) or site in self._announced:
            return answer
        found, settings = answer["found"], adapter.knobs(loader).items()
        data = identity_of(adapter.dataset(loader)).items()
        if settings <= found["settings"].items() and data <= found["data"].items():
            self._announce_borrowed(answer, site)
            return answer
        self._answers = [other for other in self._answers if other is not answer]
        say(f"{site} starts with its own settings, since the study {study} had another loader")
        return None

    def _announce_borrowed(self, answer: Answer, site: LoaderSite) -> None:
        self._announced.add(site)
        settings = " ".join(f"{k}={json.dumps(v)}" for k, v in answer["config"].items())
        say(
            f"starting {site} with {settings}, from the study {answer['borrowed_from']}, which had"
            " the same loader under another command"
        )

    def _offer(self, site: LoaderSite, loader: Any) -> None:
        answer, adapter = self._fitting_answer(site, loader), loaders.adapter_for(loader)
        if answer is None:
            return
        is_first = site not in self._announced
        self._announced.add(site)
        if not adapter.can_validate(loader):
            unvalidated.apply(answer, site, loader, self._is_exact, is_first)
        elif obstacle := obstacle_of(loader):
            if is_first:
                say(f"{site} keeps its own settings, since {obstacle}")
        else:
            if is_first:
                self._announce(answer, site, loader)
            self._resize(loader, answer["config"], is_first)

    def _resize(self, loader: Any, config: Config, is_first: bool) -> None:
        """The user has asked for another batch size, which is outside the promise."""
        adapter = loaders.adapter_for(loader)
        if config.get("batch_size") not in (None, adapter.knobs(loader).get("batch_size")):
            try:
                adapter.change(loader, {"batch_size": config["batch_size"]})
            except UsageError as error:  # the job matters more than its batch size
                if is_first:
                    say(f"warning: the batch size stays as it is, since {error}")

    def _announce(self, answer: Answer, site: LoaderSite, loader: Any) -> None:
        adapter, config, found = loaders.adapter_for(loader), answer["config"], answer["found"]
        say(f"applying the settings to {site}")
        own, names = adapter.knobs(loader), adapter.keywords(loader)
        left = ["pin_memory", *["persistent_workers"] * bool(own["workers"])]
        if has_fixed_workers(loader) or config.get("workers", own["workers"]) < own["workers"]:
            left += "workers", "prefetch"
        changes = [
            f"{names[k]}={config[k]}" for k in left if config.get(k) not in (None, own.get(k))
        ]
        if changes and short_passes.KNOB not in wanted_by(config, loader)["added"]:
            say(f"set {', '.join(changes)} in the script yourself; feedtune cannot validate that")
        if adapter.is_stream(loader) and not own["workers"]:
            say("the job reads a stream's first pass itself, to validate the later ones against")
        for what, then, now in (
            ("a library", found["versions"], loaders.versions()),
            ("the data", found["data"], identity_of(adapter.dataset(loader))),
        ):
            for name in (name for name in then.keys() & now.keys() if then[name] != now[name]):
                change = f"{name} was {then[name]} and is {now[name]}"
                say(f"warning: {what} has changed since the study: {change}; tune again")

    def tuning_of(self, loader: Any) -> Tuning | None:
        """It is asked at the start of each pass."""
        if os.getpid() != self._pid:  # a rank that its launcher has forked
            self._pid, self._tunings = os.getpid(), {}
        if not loaders.adapter_for(loader).fetches_in_pytorch:
            self._register(loader)  # whatever drives PyTorch's iterators is a loader
        site = self._site_of(loader)
        if site is None or not syscalls.IS_KNOWN:
            return None
        own, tuning, obstacle = own_settings(loader), self._tunings.get(site), obstacle_of(loader)
        if tuning is None or (obstacle and tuning.own != own):
            tuning = self._tunings[site] = self._new_tuning(site, loader, own)
            if tuning is not None and obstacle:
                tuning.only_follow(obstacle)
            if tuning is not None and (answer := self._answer_for(site)):
                tuning.caching.is_wanted = bool(answer["config"].get("cache_size"))
                tuning.reading.set_depth(answer["config"].get("read_ahead_files"))
        return (
            tuning if tuning is not None and tuning.own == own else None
        )  # or the job has chosen anew

    def _site_of(self, loader: Any) -> LoaderSite | None:
        """A loader on the training data takes over from one that is gone."""
        site = self._registry.of(loader)
        for first in self._answers[:1] if site is None or not self._answer_for(site) else ():
            tuned = (other for other in self._announced if other.key == first["found"]["key"])
            site = next((t for t in tuned if self._registry.succeeds(loader, t)), site)
        return site

    def _new_tuning(self, site: LoaderSite, loader: Any, own: Settings) -> Tuning | None:
        if self._answer_for(site) is None and not self._cache["bytes"]:
            return None
        return Tuning(site, own, self._wanted(site, loader, own), self._is_exact, self._cache)

    def _wanted(self, site: LoaderSite, loader: Any, own: Settings) -> Settings:
        answer = self._answer_for(site)
        return wanted_by(answer["config"], loader) if answer and not obstacle_of(loader) else own

    def share(self, store: Any) -> None:
        """Only one node need have the study. The others take its answers."""
        if self._answers:
            store.compare_set("answers", "", json.dumps(self._answers))
        if not nodes.await_all(store):
            say("warning: some nodes run without feedtune, and keep their own settings")
        if not self._answers and store.compare_set("answers", "", "[]") != b"[]":
            self._answers = json.loads(store.get("answers"))
            for site in self._registry.sites:
                for loader in list(site.loaders):
                    self._offer(site, loader)

    def _explain(self) -> None:
        for tuning in filter(None, self._tunings.values()):
            tuning.explain_at_exit()

    def exiting(self) -> None:
        """A validation loader may just not have been needed."""
        keys = [site.key for site in self._registry.sites]
        for first in self._answers[:1]:
            if keys and first["found"]["key"] not in keys and not first["borrowed_from"]:
                say(f"warning: the script no longer builds {first['found']['where']}; tune again")

    def attach(self, unknown_classes: bool) -> None:
        def exiting() -> None:
            if os.getpid() == self._pid:
                safely(pool.close_all)
                safely(self._explain)
                safely(self.exiting)

        patching.run_patch = safely
        loaders.intercept(self, unknown_classes)
        iterators.intercept(self.tuning_of)
        atexit.register(exiting)


def install(hook: RunHook) -> None:
    applier = Applier(hook["answers"], hook["exact"], hook["cache"])
    is_unknown = any(answer["found"]["unknown_class"] for answer in hook["answers"])
    applier.attach(unknown_classes=is_unknown or (hook["shared"] and not hook["answers"]))
    if hook["shared"]:
        nodes.on_joining(lambda store: safely(applier.share, store))
