"""Sets a script's process up for tuning or for the real run. It imports no library itself."""

from __future__ import annotations

import json
import os
from typing import TYPE_CHECKING

from ..patching import after_import
from . import descendants

if TYPE_CHECKING:
    from ..protocol import RunHook, TuneHook


def install() -> None:
    descendants.install()
    if "_FEEDTUNE_PROTECTION" in os.environ:
        from ..protect import protection

        protection.install(json.loads(os.environ["_FEEDTUNE_PROTECTION"]))
    if "_FEEDTUNE_HOOK" not in os.environ:  # a factory, or a program with placeholders
        return
    config: TuneHook | RunHook = json.loads(os.environ["_FEEDTUNE_HOOK"])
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

    def observe(_: object) -> None:
        from . import observe

        observe.install(config, sharding)

    after_import("torch", observe)


def _install_applying(config: RunHook) -> None:
    def apply(_: object) -> None:
        from . import apply

        apply.install(config)

    after_import("torch", apply)
