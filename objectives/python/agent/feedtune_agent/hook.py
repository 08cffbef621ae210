"""Sets a script's process up for tuning or for the real run. It imports no library itself."""

from __future__ import annotations

import importlib
import json
import os

from .patching import after_import


def install() -> None:
    orders = json.loads(os.environ["FEEDTUNE_HOOK"])
    if orders["mode"] == "tune":
        from . import trackers

        trackers.silence(orders["dir"])
        if "FEEDTUNE_GUARD" in os.environ:
            from . import guard

            guard.install(json.loads(os.environ["FEEDTUNE_GUARD"]))
    module = {"tune": ".observe", "run": ".apply"}[orders["mode"]]
    after_import("torch", lambda _: importlib.import_module(module, __package__).install(orders))
