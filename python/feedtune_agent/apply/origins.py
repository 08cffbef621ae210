"""Sorts code by whose it is, which decides how far its state is followed."""

from __future__ import annotations

import dis
import enum
import functools
import sys
import sysconfig
from collections.abc import Mapping
from types import CodeType
from typing import Any, NamedTuple

from ..patching import loaded_class
from ..source import inner_code

STANDARD = sysconfig.get_paths()["stdlib"]
# Their globals are settings and caches of their own, and none of a dataset's state.
FOUNDATIONS = (
    "PIL cffi cv2 feedtune_agent filelock fsspec h5py huggingface_hub jax jinja2 numba numpy"
    " packaging pandas pyarrow pydantic regex scipy soundfile sympy tokenizers torch tqdm"
    " typing_extensions"
)
# Objects of these classes change by being used, with no effect on what they return.
CACHES = (
    "_abc. _thread.lock _thread.RLock aiobotocore. aiohttp.connector. asyncio. botocore."
    " feedtune_agent. fsspec.spec.AbstractFileSystem functools._lru_list_elem http.cookiejar."
    " httpcore. logging. multiprocessing.heap. pandas._libs.internals.BlockValuesRefs pathlib. ssl."
    " typing._ urllib3. weakref.finalize"
)
# Loading sets attributes of these, on which no later sample depends. Some have a generator.
SCRATCH = (
    "albumentations.core. lhotse.workarounds. monai.data.image_reader."
    " monai.transforms.transform.Randomizable"
)
# With one of these, a function can reach a name that its code does not show.
LOOKUPS = frozenset({"getattr", "attrgetter", "vars", "__dict__"})


class Origin(enum.Enum):
    USER, LIBRARY, FOUNDATION = range(3)


def origin_of(namespace: Mapping[str, Any]) -> Origin:
    """Takes a module's globals."""
    return _origin(str(namespace.get("__name__")), str(namespace.get("__file__") or ""))


def origin_of_class(kind: type) -> Origin:
    name = str(getattr(kind, "__module__", "builtins"))
    return origin_of(getattr(sys.modules.get(name), "__dict__", {"__name__": name}))


@functools.cache
def _origin(module: str, file: str) -> Origin:
    package = module.partition(".")[0]
    if package in FOUNDATIONS.split() or package in sys.builtin_module_names:
        return Origin.FOUNDATION
    if "-packages/" in file and module not in ("__main__", "__mp_main__"):
        return Origin.LIBRARY
    return Origin.FOUNDATION if file.startswith(STANDARD) and module != "__main__" else Origin.USER


def is_cache(kind: type) -> bool:
    return _is_librarys(kind, CACHES)


def has_scratch(kind: type) -> bool:
    return _is_librarys(kind, SCRATCH) and not issubclass(
        kind, loaded_class("torch.utils.data", "Dataset")
    )


def _is_librarys(kind: type, prefixes: str) -> bool:
    """A subclass of the user's may keep state of any kind."""
    names = (f"{parent.__module__}.{parent.__name__}" for parent in kind.__mro__)
    is_named = any(name.startswith(tuple(prefixes.split())) for name in names)
    return is_named and origin_of_class(kind) is not Origin.USER


class Names(NamedTuple):
    globals: frozenset[str]
    # Attributes, imported modules, and strings that may name an attribute.
    others: frozenset[str]


@functools.lru_cache(maxsize=1 << 14)
def names_of(code: CodeType, is_users: bool) -> Names:
    """Only the user's code is disassembled: there an attribute often shares a global's name."""
    used = frozenset(code.co_names)
    variables = used
    if is_users:
        steps = dis.get_instructions(code)
        variables = frozenset(s.argval for s in steps if s.opname.endswith(("_GLOBAL", "_NAME")))
    used |= {word for word in code.co_consts if isinstance(word, str) and word.isidentifier()}
    inner = [names_of(part, is_users) for part in inner_code(code)]
    return Names(
        variables.union(*(n.globals for n in inner)), used.union(*(n.others for n in inner))
    )
