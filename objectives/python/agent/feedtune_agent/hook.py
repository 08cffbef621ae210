"""Sets a script's process up for tuning or for the real run. It imports no library itself."""

from __future__ import annotations

import importlib
import json
import os

from .patching import after_import


def install() -> None:
    orders = json.loads(os.environ["_FEEDTUNE_HOOK"])
    if orders["mode"] == "tune":
        from . import leftovers, stacks, teardown, trackers, traffic

        # Temporary files already go to the scratch layer, unless there is no protection.
        leftovers.install(orders["dir"], with_temporary_files=orders["unprotected"])
        stacks.install(orders["dir"])
        teardown.install()
        traffic.install(orders["dir"])
        trackers.silence(orders["dir"])
        if "_FEEDTUNE_GUARD" in os.environ:
            from . import guard

            guard.install(json.loads(os.environ["_FEEDTUNE_GUARD"]))
    module = {"tune": ".observe", "run": ".apply"}[orders["mode"]]
    after_import("torch", lambda _: importlib.import_module(module, __package__).install(orders))
