"""Makes an ordinary feedtune factory of an adapter."""

from __future__ import annotations

import importlib
import inspect
import sys
from types import ModuleType
from typing import Any, Callable

from .data import Data


def load_adapter(setup: dict[str, Any]) -> ModuleType:
    if setup["beside"]:  # a user's adapter may import its neighbours
        sys.path.append(setup["beside"])
    adapter = importlib.import_module(f"{__package__}.adapters.{setup['library']}")
    if not callable(getattr(adapter, "make_loader", None)):
        raise SystemExit(f"the adapter {setup['library']} needs a function make_loader(data, ...)")
    return adapter


def factory_of(setup: dict[str, Any]) -> Callable[..., Any]:
    make: Callable[..., Any] = load_adapter(setup).make_loader
    shared = {"batch_size": setup["data"]["batch_size"], "rank": 0, "world_size": 1}

    def make_loader(**knobs: Any) -> Any:
        given = {name: knobs.pop(name, default) for name, default in shared.items()}
        return make(Data(**{**setup["data"], **given}), **knobs)

    parameters = list(inspect.signature(make).parameters.values())[1:]
    for name, default in shared.items():
        parameters.append(inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=default))
    vars(make_loader)["__signature__"] = inspect.Signature(parameters)
    if setup["model_classes"]:
        from .model import Step

        vars(make_loader)["feedtune_step"] = Step(setup["model_classes"])
    return make_loader
