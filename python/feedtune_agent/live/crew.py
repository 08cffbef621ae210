"""One set of workers: an iterator on a copy of the job's loader. PyTorch cannot resize it."""

from __future__ import annotations

import contextlib
import functools
import re
import sys
import threading
import time
import weakref
from collections.abc import Iterator
from typing import Any, Callable

from ..generators import GlobalGenerators
from ..loaders.pytorch import TorchAdapter
from ..loaders.torch_epochs import Order, plain_copy, with_indices
from ..patching import after_import, wrap
from ..protocol import Settings
from . import tasks
from .descriptors import Descriptors
from .staggered import StaggeredContext
from .tasks import Loaded, Seeds

POLL_SECONDS = 0.5
# Workers that we chose have hung once silent for this long, and much longer than any before.
LEAST_PATIENCE, PATIENCE_FACTOR = 60, 20
TORCH = TorchAdapter()


class WorkersLost(Exception):
    """Workers that feedtune chose have died or stand still."""


class View:
    """What one crew draws from the epoch's one order."""

    def __init__(self, order: Order, seeds: Callable[[int], Seeds | None]) -> None:
        self._order, self._seeds = order, seeds
        self.is_open, self.is_drawing = True, False
        # The sampler's own error ends the view, and is raised after the batches before it.
        self.error: Exception | None = None
        self.generators: GlobalGenerators | None = None

    def tasks(self, in_process: bool) -> Iterator[Any]:
        batches = self._order.hand_out()
        while self.is_open:
            self.is_drawing = True
            try:
                indices = next(batches)
            except StopIteration:
                return
            except Exception as error:
                self.error = error
                return
            finally:
                self.is_drawing = False
            seeds = self._seeds(self._order.delivered + len(self._order.pending) - 1)
            if not in_process:
                yield tasks.Task(indices, seeds)
                continue
            # Putting the generators back from another thread would undo the loop's draws.
            if seeds is not None and threading.current_thread() is threading.main_thread():
                self.generators = GlobalGenerators()
            yield tasks.begin(indices, seeds if self.generators else None)


class Crew:
    def __init__(
        self,
        loader: Any,
        settings: Settings,
        generator: Any,
        descriptors: Callable[[], Descriptors] | None,
    ) -> None:
        """With `descriptors` the workers are feedtune's choice, and their deaths not the job's."""
        self.settings, self.is_chosen = settings, descriptors is not None
        self._descriptors = descriptors
        self._twin = twin = plain_copy(loader)
        # They persist so that a view may end without the loop waiting for their exit.
        TORCH.change(twin, {**settings, **settings["added"], "persistent_workers": True})
        vars(twin).update(generator=generator, collate_fn=tasks.TimedCollate(twin.collate_fn))
        if self.is_chosen and settings["workers"]:
            # PyTorch warns of more workers than cores, which is right for workers that wait.
            vars(twin).update(timeout=LEAST_PATIENCE, check_worker_number_rationality=lambda: None)
        self.iterator: Any = None
        self.view: View | None = None
        self.is_lost = self.is_awaited = False
        self._context: StaggeredContext | None = None

    @property
    def has_forks_left(self) -> bool:
        return self._context is not None and bool(self._context.unstarted)

    def warm_up(self, seconds: float) -> bool:
        """Goes on starting the workers, with nothing to do. Returns whether all are ready."""
        if not self.settings["workers"]:
            return True
        end = time.monotonic() + seconds
        if self._context is None:
            context = self._twin.multiprocessing_context or sys.modules["torch.multiprocessing"]
            self._context = StaggeredContext(context, self._twin.worker_init_fn)
            vars(self._twin).update(
                worker_init_fn=self._context.worker_init_fn,
                _DataLoader__multiprocessing_context=self._context,
            )
            self._iterate(lambda: iter(()))
        if not self.has_forks_left:
            return self._context.are_ready_by(0)
        with self._forking():
            self._context.start_until(end)
            signals = sys.modules["torch.utils.data._utils.signal_handling"]
            signals._remove_worker_pids(id(self.iterator))
            signals._set_worker_pids(id(self.iterator), tuple(self._pids()))
        self._context.are_ready_by(end)
        return False  # one wait must not hold both their start and their first batch

    def serve(self, view: View) -> None:
        self.view = view
        self._iterate(functools.partial(view.tasks, not self.settings["workers"]))

    def _iterate(self, batches: Callable[[], Iterator[Any]]) -> None:
        twin = with_indices(self._twin, batches)
        if self.iterator is not None or not self.settings["workers"]:
            self.iterator = iter(twin)
            return
        with self._forking():
            self.iterator = iter(twin)

    def _pids(self) -> list[int]:
        return [worker.pid for worker in self.iterator._workers if worker.pid]

    @contextlib.contextmanager
    def _forking(self) -> Iterator[None]:
        _starting.append(self)
        try:
            forks = self._descriptors().separated_in_forks if self._descriptors else None
            with (forks or contextlib.nullcontext)():
                yield
            _by_pid.update(dict.fromkeys(self._pids(), self))
        finally:
            _starting.remove(self)

    def fetch(self, longest_load: float) -> Loaded:
        """Raises StopIteration at the end of its view."""
        if self.is_chosen and self.settings["workers"]:
            return self._fetch_watchfully(max(LEAST_PATIENCE, PATIENCE_FACTOR * longest_load))
        try:
            loaded: Loaded = next(self.iterator)
        finally:
            if self.view is not None and self.view.generators is not None:
                self.view.generators.restore()
                self.view.generators = None
        return loaded if self.settings["workers"] else loaded._replace(cpu=(0.0, 0.0, 0.0))

    def _fetch_watchfully(self, patience: float) -> Loaded:
        end = time.monotonic() + patience
        self.iterator._timeout = POLL_SECONDS
        try:
            self.is_awaited = threading.current_thread() is threading.main_thread()
            while not self.is_lost:
                try:
                    loaded: Loaded = next(self.iterator)
                    return loaded
                except RuntimeError as error:
                    if str(error).startswith("DataLoader worker (pid"):
                        break
                    if not str(error).startswith("DataLoader timed out"):
                        raise
                except (OSError, EOFError) as error:
                    # A dying worker breaks its batch's handover before its death is signalled.
                    if not str(error).startswith("Caught "):  # which is the dataset's own error
                        time.sleep(POLL_SECONDS)
                    raise
                if time.monotonic() > end:
                    raise WorkersLost(f"stood still for {patience:.0f} s")
            raise WorkersLost("died")
        finally:
            self.is_awaited, self.iterator._timeout = False, LEAST_PATIENCE

    def end(self, waits: bool) -> None:
        if self.view is not None:
            self.view.is_open = False
        if self.iterator is None or not self.settings["workers"]:
            return
        self.is_chosen = True  # nothing that happens to them now is the job's concern
        if waits:
            self._shut_down()
        else:
            threading.Thread(target=self._shut_down, daemon=True).start()

    def _shut_down(self) -> None:
        with contextlib.suppress(Exception):
            self.iterator._shutdown_workers()
        TORCH.close(self.iterator)


_by_pid: weakref.WeakValueDictionary[int, Crew] = weakref.WeakValueDictionary()
_starting: list[Crew] = []


def forgive_deaths() -> None:
    """PyTorch raises from its SIGCHLD handler, which may be in the middle of the job's step."""

    def checking(check: Callable[[], None]) -> None:
        try:
            check()
        except RuntimeError as error:
            pid = re.search(r"pid (\d+)", str(error))
            crew = _by_pid.get(int(pid[1])) if pid else None
            crew = crew or next(iter(_starting), None)
            if crew is None or not crew.is_chosen:
                raise
            crew.is_lost = True
            # The loop may be reading a batch that the worker has only half written.
            if crew.is_awaited and crew.view is not None and not crew.view.is_drawing:
                raise WorkersLost("died") from None

    after_import(
        "torch.utils.data._utils.signal_handling",
        lambda module: wrap(module, "_error_if_any_worker_fails", checking),
    )
