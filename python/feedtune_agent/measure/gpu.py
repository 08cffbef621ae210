"""What a trial needs of the GPUs, by PyTorch's own count."""

from __future__ import annotations

import functools
import sys
from typing import Any

from ..protocol import Use

# Looking at every device for each batch would slow a fast loop.
CALLS_BETWEEN_LOOKS = 64
_calls = 0


def devices_in_use() -> list[int]:
    """Those that hold tensors. The current device need not, and touching it would open it."""
    global _calls
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return []
    _calls += 1
    return _look(cuda, _calls // CALLS_BETWEEN_LOOKS)


@functools.lru_cache(maxsize=1)
def _look(cuda: Any, _turn: int) -> list[int]:
    return [device for device in range(cuda.device_count()) if cuda.memory_allocated(device)]


def release_cache() -> None:
    """Blocks that were cut for one batch size may not fit the next."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        cuda.empty_cache()


def release_pinned_memory() -> None:
    """PyTorch caches the pinned blocks of a deep queue, which later settings would pay for."""
    cuda = sys.modules.get("torch.cuda")
    if cuda is not None and cuda.is_initialized():
        getattr(sys.modules["torch"]._C, "_host_emptyCache", lambda: None)()  # old releases lack it


def forget_peaks() -> None:
    for device in _opened_devices():
        sys.modules["torch.cuda"].reset_peak_memory_stats(device)


def peak() -> Use:
    """That of the fullest device. It leaves out what the allocator only caches."""
    cuda: Any = sys.modules.get("torch.cuda")
    uses = [
        Use(used=cuda.max_memory_allocated(d), limit=cuda.get_device_properties(d).total_memory)
        for d in _opened_devices()
    ]
    return max(uses, key=lambda use: use["used"] / use["limit"], default=Use(used=0, limit=0))


def _opened_devices() -> list[int]:
    cuda = sys.modules.get("torch.cuda")
    if cuda is None or not cuda.is_initialized():
        return []
    return [device for device in range(cuda.device_count()) if cuda.max_memory_allocated(device)]
