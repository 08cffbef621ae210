"""The C library, and the memory behind Python's objects."""

from __future__ import annotations

import ctypes
import os
from ctypes import c_int, c_long, c_size_t, c_ssize_t, c_void_p
from typing import Any

from .syscalls import NUMBERS

HEADER = object.__basicsize__
WORD = ctypes.sizeof(c_void_p)
PYBUF_WRITE, MAP_FIXED = 0x200, 0x10

# Handles of our own, since the job may declare these functions differently on its handles.
libc = ctypes.CDLL(None, use_errno=True)
_python = ctypes.PyDLL(None)
libc.syscall.restype, libc.syscall.argtypes = c_long, [c_long] * 7
libc.mmap.restype = c_void_p
libc.mmap.argtypes = [c_void_p, c_size_t, c_int, c_int, c_int, c_long]
libc.mprotect.argtypes = libc.madvise.argtypes = [c_void_p, c_size_t, c_int]
_python.PyObject_GetBuffer.argtypes = [ctypes.py_object, c_void_p, c_int]
_python.PyMemoryView_FromMemory.argtypes = [c_void_p, c_ssize_t, c_int]
_python.PyMemoryView_FromMemory.restype = ctypes.py_object

# An address and a size in bytes.
Span = tuple[int, int]


def checked(result: int) -> int:
    if result in (-1, c_void_p(-1).value):
        raise OSError(ctypes.get_errno(), os.strerror(ctypes.get_errno()))
    return result


def memory_file(label: str = "feedtune") -> int:
    """Some builds of Python lack `os.memfd_create`."""
    name = ctypes.create_string_buffer(label.encode())
    return checked(libc.syscall(NUMBERS["memfd_create"], ctypes.addressof(name), 1, 0, 0, 0, 0))


def view(address: int, size: int) -> Any:
    """A writable buffer on that memory, which it does not keep alive."""
    return _python.PyMemoryView_FromMemory(address, size, PYBUF_WRITE)


def owned_view(address: int, size: int, owner: object) -> Any:
    """It keeps the owner alive. ctypes keeps a class for each size, so the size is rounded up."""
    block: Any = (ctypes.c_char * (1 << size.bit_length())).from_address(address)
    block.owner = owner
    return memoryview(block).cast("B")[:size]


def pointer_at(address: int) -> int:
    return c_void_p.from_address(address).value or 0


def fields_of(value: object) -> bytes:
    """An object's C fields. Those for its reference count and its weak references are left out."""
    kind = type(value)
    fields = ctypes.string_at(id(value) + HEADER, kind.__basicsize__ - HEADER)
    weak = kind.__weakrefoffset__ - HEADER
    return fields if weak < 0 else fields[:weak] + fields[weak + WORD :]


def span_of_buffer(value: object) -> Span:
    """It is empty for a buffer that is closed, or not contiguous."""
    py_buffer = (c_ssize_t * 16)()
    try:
        _python.PyObject_GetBuffer(value, py_buffer, 0)
    except (BufferError, TypeError, ValueError):
        return 0, 0
    span = py_buffer[0], py_buffer[2]
    _python.PyBuffer_Release(py_buffer)
    return span


def span_of_array(array: Any) -> Span:
    """From the lowest to the highest byte of a NumPy array."""
    low = high = array.__array_interface__["data"][0]
    if not array.size:
        return low, 0
    for length, stride in zip(array.shape, array.strides):
        low, high = low + min(0, (length - 1) * stride), high + max(0, (length - 1) * stride)
    return low, high - low + array.itemsize


def span_of_table(container: Any) -> Span:
    """The block in which a list, a dict or a set keeps its items."""
    start = id(container)
    if isinstance(container, list):
        return pointer_at(start + HEADER + WORD), WORD * list.__len__(container)
    if isinstance(container, dict):
        size = dict.__sizeof__(container) - type(container).__basicsize__
        return pointer_at(start + dict.__basicsize__ - 2 * WORD), size
    slots = pointer_at(start + HEADER + 2 * WORD) + 1
    return pointer_at(start + HEADER + 3 * WORD), 2 * WORD * slots
