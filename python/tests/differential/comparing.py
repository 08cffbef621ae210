"""Compares a generated job with a run of it whose settings keep changing."""

import contextlib
import difflib
import os
import random
import signal
from pathlib import Path

import pandas  # noqa: F401  # or each job that uses it would import it

from feedtune_agent.apply import listener, tuning

from ..applying import eager_cache, run
from .jobs import job_of


class Forced(tuning.Tuning):
    """It changes the settings at random, and now and then kills one of feedtune's processes."""

    chance = random.Random()

    def pass_begun(self, loader):
        self.failures = 0
        self.change()

    def may_work_ahead(self):
        """The backoff goes by the clock, and would give up at once in a job this short."""
        return self.failures < 2

    def end_attempt(self, reason):
        self.failures += 1
        self.backoff.attempt += 1

    def delivered(self, outcome, batch, samples):
        self.failures *= not outcome.is_validated
        if self.chance.random() < 0.1:
            self.change()
        if self.chance.random() < 0.01 and not self.own["workers"]:
            for pid in self.chance.sample(found := descendants(os.getpid()), bool(found)):
                with contextlib.suppress(ProcessLookupError):
                    os.kill(pid, signal.SIGKILL)

    def change(self):
        pick, own = self.chance.choice, self.own["workers"]
        knobs = [{"pack_tensors": True}, {"reuse_memory": True}, {"fetch_threads": 2}, *[{}] * 6]
        config = {"workers": pick((1, 1, 2, 3)) * (own or 1), "prefetch": pick((1, 2, 4))}
        if self.chance.random() < 0.1:
            config["workers"] = min(own, 1)
        if not self.kept:
            self.wanted = tuning.settings_of({**config, **pick(knobs)})


def descendants(parent):
    """Those that are forks of this process, and not programs that the job has started."""
    found, own = [], Path("/proc/self/cmdline").read_bytes()
    with contextlib.suppress(OSError):
        for child in Path(f"/proc/{parent}/task/{parent}/children").read_text().split():
            if Path(f"/proc/{child}/cmdline").read_bytes() == own:
                found += int(child), *descendants(child)
    return found


class ForcedApplier(listener.Applier):
    def _new_tuning(self, site, loader, own):
        return Forced(site, own, own, self._is_exact, self._cache)


def force(seed, is_exact, is_cached):
    Forced.chance.seed(seed)
    ForcedApplier([], is_exact, eager_cache() if is_cached else None).attach(unknown_classes=False)


def compare(seed, prepare=lambda: None, **fixed):
    """Returns what differs between the job and its tuned run, or "", and that run's trace."""
    features, source = job_of(seed, **fixed)

    def tuned(plan):
        return run(source, lambda: (force(plan, features["exact"], features["cached"]), prepare()))

    trace = tuned(seed)
    # With seeded draws the job must be the same however it is tuned, and say that it is seeded.
    is_seeded = "--exact" in trace.said and features["draw"] and not features["exact"]
    right = tuned(-seed - 1) if is_seeded else run(source)
    lines = [_lines(found, features["workers"]) for found in (right, trace)]
    difference = list(difflib.unified_diff(*lines, "right", "tuned", n=0, lineterm=""))[:12]
    if "Error" in right.files["stdout"].replace("KeyError", "").replace("ZeroDivisionError", ""):
        difference.append(f"the job itself is faulty: {right.said}")
    if "warning" in trace.said or "Exception ignored" in trace.said:
        difference.append("feedtune warned")
    report = [f"seed {seed}: {features}", *difference, trace.said]
    return "\n".join(report) if difference else "", trace


def _lines(trace, workers):
    lines = [f"status {trace.status}"]
    for name, text in trace.files.items():
        rows = text.splitlines() if text else [""]
        lines += (f"{name}: {row}" for row in (sorted(rows) if workers and name == "log" else rows))
    return lines
