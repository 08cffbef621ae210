"""Decides, in a rank's main process, whether one loader's files are read ahead."""

from __future__ import annotations

import contextlib
import functools
import json
import os
import time
from collections import deque
from typing import TYPE_CHECKING, Any

from .. import failsafe
from ..apply import forking, headroom
from ..apply.starving import Starving
from ..cache import space
from ..protocol import CacheOptions
from ..script import helpers, nodes
from ..script.registry import LoaderSite
from ..script.saying import say
from .link import Findings, Link, Ticket
from .runahead import Runahead, Samples

if TYPE_CHECKING:
    from ..apply.advice import Outcome

# The job waits this long at most to hear whether its files are slow.
TIMING_SECONDS = 0.5
# After an attempt in vain the next waits this long, and this many times as long each time.
FIRST_PAUSE_SECONDS, PAUSE_FACTOR = 10, 6
# A job may have a loader for each of thousands of files. Only this many are timed before they wait.
MOST_EARLY_TIMINGS = 4
# The gain is judged over this many seconds, and is reported after the first number.
FIRST_SECONDS, JUDGED_SECONDS, LEAST_GAIN = 1, 5, 1.05
_early_timings = 0


class ReadAhead:
    def __init__(self, site: LoaderSite, options: CacheOptions | None, loop: Starving) -> None:
        self._site, self._options, self._loop = site, options, loop
        is_possible = options and options["bytes"] and options["fetcher"]
        self.most_depth = options["read_ahead_files"] if options and is_possible else 0
        # Whether it is known to pay, and whether each pass must fetch its files anew.
        self.is_wanted = self.forgets = False
        self.findings: Findings | None = None
        self.depth = self._attempts = 0
        self._due, self._is_said = 0.0, False
        self._clear()

    def _clear(self) -> None:
        self._seconds = self._steps = self._loads = self._saved = 0.0

    def set_depth(self, most: int | None) -> None:
        """For the answer of a study, which has None if it has not tried the knob."""
        if most is not None and self.most_depth:
            self.most_depth, self.is_wanted = most, True

    def window(self, iterator: Any, number: int) -> Window | None:
        if not self.most_depth or self._options is None:
            return None
        address = nodes.address_of(self._options["job"], "fetcher")
        ticket = Ticket(address, hash((os.getpid(), number)), self.most_depth, self.forgets)
        return Window(self, iterator, ticket, self._site.key)

    def is_due(self, can_be_early: bool) -> bool:
        """Whether the files should be timed, or are known to be slow."""
        if self.findings is not None or (self.is_wanted and not self._attempts):
            return True
        is_early = can_be_early and not self._attempts and _early_timings < MOST_EARLY_TIMINGS
        return is_early or (self._loop.is_starved() and time.monotonic() > self._due)

    def start(self, ticket: Ticket, findings: Findings) -> space.Space:
        assert self._options is not None
        cache = space.join(self, self._options)
        handle = {**cache.handle._asdict(), "folder": cache.folder}
        helpers.start_once(ticket.address, [*self._options["fetcher"], json.dumps(handle)])
        self.findings = findings
        return cache

    def give_up(self, reason: str = "") -> None:
        global _early_timings
        if reason and not self._attempts:
            say(f"the files of {self._site} are slow, but are not read ahead, since {reason}")
        _early_timings += not self._attempts
        self._due = time.monotonic() + FIRST_PAUSE_SECONDS * PAUSE_FACTOR**self._attempts
        self.findings, self.depth, self._attempts = None, 0, self._attempts + 1
        self._clear()
        space.leave(self)

    def count(self, outcome: Outcome, period: float, lanes: int, is_stream: bool) -> None:
        tally = outcome.ahead
        if self.findings is None:
            return
        tally.saved = tally.files * self.findings.seconds - tally.seconds
        if is_stream:  # the time that its reads would have taken is not known
            tally.saved = max(0, tally.saved)
        self.depth = tally.depth or self.depth
        if self._loop.batches > 2 * lanes:  # the first come in a burst, after the workers' start
            self._seconds, self._steps = self._seconds + period, self._steps + self._loop.step
            share = max(1, lanes)
            self._loads += (outcome.seconds + tally.saved) / share
            self._saved += tally.saved / share
        if self._seconds > (JUDGED_SECONDS if self._is_said else FIRST_SECONDS):
            self.judge(lanes, is_stream)

    def judge(self, lanes: int, is_stream: bool) -> None:
        """By the time that the batches would have taken with the source's latency."""
        if self.findings is None or not self._seconds:
            return
        plain = max(self._steps, self._loads) if lanes else self._steps + self._loads
        gain = min(plain, self._seconds + self._saved) / self._seconds
        if self.depth and not self._is_said and (is_stream or gain > LEAST_GAIN):
            self._announce(self.findings, 0 if is_stream else gain)
        if self._seconds > JUDGED_SECONDS:
            is_fed = self._loads < self._steps / LEAST_GAIN**4 and lanes > 0
            if not (is_stream or self.is_wanted) and (is_fed or self._saved <= 0):
                self.give_up()
            self._clear()

    def _announce(self, findings: Findings, gain: float) -> None:
        assert self._options is not None
        self._is_said = True
        place = "memory" if self._options["in_memory"] else space.join(self, self._options).folder
        opening = f"opening a file there takes {1000 * findings.seconds:.0f} ms"
        if gain:
            how = f"{self.depth} files ahead, with a copy in {place}: about {gain:.1f}x the rate"
        else:
            how = "two shards ahead, with a local copy"
        say(f"reading {findings.folder} {how}, since {opening}")


class Window:
    """Tells the fetcher how far one pass has come."""

    def __init__(self, policy: ReadAhead, iterator: Any, ticket: Ticket, name: str) -> None:
        self._policy, self._ticket, self._name = policy, ticket, name
        self._lanes, self._is_stream = iterator._num_workers, iterator._dataset_kind != 0
        self._asked: deque[Any] = deque()
        self._delivered = 0
        self._runahead: Runahead | None = None
        self._link: Link | None = None
        self._delivered_at = time.perf_counter()

    def close(self) -> None:
        if self._runahead is not None:
            self._runahead.close()
        if self._link is not None:
            self._link.close()
        self._runahead = self._link = None

    def judge(self) -> None:
        self._policy.judge(self._lanes, self._is_stream)

    def _is_due(self) -> bool:
        """A job's workers load their first batches before any wait can show, so those are timed."""
        return self._policy.is_due(can_be_early=self._lanes > 0 and not self._is_stream)

    def ticket_for(self, indices: Any) -> Ticket | None:
        """Call it as the job asks for a batch."""
        since = time.monotonic_ns()
        self._asked.append(indices)
        self._guarded(self._advance)
        if not (self._runahead or self._link or self._is_due()):
            return None
        return self._ticket._replace(since=since, findings=self._policy.findings)

    def _advance(self) -> None:
        if self._link is not None:
            asked = self._delivered + len(self._asked)
            with contextlib.suppress(BlockingIOError):
                self._link.advance(self._ticket.pass_id, asked, self._delivered)

    def asked(self, iterator: Any) -> None:
        """Call it before the loop waits for a batch."""
        if not self._is_stream:
            self._guarded(self._run_ahead, iterator)

    def _run_ahead(self, iterator: Any) -> None:
        policy, seconds = self._policy, 0.0
        if self._runahead is None and self._link is None and self._is_due():
            lack = headroom.lack_of_descriptors() or headroom.lack_of_memory(0)
            if obstacle := forking.obstacle() or lack:
                raise failsafe.Refused(obstacle if policy.findings else "")
            is_batched = iterator._auto_collation
            samples = Samples(self._name, iterator._dataset, is_batched, self._delivered)
            samples.asked = list(self._asked)
            samples.sampler = functools.partial(next, iterator._sampler_iter)
            self._runahead, seconds = Runahead(samples, policy.findings), TIMING_SECONDS
        if self._runahead is None:
            return
        known = policy.findings if self._link is None else None
        news = known or self._runahead.news(seconds)
        if isinstance(news, Findings):
            cache = policy.start(self._ticket, news)
            self._link = Link(self._ticket.address)
            self._link.begin(self._ticket, news, self._delivered + len(self._asked), False)
            self._runahead.go_on(self._ticket, cache.handle)
        elif news == "" and self._link is not None:  # it has come to the end of the pass
            self._runahead.close()
            self._runahead = None
        elif news is not None:
            raise failsafe.Refused(news)

    def delivered(self, outcome: Outcome) -> None:
        policy, before, self._delivered_at = self._policy, self._delivered_at, time.perf_counter()
        if self._asked:
            self._asked.popleft()
        self._delivered += 1
        if found := outcome.ahead.findings:
            self._guarded(policy.start, self._ticket, found)
        policy.count(outcome, self._delivered_at - before, self._lanes, self._is_stream)
        if self._link is not None and policy.findings is None:
            self.close()

    def _guarded(self, step: Any, *arguments: Any) -> None:
        try:
            step(*arguments)
        except (failsafe.Refused, OSError) as reason:
            if failsafe.is_the_jobs(reason):
                raise
            self.close()
            self._policy.give_up(getattr(reason, "strerror", None) or str(reason))
