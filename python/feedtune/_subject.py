"""Makes a factory of what the user passed, and waits on the binary that probes it."""

from __future__ import annotations

import contextlib
import inspect
import json
import multiprocessing.connection
import os
import socket
import subprocess
import sys
import tempfile
from collections.abc import Iterator, Mapping
from typing import IO, Any, Callable

from feedtune_agent import knobs, loaders
from feedtune_agent.generators import GlobalGenerators
from feedtune_agent.loaders.data import length_of
from feedtune_agent.loaders.iterable import KNOB_ATTRIBUTES

from ._binary import BINARY, error_of
from ._forks import Forker, Step, uses_cuda
from ._progress import Progress
from ._settings import configured, knobs_of

# With 0 workers PyTorch accepts only these.
WITHOUT_WORKERS = {"prefetch_factor": None, "persistent_workers": False}


class Subject:
    def __init__(self, given: Any, has_batch_size: bool) -> None:
        self._given = given
        self._is_factory = callable(given) and (
            isinstance(given, type) or not hasattr(given, "__iter__")
        )
        if self._is_factory:
            self._signature = inspect.signature(given)
            self.name = f"{getattr(given, '__name__', type(given).__name__)} (a factory in Python)"
            return
        own = knobs_of(given)
        left_out = {*loaders.adapter_for(given).extra_knobs(given)}  # the agent sets these itself
        if not has_batch_size:  # a factory's is searched unasked
            left_out.add("batch_size")
        dataset = getattr(given, "dataset", given)
        size = f" of {length_of(dataset)} samples" if length_of(dataset) else ""
        self.name = f"{type(dataset).__name__} (a dataset{size} in Python)"
        self._signature = inspect.Signature(
            [
                inspect.Parameter(knob, inspect.Parameter.KEYWORD_ONLY, default=value)
                for knob, value in own.items()
                if knob not in left_out
            ]
        )

    def factory(self, step: Step | None) -> Callable[..., Any]:
        """Call this and what it returns only in a fork, which cannot use its parent's CUDA."""

        def build(**arguments: Any) -> Any:
            if self._is_factory:
                loader = self._given(**arguments)
            else:
                loader = configured(self._given, arguments)
            is_pinned = getattr(loader, "pin_memory", False) is True and uses_cuda()
            return configured(loader, {"pin_memory": False}) if is_pinned else loader

        vars(build).update(__signature__=self._signature, feedtune_step=step)
        return build

    def build(self, config: Mapping[str, Any]) -> Any:
        if not self._is_factory:
            return configured(self._given, config)
        parameters = self._signature.parameters
        arguments: dict[str, Any] = {}
        rest: dict[str, Any] = {}
        takes_any = any(p.kind is p.VAR_KEYWORD for p in parameters.values())
        for knob, value in config.items():
            usual = KNOB_ATTRIBUTES.get(knob, knob)
            name = knob if knob in parameters and usual not in parameters else usual
            is_taken = name in parameters or (takes_any and knob not in knobs.OFF)
            (arguments if is_taken else rest)[name] = value
        if config.get("workers") == 0:
            given = {*parameters, *arguments}
            arguments.update({n: v for n, v in WITHOUT_WORKERS.items() if n in given})
        loader = self._given(**arguments)
        return configured(loader, rest) if rest else loader


def attend(subject: Subject, words: list[str], step: Step | None, shows: bool) -> Any:
    """Runs a command of the binary on the subject, and returns what it prints."""
    progress = Progress(shows)
    with contextlib.ExitStack() as cleanup:
        ours, theirs = (cleanup.enter_context(end) for end in socket.socketpair())
        watched, holding = os.pipe()
        lifeline = cleanup.enter_context(open(holding, "wb"))
        answer = cleanup.enter_context(tempfile.TemporaryFile())
        try:
            process = subprocess.Popen(
                [BINARY, *words, "--json", f"--attached={subject.name}", f"--lifeline={watched}"],
                stdin=theirs.fileno(),
                stdout=answer,
                stderr=subprocess.PIPE,
                pass_fds=[watched],
                start_new_session=True,  # an interrupt reaches this process alone
            )
        finally:
            os.close(watched)
        messages = cleanup.enter_context(process).stderr
        assert messages is not None
        forker = Forker(ours, subject.factory, step, lifeline)
        cleanup.callback(forker.close)
        cleanup.callback(progress.close)
        cleanup.enter_context(_keeping_random_state())
        try:
            _serve(messages, forker, progress)
        except BaseException:
            lifeline.close()
            forker.withhold_step()
            _serve(messages, forker, progress)
            progress.say_what_is_kept()
            raise
        answer.seek(0)
        printed = answer.read()
        if process.wait() and not (printed and words[0] == "check"):
            raise error_of(progress.error or f"feedtune ended with status {process.returncode}")
        return json.loads(printed)


def _serve(messages: IO[bytes], forker: Forker, progress: Progress) -> None:
    """Returns once the binary has ended."""
    while True:
        for source in multiprocessing.connection.wait([messages.fileno(), *forker.sources()]):
            if source != messages.fileno():
                forker.answer(source)
            elif text := os.read(messages.fileno(), 1 << 16):
                progress.add(text)
            else:
                return


@contextlib.contextmanager
def _keeping_random_state() -> Iterator[None]:
    """The step may draw."""
    generators = GlobalGenerators()
    on_devices = sys.modules["torch"].cuda.get_rng_state_all() if uses_cuda() else None
    try:
        yield
    finally:
        generators.restore()
        if on_devices:
            sys.modules["torch"].cuda.set_rng_state_all(on_devices)
