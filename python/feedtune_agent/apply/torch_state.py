"""PyTorch's settings for the process. A job on JAX or TensorFlow may not have imported it."""

from __future__ import annotations

import contextlib
import sys
from collections.abc import Iterator
from typing import Any


def threads() -> int:
    torch = sys.modules.get("torch")
    return torch.get_num_threads() if torch else 1


def set_threads(count: int) -> None:
    if torch := sys.modules.get("torch"):
        torch.set_num_threads(count)


def initial_seed() -> int:
    torch = sys.modules.get("torch")
    return torch.initial_seed() if torch else 0


def modes() -> tuple[Any, ...]:
    """Those on which a result can depend."""
    if not (torch := sys.modules.get("torch")):
        return ()
    grad = torch.is_inference_mode_enabled(), torch.is_grad_enabled()
    return *grad, str(torch.get_default_dtype()), torch._C._is_any_autocast_enabled()


@contextlib.contextmanager
def in_modes(found: tuple[Any, ...]) -> Iterator[None]:
    """Gives this thread the gradient modes that `modes` has found in another."""
    with contextlib.ExitStack() as undo:
        if found:
            undo.enter_context(sys.modules["torch"].inference_mode(found[0]))
            undo.enter_context(sys.modules["torch"].set_grad_enabled(found[1]))
        yield
