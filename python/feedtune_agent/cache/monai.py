"""MONAI's lists of transforms, which begin by reading their files."""

from __future__ import annotations

import pathlib
import sys
from typing import Any, Callable

from ..patching import after_import, wrap
from . import keys, prefix

MODULES = (
    *(f"monai.transforms.{name}." for name in ("croppad", "intensity", "io", "spatial", "utility")),
    *("monai.transforms.utils", "monai.data.image_reader", "monai.data.meta_tensor"),
)
# These write, log or wait, or call whatever they are given by name.
IMPURE = "SaveImage WriteFile DataStats SimulateDelay ToDevice TorchVision TorchIO CuCIM ToCupy"
# A file of another format may refer to further ones.
SUFFIXES = (".nii", ".nii.gz", ".npz", ".npy", ".png", ".jpg", ".jpeg", ".bmp")


def _is_trusted(named: Any) -> bool:
    is_impure = named.__name__.startswith(tuple(IMPURE.split()))
    if is_impure or not named.__module__.startswith(MODULES):
        return False
    # Those have generators of their own.
    random = sys.modules["monai.transforms.traits"].RandomizableTrait
    return not (isinstance(named, type) and issubclass(named, random))


def _loading(load: Callable[..., Any], transform: Any, filename: Any, *a: Any, **kw: Any) -> Any:
    for path in filename if isinstance(filename, (list, tuple)) else [filename]:
        is_whole = isinstance(path, (str, pathlib.PurePath)) and str(path).endswith(SUFFIXES)
        prefix.depend_on(path if is_whole else None)
    return load(transform, filename, *a, **kw)


def _calling(call: Callable[..., Any], compose: Any, *args: Any, **kwargs: Any) -> Any:
    """Under lazy resampling, a member's result depends on those that follow."""
    is_lazy = compose.lazy is not False or kwargs.get("lazy")
    if len(args) != 1 or kwargs.keys() - {"lazy"} or is_lazy or compose.log_stats:
        return call(compose, *args, **kwargs)

    def run(value: Any, start: int, end: int) -> Any:
        return call(compose, value, start=start, end=end, **kwargs)

    is_tracked = sys.modules["monai.data"].get_track_meta()
    options = compose.map_items, compose.unpack_items, compose.overrides, is_tracked
    return prefix.transformed(compose.transforms, options, args[0], run)


def install() -> None:
    def patch(transforms: Any) -> None:
        readers = sys.modules["monai.data.image_reader"]
        if hasattr(transforms.Compose, "lazy"):  # from MONAI 1.2 on
            keys.trusted.append(_is_trusted)
            # A call sets these: to the files that it reads, and to the default of a switch.
            keys.ignored["filenames"] = lambda owner, _: isinstance(owner, readers.ImageReader)
            keys.ignored["_tracing"] = lambda _, local: getattr(local, "value", local) is True
            wrap(transforms.LoadImage, "__call__", _loading)
            wrap(transforms.Compose, "__call__", _calling)

    after_import("monai.transforms", patch)
