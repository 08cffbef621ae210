"""The state that loading can reach, as it was at a fork. Either side can ask what has changed."""

from __future__ import annotations

import bisect
import mmap
import os
import sys
import weakref
from collections import defaultdict
from typing import Any

from ..failsafe import Refused, safely
from . import files, native, pages, readers, torch_state
from .files import Lookup
from .native import Span
from .pages import PAGE, Mapping, PageMap
from .reach import LONG, Reach
from .readers import Reader

# Of a larger block, the inner pages are not read: a write to one counts as a change.
LARGE_BYTES = 16 * PAGE
# Up to this many bytes in small blocks are all read at each check.
FEW_BYTES = 1 << 18
# The kernel does not note writes to shared memory, so a block of up to this size is read whole.
LARGE_SHARED_BYTES = 8 << 20
# Later Pythons can change an object without writing its reference count.
COUNTS_EACH_USE = sys.version_info < (3, 14) and native.HEADER == 2 * native.WORD
_snapshots: weakref.WeakSet[Snapshot] = weakref.WeakSet()


class Part:
    """Some objects of one sort, and what they held."""

    __slots__ = ("objects", "reader", "saved")

    def __init__(self, reader: Reader, objects: list[Any]) -> None:
        self.reader, self.objects, self.saved = reader, objects, reader(objects)

    def has_changed(self) -> bool:
        return not readers.are_same(self.saved, self.reader(self.objects))


class Snapshot:
    def __init__(self, reach: Reach, is_private: bool = False) -> None:
        """Fork right afterwards, and then call `forked` on both sides.

        With `is_private` it leaves out the process's settings, files and shared memory.
        """
        self.reach, self._is_private = reach, is_private
        self._flush_files()
        self._settings = _process_settings()
        # These are read at each check. The others are read once their page has been written,
        # which using an object does to its reference count.
        self._always: list[Part] = []
        self._by_page: defaultdict[int, list[Part]] = defaultdict(list)
        self._inner_pages: list[tuple[range, Any]] = []
        self._written: set[int] = set()
        self._overwritten = ""
        # Blocks of shared memory: the small ones, and the pages of the large ones.
        self.shared: list[Span] = []
        self._shared_pages: list[range] = []
        self._mapped: dict[Lookup, files.Signature] = {}
        for reader, objects in reach.watched.items():
            self._watch_objects(reader, objects)
        self._spans = sorted(span for span in reach.spans if span[1])
        self._watch_memory()
        self.accept_scratch()
        self._runs = pages.runs_of(self._by_page)
        self._page_map: PageMap | None = None
        self.private_bytes = PAGE * sum(len(run) for run, _ in self._inner_pages)

    def _watch_objects(self, reader: Reader, objects: list[Any]) -> None:
        if len(objects) <= LONG or reader is readers.bindings or not COUNTS_EACH_USE:
            self._always.append(Part(reader, objects))
            return
        by_page = defaultdict(list)
        for value in objects:
            by_page[id(value) // PAGE].append(value)
        for page, neighbours in by_page.items():
            self._by_page[page].append(Part(reader, neighbours))

    def _watch_memory(self) -> None:
        mappings = pages.mapped_files()
        self.written_files = {m.inode for m in mappings if m.is_shared and m.is_writable}
        starts, small = [mapping.start for mapping in mappings], []
        for span in self._spans:
            mapping = mappings[bisect.bisect(starts, span[0]) - 1]
            if mapping.start <= span[0] < mapping.end and self._watch_mapping(mapping, span):
                continue
            address, end = span[0], sum(span)
            if span[1] <= LARGE_BYTES:
                small.append(span)
                continue
            inner = range(address // PAGE + 1, end // PAGE)
            self._inner_pages.append((inner, self.reach.spans[span]))
            small += (address, inner.start * PAGE - address), (inner.stop * PAGE, end % PAGE)
        if len(small) <= LONG and sum(size for _, size in small) <= FEW_BYTES:
            self._always.append(Part(readers.checksums, small))
        else:
            for address, size in small:
                part = Part(readers.checksums, [(address, size)])
                for page in range(address // PAGE, (address + size - 1) // PAGE + 1):
                    self._by_page[page].append(part)
        self._always.append(Part(readers.checksums, self.shared))
        self.shared_was_used()

    def _watch_mapping(self, mapping: Mapping, span: Span) -> bool:
        """Returns False for memory that this process can write for itself alone."""
        if self._is_private:
            return mapping.is_shared or not mapping.is_writable
        is_file = not mapping.path.endswith(b" (deleted)")
        if is_file:
            self._mapped[Lookup(mapping.path)] = files.signature_of(Lookup(mapping.path))
        if not mapping.is_shared and mapping.is_writable:
            return False
        if is_file and mapping.inode not in self.written_files:
            return True
        if span[1] <= LARGE_SHARED_BYTES:
            self.shared.append(span)
        elif mapping.is_writable:
            self._shared_pages.append(range(span[0] // PAGE, (sum(span) - 1) // PAGE + 1))
        else:
            raise Refused("the dataset reads a large block of memory that others can write")
        return True

    def needs_fork(self) -> bool:
        """Whether it is so large that only the pages that were written are read."""
        return bool(self._runs or self._inner_pages or self._shared_pages)

    def has_shared_memory(self) -> bool:
        return bool(self.shared or self._shared_pages)

    def forked(self, is_parent: bool) -> None:
        self._is_parent = is_parent
        if self.needs_fork():
            self._page_map = PageMap()
        if is_parent:
            _snapshots.add(self)
            return
        # Libraries reset their locks in a fork, and a worker patches the classes that are narrowed.
        for part in self._always:
            if part.reader is not readers.checksums:
                part.saved = part.reader(part.objects)
        # The loop may change these, and loading may not.
        self._always.append(Part(readers.entries, self.reach.partly_read))

    def change(self) -> str:
        """Names something that differs from the snapshot, or is ""."""
        if self._is_parent:
            self._flush_files()
            if changed := files.first_changed(self._mapped):
                return files.name_of(changed)
            if self._scratch.has_changed():
                return self._name_of(self._scratch)
        if not self._is_private and _process_settings() != self._settings:
            return "the environment, the working folder or one of PyTorch's modes"
        self.note_writes()
        written = {part for page in self._written for part in self._by_page[page]}
        # A block may be read only once its owner is known to have it still.
        for part in sorted([*self._always, *written], key=lambda p: p.reader is readers.checksums):
            if part.has_changed():
                return self._name_of(part)
        return self._overwritten

    def accept_scratch(self) -> None:
        """Call it after a load, which alone may set the attributes of random transforms."""
        self._scratch = Part(readers.entries, self.reach.scratch)

    def note_writes(self) -> None:
        """Another fork makes all pages shared again, so this must come before each."""
        if self._page_map is None:
            return
        self._written.update(self._by_page.keys() & self._page_map.written(self._runs))
        for run, owner in self._inner_pages:
            if self._page_map.any_is(run, pages.WRITTEN):
                self._overwritten = self._label(owner)

    def shared_was_used(self) -> bool:
        """Whether this process has touched a large shared block since the last call.

        Unmapping shared pages loses nothing, and the next use of one maps it again.
        """
        page_map = getattr(self, "_page_map", None)
        used = [r for r in self._shared_pages if not page_map or page_map.any_is(r, pages.MAPPED)]
        for run in used:
            native.checked(
                native.libc.madvise(run.start * PAGE, len(run) * PAGE, mmap.MADV_DONTNEED)
            )
        return bool(used)

    def owner_of(self, span: Span) -> Any:
        """The object of the dataset's within whose memory a block lies, or None."""
        place = bisect.bisect(self._spans, (span[0], sys.maxsize))
        nearest = reversed(self._spans[max(0, place - 8) : place])
        return next((self.reach.spans[s] for s in nearest if sum(span) <= sum(s)), None)

    def _flush_files(self) -> None:
        """Reading a file would write out what is buffered for it first."""
        for file in self.reach.files:
            if not file.closed and file.readable() and file.writable():
                file.flush()

    def _label(self, value: Any) -> str:
        return self.reach.labels.get(
            id(value), f"a {type(value).__name__} that the dataset reaches"
        )

    def _name_of(self, part: Part) -> str:
        now = part.reader(part.objects)
        pairs = enumerate(zip(part.saved, now))
        place = next((n for n, (a, b) in pairs if not readers.is_equal(a, b)), len(now) - 1)
        for value in part.objects:
            count = len(part.reader([value]))
            if place < count:
                break
            place -= count
        if part.reader is readers.bindings:
            return f"{self.reach.labels.get(id(value[0]), '')}.{value[1]}".lstrip(".")
        if part.reader is readers.checksums:
            return self._label(self.owner_of(value))
        label = self._label(value)
        is_attributes = (
            part.reader is readers.entries and label.isidentifier() and label[0].isupper()
        )
        return (
            f"{label}.{list(value)[place // 2]}"
            if is_attributes and place < 2 * len(value)
            else label
        )


def _process_settings() -> tuple[Any, ...]:
    return os.getcwd(), dict(os.environ._data), *torch_state.modes()  # type: ignore[attr-defined]


def _before_fork() -> None:
    for snapshot in list(_snapshots):
        safely(snapshot.note_writes)


os.register_at_fork(before=_before_fork, after_in_child=_snapshots.clear)
