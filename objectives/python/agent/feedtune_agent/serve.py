"""The main loop of a factory's agent: import the factory once, then run trial after trial."""

from __future__ import annotations

import functools
import importlib
import importlib.util
import os
import sys

from . import errors, factory, facts, leftovers, stacks, teardown, traffic
from .channel import Channel
from .sharding import ShardingWatch
from .survey import run_survey
from .trial import Brake, Trial


def main() -> None:
    channel, brake = Channel(), Brake()
    channel.handlers.update(hold=lambda _: brake.hold(), stop=lambda _: brake.stop())

    def leave() -> None:
        brake.stop()
        channel.dispatch({"op": "exit"})

    channel.on_orphaned = leave
    scratch = os.environ["_FEEDTUNE_SCRATCH"]
    leftovers.install(scratch, with_temporary_files=True)
    stacks.install(scratch)
    teardown.install()
    traffic.install(scratch)
    sharding = ShardingWatch(scratch)
    target = channel.receive()
    try:
        place = join_ranks(target["rendezvous"])
        make_loader = factory.load(target["source"], target["name"])
        signature = factory.signature(make_loader)
    except BaseException as error:
        channel.send("failed", **errors.describe(error, f"importing {target['source']}"))
    else:
        channel.send("ready", signature=signature, versions=facts.versions())
    while (command := channel.receive())["op"] != "exit":
        given = {**place, "seed": command["seed"]} if command["op"] == "survey" else place
        arguments = {name: n for name, n in given.items() if name in signature["parameters"]}
        build = functools.partial(make_loader, **{**arguments, **command["arguments"]})
        if command["op"] == "survey":
            run_survey(channel, build, command)
        else:
            step = getattr(make_loader, "feedtune_step", None)
            run_trial(Trial(channel, build, command, brake, sharding, step))
    sys.exit(0)


def join_ranks(rendezvous: str) -> dict[str, int]:
    if not rendezvous:
        return {"rank": 0, "world_size": 1}
    place = {"rank": int(os.environ["RANK"]), "world_size": int(os.environ["WORLD_SIZE"])}
    if importlib.util.find_spec("torch") is not None:
        distributed = importlib.import_module("torch.distributed")
        distributed.init_process_group("gloo", f"file://{rendezvous}", **place)
    return place


def run_trial(trial: Trial) -> None:
    try:
        trial.run()
    except BaseException as error:
        trial.channel.send("failed", **errors.describe(error, trial.doing))
    else:
        trial.brake.release()
        trial.channel.send(
            "stopped",
            doubt=trial.counter.doubt,
            fingerprints=trial.repeats.summary(),
            versions=facts.versions(),
        )
