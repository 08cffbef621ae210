"""The main loop of a factory's agent: import the factory once, then run trial after trial."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys
from typing import Any, cast

from .. import errors, instruments, loaders
from ..channel import Channel
from ..equivalence.evidence import Evidence, notes_in
from ..errors import UsageError
from ..measure import gpu
from ..protocol import Compare, Comparison, Config, Exit, Load, Run, Stop, Survey
from ..runner import Runner
from ..trial import Trial
from . import importing
from .waking import Waker, Woken


class FactoryRunner(Runner):
    def __init__(self, channel: Channel, scratch: str) -> None:
        super().__init__(channel)
        self.sharding = instruments.install(scratch, with_temporary_files=True)
        self.waker = Waker(self.stop_signal.is_set)
        self.stop_signal.on_stop = self.waker.wake
        self.evidence = Evidence(notes_in(scratch), self.sharding, has_loop=False)
        channel.on_orphaned = self._leave

    def _leave(self) -> None:
        self.stop_signal.stop(Stop(op="stop", after=0))
        self.channel.dispatch(Exit(op="exit"))

    def serve(self, target: Load, factory: importing.Factory | None = None) -> None:
        try:
            sys.path.append(target["agent_folder"])  # for spawned workers, which get this list
            self.place = join_ranks(target["rendezvous"])
            self.factory = factory or importing.load(target["source"], target["name"])
            self.signature = importing.signature(self.factory)
        except BaseException as error:
            self.channel.send(errors.describe(error, f"importing {target['source']}"))
        else:
            self.announce(self.signature, self.place["world_size"])
        while command := self.await_trial(self._build):
            self._run(command)

    def _build(self, command: Run | Survey) -> Any:
        given = {**self.place, "seed": command["seed"]} if command["op"] == "survey" else self.place
        named = {name: n for name, n in given.items() if name in self.signature["parameters"]}
        return self._call_factory({**named, **command["arguments"]})

    def _call_factory(self, arguments: Config) -> Any:
        """A knob with a dot before its name is no parameter, and is set on what comes back."""
        extra = {name[1:]: value for name, value in arguments.items() if name[0] == "."}
        loader = self.factory(**{name: v for name, v in arguments.items() if name[0] != "."})
        _require_iterable(loader)
        adapter = loaders.adapter_for(loader)
        for knob in sorted(extra.keys() - adapter.extra_knobs(loader).keys()):
            raise UsageError(
                f"feedtune cannot set {knob} on the {type(loader).__name__} from the factory",
                f"See docs/reference/settings.md. Leave out --param {knob}.",
            )
        return adapter.configured(loader, extra) if extra else loader

    def compare(self, command: Compare) -> Comparison:
        place = {n: v for n, v in self.place.items() if n in self.signature["parameters"]}
        return self.evidence.compare(command, lambda given: self._call_factory(place | given), iter)

    def _run(self, command: Run) -> None:
        step = None if command["supply"] else getattr(self.factory, "feedtune_step", None)
        if step is not None:
            command["step_ns"] = 0
        doing = "the factory"
        try:
            gpu.release_cache()
            build = functools.partial(self._build, command)
            trial = Trial(
                self.channel, command, build, iter, self.sharding, self.evidence, step is not None
            )
            doing = "the loader"
            loaders.reseed(command["seed"] + int(os.environ.get("RANK", "0")))
            self._consume(trial, step)
            self.end_trial(trial)
        except BaseException as error:
            self.channel.send(errors.describe(error, doing))

    def _consume(self, trial: Trial, step: Any) -> None:
        allows_fetch, fetch, done = self.stop_signal.allows_fetch, trial.fetch, trial.timer.done
        try:
            with self.waker.armed():
                while allows_fetch():
                    batch = fetch()
                    if step is not None:
                        step(batch)
                    done()
        except Woken:
            pass
        except StopIteration:
            raise _empty(trial.epochs) from None
        except Exception:
            if not self.stop_signal.is_set():  # or else that batch was no longer wanted
                raise


def join_ranks(rendezvous: str) -> dict[str, int]:
    if not rendezvous:
        return {"rank": 0, "world_size": 1}
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    if importlib.util.find_spec("torch") is not None:
        distributed = importlib.import_module("torch.distributed")
        distributed.init_process_group("gloo", f"file://{rendezvous}", **place)
    return place


def _require_iterable(loader: Any) -> None:
    iterable = hasattr(loader, "__iter__") or hasattr(loader, "__getitem__")
    if not iterable:
        raise UsageError(
            f"the factory returned {type(loader).__name__}, which is not iterable",
            "Return the loader, or any iterable of batches.",
        )
    if isinstance(loader, (tuple, dict)):
        parts = loader.values() if isinstance(loader, dict) else loader
        if any(hasattr(part, "num_workers") for part in parts):
            raise UsageError(
                f"the factory returned a {type(loader).__name__} of loaders",
                "Return the training loader alone.",
            )


def _empty(epoch: int) -> UsageError:
    if epoch > 1:
        return UsageError(
            "the loader yielded nothing in its second epoch",
            "Have the factory return a loader that can be iterated again, or a new generator.",
        )
    return UsageError(
        "the loader yielded nothing",
        "Check the path of its data, and that drop_last does not drop the only batch.",
    )


def main() -> None:
    channel = Channel()
    runner = FactoryRunner(channel, os.environ["_FEEDTUNE_SCRATCH"])
    runner.serve(cast(Load, channel.receive()))
    sys.exit(0)
