"""Notes the type and shape of each field of each sample, and keeps the first few to look at."""

from __future__ import annotations

import math
import os
import re
import sys
from typing import Any

from .counting import shape_of
from .samples import MISSING, Columns

# Past this many forms of one field, further shapes are counted together.
MOST_FORMS = 200
EXTENSIONS = {b"\xff\xd8\xff": "jpg", b"\x89PNG": "png"}


class Kinds:
    def __init__(self, folder: str, keep: int) -> None:
        self.folder, self.keep = folder, keep
        # For each field, type and shape: how many samples have it, and the first of them.
        self.seen: dict[str, dict[tuple[str, str], list[int]]] = {}

    def add(self, columns: Columns, first: int, count: int) -> None:
        for name, column in columns.items():
            forms = self.seen.setdefault(name, {})
            for number, value in enumerate(column[:count], first):
                if value is MISSING:
                    continue
                form = _form_of(value)
                if form not in forms and len(forms) > MOST_FORMS:
                    form = form[0], "other"
                forms.setdefault(form, [0, number])[0] += 1
                if number < self.keep:
                    stem = re.sub(r"[^\w.-]", "_", f"{number}.{name or 'sample'}")[:100]
                    _save(value, os.path.join(self.folder, "sample-" + stem))

    def summary(self) -> list[dict[str, Any]]:
        return [
            {"field": name, "type": kind, "shape": shape, "count": count, "first": first}
            for name, forms in self.seen.items()
            for (kind, shape), (count, first) in forms.items()
        ]


def _form_of(value: Any) -> tuple[str, str]:
    if hasattr(value, "shape"):
        kind = str(getattr(value, "dtype", type(value).__name__)).removeprefix("torch.")
        if "float" in kind and not bool((abs(value) < math.inf).all()):
            kind += " with NaN or infinity"
        return kind, "x".join(map(str, shape_of(value)))
    if hasattr(value, "getbands"):
        return f"{value.mode} image", f"{value.height}x{value.width}"
    if isinstance(value, float) and not math.isfinite(value):
        return "float with NaN or infinity", ""
    kind = "None" if value is None else type(value).__name__
    return kind, str(len(value)) if isinstance(value, list) else ""


def _save(value: Any, stem: str) -> None:
    numpy = sys.modules.get("numpy")
    if hasattr(value, "getbands"):
        value.convert("RGBA" if "A" in value.mode else "RGB").save(stem + ".png")
    elif isinstance(value, (bytes, bytearray)):
        kind = next((name for start, name in EXTENSIONS.items() if value.startswith(start)), "bin")
        with open(f"{stem}.{kind}", "wb") as file:
            file.write(value)
    elif shape_of(value) and numpy is not None and "bfloat" not in str(value.dtype):
        numpy.save(stem + ".npy", value.detach().cpu() if hasattr(value, "detach") else value)
    else:
        with open(stem + ".txt", "w", encoding="utf-8", errors="replace") as text:
            print(value.tolist() if hasattr(value, "tolist") else value, file=text)
