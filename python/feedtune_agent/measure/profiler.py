"""Profiles a loader and its forked workers, in a probe of its own."""

from __future__ import annotations

import contextlib
import json
import os
import time
from typing import Any

from ..ahead import readers
from .sampler import Sampler, Stack, is_ours
from .stages import IDLE, RECEIVING, Summary

SAVE_SECONDS = 0.1


class Profiler:
    """Each process keeps a file of its own up to date, since a worker may be killed."""

    def __init__(self) -> None:
        self.folder, self._undo = "", contextlib.ExitStack()
        self._batch: tuple[Any, int] | None = None
        os.register_at_fork(after_in_child=lambda: self._sample_this_thread(is_worker=True))

    def start(self, folder: str) -> None:
        self.folder = folder
        self._sample_this_thread(is_worker=False)

    def stop(self) -> None:
        self.folder = ""
        self._undo.close()

    def delivered(self, batch: Any, samples: int) -> None:
        if self.folder:
            if not self._samples:
                self._batch = batch, samples
            self._samples += samples

    def _sample_this_thread(self, is_worker: bool) -> None:
        if self.folder:
            self._is_worker, self._saved, self._samples = is_worker, time.perf_counter(), 0
            self._batch = None
            self._summary, self._cpu = Summary(is_worker), time.process_time()
            self._own_cpu = time.thread_time()
            sampler = Sampler(each=self._save)
            self._undo.callback(sampler.stop)
            self._undo.enter_context(readers.noting_opens(sampler.note_open))

    def _save(self, sampler: Sampler) -> None:
        folder, now = self.folder, time.perf_counter()
        if not folder or now < self._saved + SAVE_SECONDS:
            return
        recording, self._saved = sampler.take(), now
        self._summary.add(recording, self._loading_part)
        if self._batch is not None:
            self._summary.add_batch(*self._batch)
        self._summary.samples, self._batch = self._samples, None
        cpu = time.process_time() - self._cpu - time.thread_time()
        own = sampler.cpu() - self._own_cpu if sampler.cpu() else cpu
        file = os.path.join(folder, str(os.getpid()))
        with contextlib.suppress(OSError):
            with open(file + ".part", "w") as part:
                json.dump(self._summary.profile(cpu, own), part)
            os.replace(file + ".part", file + ".json")

    def _loading_part(self, stack: Stack) -> tuple[Stack, str]:
        """A forked worker still has its parent's frames below its own."""
        entry = "_worker_loop" if self._is_worker else "_next"
        ends = (n for n, f in enumerate(stack) if f[1] == entry and (self._is_worker or is_ours(f)))
        stack = tuple(frame for frame in stack[: next(ends, 0)] if not is_ours(frame))
        if not stack or (self._is_worker and stack[-1][1] != "fetch"):
            return (), IDLE
        is_receiving = any(frame[1] == "_try_get_data" for frame in stack)
        return (stack[:1], RECEIVING) if is_receiving else (stack, "")


PROFILER = Profiler()
