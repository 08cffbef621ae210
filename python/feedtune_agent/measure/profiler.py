"""Samples the stacks of a loader and of its forked workers, in a probe of its own."""

from __future__ import annotations

import contextlib
import json
import os
import random
import sys
import threading
import time
from collections import defaultdict
from types import FrameType

from . import stages

INTERVAL_SECONDS, SAVE_SECONDS = 0.002, 0.1
# With Python's 5 ms, samples would fall only where the loader lets go of the interpreter.
SWITCH_SECONDS = 0.0001


class Profiler:
    """Each process keeps a file of its own up to date, since a worker may be killed."""

    def __init__(self) -> None:
        self.folder = ""
        self._usual_switch = sys.getswitchinterval()
        os.register_at_fork(after_in_child=lambda: self._sample_this_thread(is_worker=True))

    def start(self, folder: str) -> None:
        self.folder = folder
        self._sample_this_thread(is_worker=False)

    def stop(self) -> None:
        if self.folder:
            self.folder = ""
            sys.setswitchinterval(self._usual_switch)

    def _sample_this_thread(self, is_worker: bool) -> None:
        if self.folder:
            sys.setswitchinterval(SWITCH_SECONDS)
            arguments = threading.get_ident(), threading.get_native_id(), is_worker
            threading.Thread(target=self._run, args=arguments, daemon=True).start()

    def _run(self, thread: int, native_id: int, is_worker: bool) -> None:
        file = os.path.join(self.folder, str(os.getpid()))
        seconds: dict[stages.Place, float] = defaultdict(float)
        blocked: dict[stages.Place, float] = defaultdict(float)
        dice = random.Random(0)  # a fixed interval could fall in step with the loader
        last = saved = time.perf_counter()
        first = before = _times_of(native_id)
        others_before = time.process_time() - time.thread_time()
        while self.folder:
            time.sleep(INTERVAL_SECONDS * (0.5 + dice.random()))
            place = stages.place_of(_frames_of(thread), is_worker)
            now, times = time.perf_counter(), _times_of(native_id)
            seconds[place] += now - last
            if times is not None and before is not None:
                blocked[place] += now - last - (sum(times) - sum(before))
            last, before = now, times
            if now - saved > SAVE_SECONDS:
                saved, cpu = now, time.process_time() - time.thread_time() - others_before
                own = times[0] - first[0] if times and first else cpu
                rows = [
                    (stages.settle(place[0], blocked[place] / total), place[1], total)
                    for place, total in seconds.items()
                ]
                _save(file, {"worker": is_worker, "rows": rows, "cpu": cpu, "own_cpu": own})


def _frames_of(thread: int) -> list[FrameType]:
    frames, frame = [], sys._current_frames().get(thread)
    while frame is not None:
        frames.append(frame)
        frame = frame.f_back
    return frames


def _times_of(native_id: int) -> tuple[float, float] | None:
    """Seconds on a core, and waiting for one. The rest is spent blocked."""
    try:
        with open(f"/proc/self/task/{native_id}/schedstat", "rb", buffering=0) as file:
            running, ready, _ = file.read().split()
    except OSError:
        return None
    return int(running) / 1e9, int(ready) / 1e9


def _save(file: str, findings: object) -> None:
    with contextlib.suppress(OSError):
        with open(file + ".part", "w") as part:
            json.dump(findings, part)
        os.replace(file + ".part", file + ".json")


PROFILER = Profiler()
