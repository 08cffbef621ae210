"""Runs a script in a fork of this process, which has imported PyTorch once for all."""

import atexit
import gc
import mmap
import multiprocessing.util
import os
import signal
import sys
import tempfile
import textwrap
import traceback
import types
import unittest
from pathlib import Path
from typing import NamedTuple

import torch

from feedtune_agent.apply import backoff, listener, speculator, starving, tuning
from feedtune_agent.cache import memo, policy
from feedtune_agent.patching import wrap

MOST_SECONDS = 120
NO_CACHE = {
    "bytes": 0,
    "folder": "",
    "in_memory": True,
    "job": "",
    "fetcher": [],
    "read_ahead_files": 0,
}
INPUTS = {"config.py": "value = 0", "data": "abcdefg" * 99, "spare": ""}
# Workers load this dataset's batches about four times as fast as the job would.
PRELUDE = """\
import gc, itertools, multiprocessing, os, random, signal, subprocess, sys, threading, time
import numpy as np, torch
from torch.utils.data import DataLoader, IterableDataset, get_worker_info
multiprocessing.set_start_method("fork", force=True)
random.seed(1), np.random.seed(2), torch.manual_seed(3)
class Slow:
    def __init__(self, load=lambda i: i, length=48):
        self.load, self.length = load, length
    def __len__(self):
        return self.length
    def __getitem__(self, i):
        time.sleep(0.004)
        return self.load(i)
def train(loader, epochs=1):
    for _ in range(epochs):
        for batch in loader:
            print(batch, torch.rand(1))
"""
# The fork counts the batches that it delivers, and those of them that a worker has loaded.
_counts = memoryview(mmap.mmap(-1, 24)).cast("q")


class Trace(NamedTuple):
    status: int
    # All that the script has left in its folder, with its output under "stdout".
    files: dict
    said: str
    batches: int
    validated: int
    # The batches in which the cache had a hit.
    hits: int

    @property
    def lines(self):
        return self.files["stdout"].splitlines()


class AnyKey:
    def __eq__(self, _):
        return True


def answer(exact=False, checked=True, data=(), cache=NO_CACHE, **config):
    """Returns what sets a job up as `feedtune run` does, with that answer for every loader."""
    found = {"key": AnyKey(), "versions": {}, "data": dict(data), "unknown_class": False}
    config = {"workers": 4, **config}
    answers = [{"found": found, "config": config, "checked": checked, "borrowed_from": ""}]
    hook = {"answers": answers, "exact": exact, "shared": False, "cache": cache}
    return lambda: listener.install(hook)


def eager_cache(**options):
    """Returns a cache's options, and has it keep all that it can from the first batch on."""
    starving.STARVED_SHARE, memo.LEAST_GAIN, memo.PAYBACK_EPOCHS = -1, 0, float("inf")
    policy.Caching._has_saved = lambda caching: bool(caching._kinds)
    speculator.LEAST_PATIENCE = 1  # a late worker would count as a miss
    backoff.Backoff.has_paid = lambda _: True
    return {**NO_CACHE, "bytes": 1 << 30, "job": str(os.getpid()), **options}


def script(body):
    return PRELUDE + textwrap.dedent(body)


def run(source, prepare=lambda: None):
    _counts[0] = _counts[1] = _counts[2] = 0
    with tempfile.TemporaryDirectory() as folder:
        for name, text in {"job.py": source, **INPUTS}.items():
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


def _counting(note, tuned, outcome, state):
    _counts[0] += 1
    _counts[1] += outcome.is_validated
    _counts[2] += bool(outcome.cache.kinds)
    note(tuned, outcome, state)


def _as_main(prepare):
    os.setpgid(0, 0)  # jobs signal their whole group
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
    wrap(tuning.Tuning, "note", _counting)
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


class JobTest(unittest.TestCase):
    maxDiff = 2000

    def same(self, body, prepare=None, gains=True, says=""):
        """Holds the tuned job to the plain one. With `gains`, workers load half of its batches."""
        plain, tuned = run(script(body)), run(script(body), prepare or answer())
        self.assertEqual(plain.status, 0, plain.said)
        self.assertEqual((tuned.status, tuned.files), (plain.status, plain.files), tuned.said)
        self.assertRegex(tuned.said, says or "^")
        if not says:
            self.assertNotRegex(tuned.said, "warning|Exception ignored")
        if gains is not None:
            self.assertEqual(2 * tuned.validated > tuned.batches, gains, tuned[2:])
        return tuned
