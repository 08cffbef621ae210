"""Notices the steps and the saves of the libraries that train."""

from __future__ import annotations

from typing import Any, Callable

from ..patching import after_import, wrap


def intercept(
    stepped: Callable[[], None], has_optimizer: Callable[[], None], saving: Callable[..., Any]
) -> None:
    def before(notice: Callable[[], None]) -> Callable[..., Any]:
        def around(original: Callable[..., Any], *args: Any, **kwargs: Any) -> Any:
            notice()
            return original(*args, **kwargs)

        return around

    def patch_optimizers(module: Any) -> None:
        module.register_optimizer_step_post_hook(lambda *_: stepped())
        wrap(module.Optimizer, "__init__", before(has_optimizer))

    def patch_keras(module: Any) -> None:
        wrap(module.CallbackList, "on_train_begin", before(has_optimizer))
        wrap(module.CallbackList, "on_train_batch_end", before(stepped))

    after_import("torch.optim.optimizer", patch_optimizers)
    after_import("keras.src.callbacks.callback_list", patch_keras)
    after_import("torch", lambda module: wrap(module, "save", saving))
    after_import("safetensors.torch", lambda module: wrap(module, "save_file", saving))
