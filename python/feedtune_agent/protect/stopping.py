"""Ends a probe that is about to do harm, and leaves feedtune the reason."""

from __future__ import annotations

import contextlib
import os
from typing import NoReturn


def stop(folder: str, reason: str) -> NoReturn:
    """It does not raise, since a script could catch that and try another way."""
    with contextlib.suppress(OSError), open(f"{folder}/stopped", "w") as note:
        note.write(reason)
    with contextlib.suppress(OSError):
        os.write(2, f"feedtune: {reason}\n".encode(errors="replace"))
    os._exit(1)
