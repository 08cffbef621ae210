"""`--log`: adds a loader's figures to what the job logs, at the job's own steps."""

from __future__ import annotations

import contextlib
import sys
import time
from typing import Any, Callable

from ..failsafe import safely
from ..patching import after_import, wrap

PREFIX = "feedtune/"


class Trackers:
    def __init__(self, figures: Callable[[], dict[str, float]]) -> None:
        """`figures` returns the same dict until there are new ones."""
        self._figures, self._logged = figures, dict[str, Any]()

    def install(self) -> None:
        after_import("wandb.sdk.wandb_run", lambda m: wrap(m.Run, "_log", self._wandb))
        for name in ("torch.utils.tensorboard.writer", "tensorboardX.writer"):
            after_import(name, lambda m: wrap(m.SummaryWriter, "add_scalar", self._tensorboard))
        after_import("mlflow.tracking.client", self._patch_mlflow)

    def _fresh(self, tracker: str) -> dict[str, float]:
        figures = safely(self._figures)
        if not figures or self._logged.get(tracker) is figures:
            return {}
        self._logged[tracker] = figures
        return {PREFIX + name: float(value) for name, value in figures.items()}

    def _wandb(
        self, log: Callable[..., Any], run: Any, data: Any = None, *a: Any, **kw: Any
    ) -> Any:
        """A call of our own would move the run's step on."""
        if type(data) is dict and data:
            data = {**self._fresh("wandb"), **data}
        return log(run, data, *a, **kw)

    def _tensorboard(self, add: Callable[..., Any], writer: Any, *args: Any, **kwargs: Any) -> Any:
        result = add(writer, *args, **kwargs)
        step = args[2] if len(args) > 2 else kwargs.get("global_step")
        for name, value in self._fresh("tensorboard").items() if step is not None else ():
            add(writer, name, value, step)
        return result

    def _patch_mlflow(self, module: Any) -> None:
        log_batch = module.MlflowClient.log_batch

        def add(client: Any, run: str, step: int | None, synchronous: Any) -> None:
            metric, now = sys.modules["mlflow.entities"].Metric, int(1000 * time.time())
            ours = [metric(k, v, now, step or 0) for k, v in self._fresh("mlflow").items()]
            with contextlib.suppress(sys.modules["mlflow.exceptions"].MlflowException):
                if ours:
                    log_batch(client, run, ours, synchronous=synchronous)

        def several(log: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
            result, given = log(client, *args, **kwargs), dict(zip(("run_id", "metrics"), args))
            given.update(kwargs)
            if type(metrics := given.get("metrics")) in (list, tuple) and metrics:
                safely(add, client, given["run_id"], metrics[0].step, given.get("synchronous"))
            return result

        def one(log: Callable[..., Any], client: Any, *args: Any, **kwargs: Any) -> Any:
            result = log(client, *args, **kwargs)
            given = dict(zip(("run_id", "key", "value", "timestamp", "step"), args), **kwargs)
            safely(add, client, given["run_id"], given.get("step"), given.get("synchronous"))
            return result

        wrap(module.MlflowClient, "log_batch", several)
        wrap(module.MlflowClient, "log_metric", one)
