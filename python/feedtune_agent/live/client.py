"""Reports one of the job's loaders to the node's tuner, and takes its settings from there."""

from __future__ import annotations

import os
import weakref
from typing import Any, Callable, ClassVar

from .. import failsafe, loaders
from ..apply import short_passes
from ..apply.advice import Outcome
from ..apply.listener import has_fixed_workers
from ..apply.tuning import Tuning
from ..cache import space
from ..loaders.data import identity_of, length_of
from ..loaders.pytorch import prepares_workers
from ..loaders.repeating import RepeatingAdapter
from ..measure import payload
from ..measure.counting import Counter
from ..protocol import Ended, Failing, Hello, Kept, LiveEvent, LiveHook, Lost, Report, Settings
from ..script import describing, nodes
from ..script.finder import Finder
from ..script.registry import LoaderRegistry, LoaderSite
from ..script.saying import say, say_on_any_rank
from .figures import Figures
from .link import Link
from .meter import Meter
from .profile import Profiling

# A job that has ended waits this long for the tuner's last line.
FAREWELL_SECONDS = 1
# A job with a loader for each file has links for only this many, those that were read last.
MOST_LINKS = 8
# A loader is profiled while its loop waits for this share of the time.
PROFILED_WAIT_SHARE = 0.04


class ControlClient(Tuning):
    linked: ClassVar[list[ControlClient]] = []

    def __init__(
        self,
        hook: LiveHook,
        registry: LoaderRegistry,
        site: LoaderSite,
        own: Settings,
        wanted: Settings,
    ) -> None:
        super().__init__(site, own, wanted, hook["exact"], hook["cache"])
        self._hook, self._registry = hook, registry
        self._meter = Meter(self._report_rates)
        self._profiling, self._figures = Profiling(), Figures()
        self._link: Link | None = None
        self._hello: Hello | None = None
        self._loader: Callable[[], Any] = lambda: None
        self._batches = self._pass_length = self._length = 0
        self._has_reported = False
        self._has_no_tuner = False

    def pass_begun(self, loader: Any) -> None:
        adapter = loaders.adapter_for(loader)
        self._loader, self._batches = weakref.ref(loader), 0
        self._figures.show_on(list(self.site.loaders))
        self._counter = Counter(adapter.knobs(loader).get("batch_size"), "", 0)
        self._pass_length = len(loader) if isinstance(adapter, RepeatingAdapter) else 0
        self._length = self._length or length_of(loader) or 0
        self._meter.begin_pass(self._length)
        if (
            adapter.fetches_in_pytorch
            and prepares_workers(loader)
            and not adapter.is_stream(loader)
        ):
            self.caveat = "its worker_init_fn has not run with that many workers"
        # A loop such as `next(iter(loader))` drops the loader before its first batch is out.
        self._unmet = loader if self._hello is None else None

    def started(self, began: float) -> None:
        self._meter.started(began)

    def asked(self) -> None:
        if self._pass_length and self._batches and not self._batches % self._pass_length:
            self._meter.begin_pass(self._length)
        if self._has_reported and self._link is not None and self._link.is_open:
            self._has_reported = False  # its answer has had the step's time to come
            self._listen(self._link)
        self._meter.asked()

    def delivered(self, outcome: Outcome, batch: Any, samples: int) -> None:
        if self._unmet is not None:
            self._hello, self._unmet = self._describe(self._unmet, batch), None
        samples = samples or self._count(batch)
        if outcome.recording is not None:
            self._profiling.add(outcome.recording, batch, samples)
        self._meter.delivered(outcome, samples)
        self._batches += 1

    def takes_profile(self) -> bool:
        return self.loop.waits(PROFILED_WAIT_SHARE) and self._profiling.takes_batch()

    def pass_ended(self) -> None:
        self._meter.end_pass()

    def _count(self, batch: Any) -> int:
        try:
            return self._counter.count(batch)
        except Exception as error:  # the job matters more than its rate
            if failsafe.is_the_jobs(error):
                raise
            return 1

    def _describe(self, loader: Any, batch: Any) -> Hello:
        adapter, finder = loaders.adapter_for(loader), Finder(self._registry, "", "")
        found = describing.found(
            self.site, loader, self._registry, identity_of(adapter.dataset(loader)), finder
        )
        usual = {"workers": self.own["workers"], "prefetch": self.own["prefetch"]}
        found["settings"] = {**usual, **found["settings"]}
        found["stepless"], weight = False, payload.weigh(batch)
        useless = set() if self.own["workers"] else {"pack_tensors"}
        if self.is_exact or adapter.is_stream(loader):
            useless |= {"worker_threads", "fetch_threads"}
        return Hello(
            event="hello",
            pid=os.getpid(),
            rank=nodes.rank(),
            found=found,
            settings=self.wanted,
            offers=sorted(adapter.extra_knobs(loader).keys() - useless),
            fixed_workers=has_fixed_workers(loader),
            can_persist=short_passes.suits(loader),
            run=self._hook["job"],
            epoch_batches=length_of(loader) or 0,
            batch_bytes=round(weight["shared_bytes"] + weight["private_bytes"]),
            tensors=round(weight["tensors"]),
        )

    def _report_rates(self, report: Report) -> None:
        self._figures.add(report, self.reading.depth)
        # One that ends within moments is not worth a link, unless it is all that the job has.
        if self._link is None and (self._meter.is_significant() or not self.linked):
            self._connect()
        if self._link is not None and self._link.is_open:
            self.linked.remove(self)
            self.linked.append(self)
            report["cache_bytes"] = space.present.usage()[0] if space.present else 0
            report["caveat"], report["read_ahead_files"] = self.caveat, self.reading.depth
            report["uncached"] = "" if self.caching.is_of_samples() else self.caching.obstacle
            self._send_profile(is_last=False)
            self._link.send(report)
            self._has_reported = True
            self._listen(self._link)

    def _send_profile(self, is_last: bool) -> None:
        if profile := self._profiling.take(is_last):
            self._send(profile)

    def _connect(self) -> None:
        if self._hello is None or self._has_no_tuner:
            return
        try:
            self._link = Link(self._hook)
        except OSError as error:
            if failsafe.is_the_jobs(error):
                raise
            self._has_no_tuner = True
            say(f"warning: its tuner cannot start, so the job keeps its settings: {error}")
            return
        self._link.send({**self._hello, "settings": self.wanted})
        if self.kept:
            self._send(Kept(event="kept", reason=self.kept))
        self.linked.append(self)
        for oldest in self.linked[:-MOST_LINKS]:
            oldest.end(seconds=0)

    def _listen(self, link: Link) -> None:
        for command in link.commands():
            if command["op"] == "say":
                say_on_any_rank(command["text"])
            elif not self.kept:
                self.wanted = command["settings"]
        if not link.is_open:
            say(f"its tuner has ended, so {self.site} goes on as it is")

    def _send(self, event: LiveEvent) -> None:
        if self._link is not None and self._link.is_open:
            self._link.send(event)

    def keep(self, reason: str, is_said: bool = False) -> None:
        if not self.kept:
            self._send(Kept(event="kept", reason=reason))
        super().keep(reason, is_said)

    def drop_knobs(self, reason: str) -> None:
        lost = self.wanted
        super().drop_knobs(reason)
        self._send(Lost(event="lost", settings=lost, fallback=self.wanted))

    def paused(self, reason: str) -> None:
        self._send(Failing(event="paused", reason=reason))

    def end(self, seconds: float) -> None:
        """The tuner's last line goes to the link that ends last."""
        self._send_profile(is_last=True)
        self._send(Ended(event="ended"))
        link, self._link = self._link, None
        if link is not None:
            self.linked.remove(self)
            for command in link.commands(seconds):
                if command["op"] == "say":
                    say_on_any_rank(command["text"])
            link.close()

    @classmethod
    def latest_figures(cls) -> dict[str, float]:
        """Those of the loader that has fed most of the job's work."""
        figures = (client._figures for client in cls.linked)
        return max(figures, key=lambda found: found.step_seconds, default=Figures()).latest

    @classmethod
    def end_all(cls) -> None:
        for client in list(cls.linked):
            client._meter.flush()
        for client in list(cls.linked):
            client.end(FAREWELL_SECONDS)
