"""Sets a script's process up for tuning or for the real run. It imports no library itself."""

from __future__ import annotations

import json
import os

from ..patching import after_import
from ..protocol import RunHook, TuneHook


def install() -> None:
    config: TuneHook | RunHook = json.loads(os.environ["_FEEDTUNE_HOOK"])
    if config["mode"] == "tune":
        _install_tuning(config)
    else:
        _install_applying(config)


def _install_tuning(config: TuneHook) -> None:
    from .. import instruments
    from ..protect import trackers

    # Temporary files already go to the scratch layer, unless there is no protection.
    sharding = instruments.install(config["dir"], with_temporary_files=config["unprotected"])
    trackers.silence(config["dir"])
    if "_FEEDTUNE_GUARD" in os.environ:
        from ..protect import guard

        guard.install(json.loads(os.environ["_FEEDTUNE_GUARD"]))

    def observe(_: object) -> None:
        from . import observe

        observe.install(config, sharding)

    after_import("torch", observe)


def _install_applying(config: RunHook) -> None:
    def apply(_: object) -> None:
        from . import apply

        apply.install(config)

    after_import("torch", apply)
