"""Sets a script's process up for tuning or for the real run. It imports no library itself."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from ..failsafe import safely
from ..patching import before_first_import
from . import descendants, unseen

if TYPE_CHECKING:
    from ..protocol import LiveHook, RunHook, TuneHook

# A Python that imports none of these, such as a launcher or a build tool, is left alone.
FRAMEWORKS: tuple[str, ...] = ("torch", "jax", "grain", "keras", "tensorflow")
# These are patched too, and would be half imported by the time that they import a framework.
FRAMEWORKS += ("torchdata", "litdata", "monai", "accelerate", "safetensors")
FRAMEWORKS += ("fastai", "batchgenerators")


def install() -> None:
    descendants.install()
    if "_FEEDTUNE_PROTECTION" in os.environ:
        from ..protect import protection

        protection.install(json.loads(os.environ["_FEEDTUNE_PROTECTION"]))
    if "_FEEDTUNE_HOOK" not in os.environ:  # a factory, or a program with placeholders
        return
    config: TuneHook | RunHook | LiveHook = json.loads(os.environ["_FEEDTUNE_HOOK"])
    if config["mode"] == "tune":
        _install_tuning(config)
    else:
        _install_applying(config)


def _install_tuning(config: TuneHook) -> None:
    from .. import instruments
    from ..protect import lifeline, trackers

    with open(os.path.join(config["dir"], "hooked"), "a") as hooked:
        hooked.write(f"{os.getpid()}\n")
    # Temporary files already go to the scratch layer, unless there is no protection.
    sharding = instruments.install(config["dir"], with_temporary_files=config["unprotected"])
    if config["unprotected"]:
        lifeline.hold(config["dir"])
        trackers.silence(config["dir"])

    def observe() -> None:
        from .observe import Observer
        from .passes import PassObserver

        (PassObserver if config["side"] else Observer)(config, sharding).install()

    before_first_import(FRAMEWORKS, observe)


def _install_applying(config: RunHook | LiveHook) -> None:
    unseen.add(b"%d\n" % os.getpid())
    unseen.install()

    def apply() -> None:
        if config["mode"] == "live":
            from ..live import listener as live

            live.install(config)
        else:
            from ..apply import listener

            listener.install(config)

    before_first_import(FRAMEWORKS, lambda: safely(apply))
