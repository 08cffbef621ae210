"""Keeps a probe from recording a run or pushing a model. TensorBoard only writes files."""

from __future__ import annotations

import os
from types import ModuleType
from typing import Any, Callable

from ..patching import after_import, wrap
from . import hub


def silence(private_dir: str) -> None:
    store = f"file://{private_dir}/s/tmp/mlruns"
    os.environ.update(
        WANDB_MODE="disabled",
        WANDB_ERROR_REPORTING="false",
        COMET_AUTO_LOG_DISABLE="1",
        COMET_START_ONLINE="0",
        COMET_ERROR_TRACKING_ENABLE="0",
        MLFLOW_TRACKING_URI=store,
        MLFLOW_ALLOW_FILE_STORE="true",
        MLFLOW_DISABLE_TELEMETRY="true",
    )
    for name in ("MLFLOW_RUN_ID", "MLFLOW_EXPERIMENT_ID"):  # they are not in the scratch store
        os.environ.pop(name, None)
    after_import("wandb", _wandb)
    after_import("comet_ml", _comet)
    hub.install()
    for name, function in (
        ("mlflow.tracking._tracking_service.utils", "_resolve_tracking_uri"),
        ("mlflow.tracking._tracking_service.utils", "get_tracking_uri"),
        ("mlflow.tracking._model_registry.utils", "_resolve_registry_uri"),
    ):
        after_import(name, _answering(function, store))


def _answering(function: str, value: object) -> Callable[[ModuleType], None]:
    return lambda module: wrap(module, function, lambda *_, **__: value)


def _forcing(**forced: Any) -> Callable[..., Any]:
    return lambda original, *args, **kwargs: original(*args, **{**kwargs, **forced})


def _wandb(wandb: ModuleType) -> None:
    wrap(wandb, "init", _forcing(mode="disabled"))
    _answering("login", True)(wandb)


def _comet(comet: Any) -> None:
    for name in ("Experiment", "ExistingExperiment", "OfflineExperiment"):
        wrap(getattr(comet, name, None), "__init__", _forcing(disabled=True))
    _answering("login", None)(comet)
    wrap(comet, "start", lambda *_, **__: comet.Experiment(api_key="none"))
