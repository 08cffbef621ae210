"""Pillow's decoding, converting and resizing.

`Image.open(path).convert("RGB").resize(size)` should cache only its small result. So those calls
return an image whose pixels are still to come, and the first use of the pixels looks them up.
"""

from __future__ import annotations

import copy
import hashlib
import io
import os
import sys
from typing import Any, Callable

from ..apply.draws import global_marks
from ..patching import after_import, wrap
from . import entries, keys, memo
from .decoders import descriptor_of
from .entries import NO_CONTEXT, Entry
from .keys import Uncacheable
from .memo import Scope, Stopwatch, attempt

KIND = "decoded images"
FILES = ("PIL.JpegImagePlugin.JpegImageFile", "PIL.PngImagePlugin.PngImageFile")
# These survive the trip through bytes, and have no palette.
MODES = ("L", "LA", "RGB", "RGBA", "CMYK", "I", "I;16", "F")
# An image is copied this many times as often as an array, on its way in and out.
COPIES = 2
# They decide what a file's bytes decode to. `draft` changes them.
DECODING = ("tile", "decoderconfig", "_mode", "_size")


class Pixels:
    """It stands for an image's pixels until they are first used, so they cannot have changed."""

    readonly = 0

    def __init__(self, key: bytes, compute: Callable[[], Any], marks: list[Any]) -> None:
        self.key, self._compute, self.marks = key, compute, marks
        # What it takes to get them from the file.
        self.seconds = 0.0
        self.core: Any = None

    def computed(self) -> Any:
        if self.core is None:
            with memo.entered(None):
                self.core = self._compute()
        return self.core

    def take(self) -> Any:
        """The caller may change them, so any later one gets others."""
        scope, watch, entry = memo.current(), Stopwatch(), None
        if (outer := memo.enclosing()) is not None and self.core is not None:
            outer.earlier_seconds += self.seconds
        if scope is not None and self.core is None:
            entry = attempt(scope.find, self.key)
            if hit := scope.hit(KIND, entry, NO_CONTEXT, watch):
                return hit[0].im
        core, self.core = self.computed(), None
        if scope is not None:
            attempt(self._follow_up, scope, entry, _image_of(core))
        return core

    def _follow_up(self, scope: Scope, entry: Entry | None, image: Any) -> None:
        size = image.width * image.height * len(image.getbands())
        if entry:
            scope.audit(KIND, entry, image, NO_CONTEXT)
        elif memo.is_worth(self.seconds, COPIES * size) and scope.store.tier_for(size) is not None:
            scope.keep(self.key, entries.entry_of(image, self.seconds, NO_CONTEXT))


def _image_of(core: Any) -> Any:
    return sys.modules["PIL.Image"].Image()._new(core)


def _pixels_of(image: Any) -> Pixels | None:
    pixels = vars(image).get("_im")
    return pixels if type(pixels) is Pixels else None


def _reduce(image: Any) -> Any:
    if image.mode not in MODES or image.palette is not None:
        raise Uncacheable
    content = image.tobytes()
    return _restore, (content, {k: v for k, v in vars(image).items() if k != "_im"})


def _restore(content: bytes, attributes: dict[str, Any]) -> Any:
    image = sys.modules["PIL.Image"].frombytes(attributes["_mode"], attributes["_size"], content)
    vars(image).update(attributes)
    return image


def _summary(image: Any) -> tuple[Any, ...]:
    if vars(image).get("_im") is None or image.palette is not None:
        raise Uncacheable
    pixels = _pixels_of(image)
    return image.mode, image.size, image.info, pixels.key.hex() if pixels else image.tobytes()


def _known(scope: Scope, pixels: Pixels) -> Any:
    """Returns what `_note` has stored: all of a call's result but the pixels."""
    entry = scope.find(keys.key_of(pixels.key.hex()))
    if entry is None:
        return None
    pixels.seconds = entry.seconds
    return entry.value(NO_CONTEXT)


def _note(scope: Scope, pixels: Pixels, facts: Any) -> bool:
    if not memo.is_worth(pixels.seconds, 0):
        return False
    entry = entries.entry_of(facts, pixels.seconds, NO_CONTEXT)
    scope.store.put(keys.key_of(pixels.key.hex()), entry.parts())
    return True


def _pixels_in_file(image: Any) -> Pixels:
    kind, file = type(image), image.fp
    is_known = f"{kind.__module__}.{kind.__name__}" in FILES and image.mode in MODES
    if not is_known or image.palette or getattr(image, "is_animated", False):
        raise Uncacheable
    if type(file) is io.BytesIO and not file.closed:
        content = file.getvalue()
        source: Any = hashlib.sha256(content).hexdigest()
    else:  # the job may close or change the file before it uses the pixels
        fd = descriptor_of(file)
        source = keys.identity_of(fd)
        content = os.pread(fd or 0, source[2], 0)
        if keys.identity_of(fd) != source or len(content) != source[2]:
            raise Uncacheable
    settings = {name: copy.copy(vars(image)[name]) for name in DECODING}

    def decode() -> Any:
        twin = kind(io.BytesIO(content))
        vars(twin).update(settings, tile=list(settings["tile"]))
        twin.load()
        return twin.im

    is_lenient = sys.modules["PIL.ImageFile"].LOAD_TRUNCATED_IMAGES
    return Pixels(keys.key_of(KIND, source, repr(settings), is_lenient), decode, global_marks())


def _defer_loading(scope: Scope, image: Any) -> None:
    """Leaves an image that was only opened as `load` would, but for its pixels."""
    is_open = getattr(image, "tile", None) and vars(image).get("_im", 0) is None
    if not is_open or not (pixels := attempt(_pixels_in_file, image)):
        return
    file = image.fp
    if known := attempt(_known, scope, pixels):
        changes, position = known
        vars(image).update(changes, fp=None, _im=pixels)
        file.close() if image._exclusive_fp else file.seek(position)
        return
    before, watch = dict(vars(image)), Stopwatch()
    notes = dict(image.info), list(getattr(image, "private_chunks", ()))
    is_exclusive, image._exclusive_fp = image._exclusive_fp, False
    try:
        with scope.nested():
            image.load()
    finally:
        image._exclusive_fp = is_exclusive
    pixels.seconds, position = watch.seconds(), file.tell()
    if is_exclusive:
        file.close()
    changes = {k: v for k, v in vars(image).items() if v is not before.get(k, before)}
    core = changes.pop("_im")
    is_alike = notes == (image.info, getattr(image, "private_chunks", []))  # a PNG may end in text
    if is_alike and attempt(_note, scope, pixels, (changes, position)):
        pixels.core, image._im = core, pixels


def _loading(load: Callable[[Any], Any], image: Any) -> Any:
    if (scope := memo.current()) is not None:
        _defer_loading(scope, image)
    return load(image)


def _derived(method: Any, image: Any, args: Any, kwargs: Any) -> Any:
    """Returns the result's pixels, and the call that makes the result."""
    parent = _pixels_of(image)
    # After a draw, the arguments may never come again.
    if parent is None or parent.marks != global_marks() or image.palette is not None:
        raise Uncacheable
    key = keys.key_of(method.__name__, _summary(image), args, kwargs)
    info, args, kwargs = dict(image.info), *copy.deepcopy((args, kwargs))

    def call() -> Any:
        source = _image_of(parent.computed())
        source.info = dict(info)
        return method(source, *args, **kwargs)

    return Pixels(key, lambda: call().im, parent.marks), parent, call


def _deriving(method: Callable[..., Any], image: Any, *args: Any, **kwargs: Any) -> Any:
    if (scope := memo.current()) is None:
        return method(image, *args, **kwargs)
    _defer_loading(scope, image)
    if not (found := attempt(_derived, method, image, args, kwargs)):
        return method(image, *args, **kwargs)
    pixels, parent, call = found
    if attributes := attempt(_known, scope, pixels):
        result = sys.modules["PIL.Image"].Image()
        vars(result).update(attributes, _im=pixels)
        return result
    parent.computed()
    watch = Stopwatch()
    with scope.nested():
        result = call()
    pixels.seconds = parent.seconds + watch.seconds()
    attributes = {name: value for name, value in vars(result).items() if name != "_im"}
    if result.mode in MODES and not result.palette and attempt(_note, scope, pixels, attributes):
        pixels.core, result._im = result._im, pixels
    return result


def _patch(module: Any) -> None:
    kind = sys.modules["PIL.Image"].Image
    plain = vars(kind).get("im")
    if not isinstance(plain, property):  # before Pillow 11
        return

    def pixels(image: Any) -> Any:
        if type(image._im) is Pixels:
            image._im = image._im.take()
        return plain.__get__(image)

    kind.im = plain.getter(pixels)
    keys.summaries[kind], entries.reducers[kind] = _summary, _reduce
    wrap(module.ImageFile, "load", _loading)
    for name in ("convert", "resize"):
        wrap(kind, name, _deriving)


def install() -> None:
    after_import("PIL.ImageFile", _patch)
