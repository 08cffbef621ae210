"""The agent's main loop: import the factory once, then run trial after trial."""

from __future__ import annotations

import functools
import sys

from . import errors, factory, facts
from .channel import Channel, Message
from .trial import Trial


def main() -> None:
    channel = Channel()
    target = channel.receive()
    try:
        make_loader = factory.load(target["source"], target["name"])
        signature = factory.signature(make_loader)
    except BaseException as error:
        channel.send("failed", **errors.describe(error, f"importing {target['source']}"))
    else:
        channel.send("ready", signature=signature, versions=facts.versions())
    while (command := channel.receive())["op"] == "run":
        run_trial(channel, make_loader, command)
    sys.exit(0)


def run_trial(channel: Channel, make_loader: factory.Factory, command: Message) -> None:
    trial = Trial(channel, functools.partial(make_loader, **command["arguments"]), command)
    try:
        trial.run()
    except BaseException as error:
        channel.send("failed", **errors.describe(error, trial.doing))
    else:
        channel.send("stopped", doubt=trial.counter.doubt, versions=facts.versions())
