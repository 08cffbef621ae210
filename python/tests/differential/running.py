"""Runs a job in a fork of this process, which has imported PyTorch once for all."""

import atexit
import contextlib
import difflib
import gc
import mmap
import multiprocessing.util
import os
import random
import signal
import sys
import tempfile
import traceback
import types
from pathlib import Path
from typing import NamedTuple

import pandas  # noqa: F401
import torch

from feedtune_agent.apply import listener, tuning

from .jobs import job_of

MOST_SECONDS = 120
# The fork counts the batches that it delivers, and those of them that a worker has loaded.
_counts = memoryview(mmap.mmap(-1, 16)).cast("q")


class Trace(NamedTuple):
    status: int
    files: dict
    said: str
    batches: int
    validated: int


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
        _counts[0] += 1
        _counts[1] += outcome.is_validated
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
        config = {"workers": pick((1, 2, 2, 3)) * (own or 1), "prefetch": pick((1, 2, 4))}
        if self.chance.random() < 0.1:
            config["workers"] = min(own, 1)
        if not self.is_kept:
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
        return Forced(site, own, own, self._is_exact)


def force(seed, is_exact):
    Forced.chance.seed(seed)
    ForcedApplier([], is_exact).attach(unknown_classes=False)


def run(source, prepare=lambda: None):
    """Returns what the script has left in its folder, its output included."""
    _counts[0] = _counts[1] = 0
    with tempfile.TemporaryDirectory() as folder:
        inputs = {"job.py": source, "config.py": "value = 0", "data": "abcdefg" * 99, "spare": ""}
        for name, text in inputs.items():
            Path(folder, name).write_text(text)
        sys.stdout.flush()
        if not (pid := os.fork()):
            try:
                os.chdir(folder)
                os._exit(_as_main(prepare))
            finally:
                os._exit(99)
        status = os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
        paths = {str(path.relative_to(folder)): path for path in Path(folder).rglob("*")}
        files = {name: p.is_file() and p.read_text("latin-1") for name, p in sorted(paths.items())}
    return Trace(status, files, files.pop("stderr"), *_counts)


def _as_main(prepare):
    os.setsid()  # jobs signal their whole group
    signal.alarm(MOST_SECONDS)
    signal.signal(signal.SIGINT, signal.default_int_handler)
    for fd, name in ((1, "stdout"), (2, "stderr")):
        os.dup2(os.open(name, os.O_WRONLY | os.O_CREAT | os.O_APPEND), fd)
    sys.stdout, sys.stderr, sys.dont_write_bytecode = sys.__stdout__, sys.__stderr__, True
    sys.path.insert(0, os.getcwd())
    atexit._clear()
    gc.freeze()
    torch.set_num_threads(1)
    main = sys.modules["__main__"] = sys.modules["__mp_main__"] = types.ModuleType("__main__")
    main.__file__ = sys.argv[0] = os.path.abspath("job.py")
    prepare()
    try:
        exec(compile(Path("job.py").read_text(), main.__file__, "exec"), vars(main))
        return 0
    except SystemExit as error:
        return error.code
    except BaseException as error:
        print("raised", type(error).__name__)
        traceback.print_exc()
        return 1
    finally:
        sys.stdout.flush()
        multiprocessing.util._exit_function()
        atexit._run_exitfuncs()


def compare(seed, prepare=lambda: None):
    """Returns what differs between the job and its tuned run, or "", and that run's trace."""
    features, source = job_of(seed)

    def tuned(plan):
        return run(source, lambda: (force(plan, features["exact"]), prepare()))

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
