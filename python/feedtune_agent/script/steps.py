"""Notices the steps and the saves of the libraries that train."""

from __future__ import annotations

import weakref
from typing import Any, Callable

from ..patching import after_import, wrap


class CapturedSteps:
    """The replay of a CUDA graph calls no hook. It is a step if the graph has captured one."""

    def __init__(self, stepped: Callable[[], None]) -> None:
        self._stepped = stepped
        self._is_capturing = self._has_captured = False
        self._with_step: weakref.WeakSet[Any] = weakref.WeakSet()

    def optimizer_stepped(self) -> None:
        if self._is_capturing:
            self._has_captured = True
        else:
            self._stepped()

    def patch(self, kind: type) -> None:
        def begin(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            self._is_capturing, self._has_captured = True, False
            return original(*args, **kwargs)

        def end(original: Callable[..., Any], graph: Any) -> Any:
            self._is_capturing = False
            if self._has_captured:
                self._with_step.add(graph)
            return original(graph)

        def replay(original: Callable[..., Any], graph: Any) -> Any:
            result = original(graph)
            if graph in self._with_step:
                self._stepped()
            return result

        wrap(kind, "capture_begin", begin)
        wrap(kind, "capture_end", end)
        wrap(kind, "replay", replay)


def intercept(
    stepped: Callable[[], None], has_optimizer: Callable[[], None], saving: Callable[..., Any]
) -> None:
    def before(notice: Callable[[], None]) -> Callable[..., Any]:
        def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            notice()
            return original(*args, **kwargs)

        return around

    graphs = CapturedSteps(stepped)

    def patch_optimizers(module: Any) -> None:
        module.register_optimizer_step_post_hook(lambda *_: graphs.optimizer_stepped())
        wrap(module.Optimizer, "__init__", before(has_optimizer))

    def patch_keras(module: Any) -> None:
        wrap(module.CallbackList, "on_train_begin", before(has_optimizer))
        wrap(module.CallbackList, "on_train_batch_end", before(stepped))

    def patch_fastai(module: Any) -> None:
        wrap(module.Optimizer, "__init__", before(has_optimizer))
        wrap(module.Optimizer, "step", before(stepped))

    after_import("torch.optim.optimizer", patch_optimizers)
    after_import("torch.cuda.graphs", lambda module: graphs.patch(module.CUDAGraph))
    after_import("keras.src.callbacks.callback_list", patch_keras)
    after_import("fastai.optimizer", patch_fastai)
    after_import("torch", lambda module: wrap(module, "save", saving))
    after_import("safetensors.torch", lambda module: wrap(module, "save_file", saving))
