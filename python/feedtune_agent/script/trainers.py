"""Finds the words in which a script's trainer takes the loader's settings."""

from __future__ import annotations

import argparse
import contextlib
import inspect
import re
from collections.abc import Iterator, Mapping
from typing import Any

from ..patching import loaded_class
from ..protocol import Config, Trainer
from ..source import module_of, names_in_running_files, stack

ARGUMENTS = {
    "workers": ("num_workers", "workers", "n_workers"),
    "prefetch": ("prefetch_factor",),
    "persistent_workers": ("persistent_workers",),
    "pin_memory": ("pin_memory", "pin_mem"),
    "batch_size": ("batch_size",),
}
TRANSFORMERS = {knob: f"dataloader_{names[0]}" for knob, names in ARGUMENTS.items()}
TRANSFORMERS["batch_size"] = "per_device_train_batch_size"
NOT_FOR_TRAINING = re.compile(r"(?i)(^|[._])(val|valid|validation|test|eval|predict)([._]|$)")


def trainer_of(built_under: set[str], own: Config, keywords: dict[str, str]) -> Trainer:
    """Call it from within the loop. `built_under` holds the packages that built the loader."""
    running = built_under | {module_of(frame).partition(".")[0] for frame in stack()}
    with contextlib.suppress(Exception):  # the user's objects may do anything
        if "hydra" in running and (keys := _hydra_keys(own)):
            return Trainer(name="hydra", flags=keys, keywords=keywords)
        if "ultralytics" in running:
            keys = {"workers": "workers", "batch_size": "batch"}
            is_command = any(module_of(f) == "ultralytics.cfg" for f in stack())
            return _either("ultralytics", is_command, keys, keys)
        if "transformers" in running:
            flags = {knob: f"--{name}" for knob, name in TRANSFORMERS.items()}
            is_command = "HfArgumentParser" in names_in_running_files()
            return _either("transformers", is_command, flags, TRANSFORMERS)
        if running & {"lightning", "pytorch_lightning", "lightning_fabric"}:
            return Trainer(name="lightning", flags=_lightning_flags(), keywords=keywords)
        if "timm" in running:
            keywords = {knob: name for knob, name in keywords.items() if knob != "prefetch"}
            return Trainer(name="timm", flags=_timm_flags(), keywords=keywords)
        if keywords == {"workers": "workers"} and "keras" in running:
            return Trainer(name="keras", flags={}, keywords=keywords)
        if "nnunetv2" in running:
            return Trainer(name="nnunet", flags={}, keywords={"workers": "nnUNet_n_proc_DA"})
    return Trainer(name="grain" if "read_threads" in own else "", flags={}, keywords=keywords)


def _either(
    name: str, is_command: bool, flags: dict[str, str], keywords: dict[str, str]
) -> Trainer:
    return Trainer(name=name, flags=flags if is_command else {}, keywords=keywords)


def _variables(kind: Any) -> list[Any]:
    """Those of the running functions, the outermost first."""
    values = [value for frame in stack() for value in list(frame.f_locals.values())]
    return [value for value in reversed(values) if issubclass(type(value), kind)]


def _lightning_flags() -> dict[str, str]:
    """LightningCLI has a flag for each parameter of the DataModule, or of the model without one."""
    kinds = tuple(
        loaded_class(f"{package}.cli", "LightningCLI")
        for package in ("lightning.pytorch", "pytorch_lightning")
    )
    for cli in _variables(kinds):
        group, holder = ("model", cli.model) if cli.datamodule is None else ("data", cli.datamodule)
        names = inspect.signature(type(holder)).parameters
        return {k: f"--{group}.{n}" for k, usual in ARGUMENTS.items() for n in usual if n in names}
    return {}


def _timm_flags() -> dict[str, str]:
    flags = {"workers": "workers", "batch_size": "batch_size"}
    parsed = {name for found in _variables(argparse.Namespace) for name in vars(found)}
    return {knob: "--" + name.replace("_", "-") for knob, name in flags.items() if name in parsed}


def _hydra_keys(own: Config) -> dict[str, str]:
    """The keys of the composed config that have a knob's usual name and its present value."""
    omegaconf = loaded_class("omegaconf", "OmegaConf")
    for config in _variables(loaded_class("omegaconf", "DictConfig")):
        if config._get_parent() is None and "hydra" not in config:
            leaves = sorted(
                _leaves(omegaconf.to_container(config), ""),
                key=lambda leaf: ("train" not in leaf[0], len(leaf[0])),
                reverse=True,
            )
            return {
                knob: path
                for path, value in leaves
                for knob, names in ARGUMENTS.items()
                if path.rpartition(".")[2] in names
                and value in (own.get(knob), None)
                and not NOT_FOR_TRAINING.search(path)
            }
    return {}


def _leaves(value: Any, path: str) -> Iterator[tuple[str, Any]]:
    if isinstance(value, Mapping):
        for key, part in value.items():
            yield from _leaves(part, f"{path}.{key}".lstrip("."))
    elif re.fullmatch(r"[\w.]+", path):
        yield path, value
