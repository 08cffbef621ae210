"""Keeps the clock on real work where a step returns before the GPU has done it."""

from __future__ import annotations

from typing import Any

import torch


class DeviceFence:
    """Keeps the loop at most one step ahead of the GPU, so that the clock follows real work.

    Waiting for the latest step would also work, but would take away the overlap of
    loading and computing that the real job has.
    """

    def __init__(self) -> None:
        self.behind: Any = None

    def catch_up(self) -> None:
        cuda: Any = torch.cuda
        if cuda.is_initialized():
            latest = cuda.Event()
            latest.record()
            if self.behind is not None:
                self.behind.synchronize()
            self.behind = latest

    def drain(self) -> None:
        cuda: Any = torch.cuda
        if cuda.is_initialized():
            cuda.synchronize()
