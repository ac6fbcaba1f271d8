"""Stands in for pycuda.driver. Device memory is host memory, and a stream is the emulation's.

It is strict where the real one is: a call needs a context that is current in its thread, copies need pinned memory,
and a download arrives only when the stream is synchronised.
"""

import ctypes
import threading

import numpy as np

from point_perception.ops.cuda.library import load_library

_thread = threading.local()
_pinned, _steps = set(), []


class Error(Exception):
    pass


def contexts():
    return _thread.__dict__.setdefault("contexts", [])


def need_context():
    if not contexts():
        raise Error("invalid device context")


def queue(step):
    """Runs `step` now or, if the stream is being captured, at every replay."""
    need_context()
    _steps.append(ctypes.CFUNCTYPE(None)(step))
    load_library().emulation_queue(_steps[-1])


def init(flags=0):
    pass


class Context:
    def push(self):
        contexts().append(self)

    @staticmethod
    def pop():
        contexts().pop()


class Device:
    def __init__(self, number):
        assert number == 0

    def retain_primary_context(self):
        return Context()


class Stream:
    def __init__(self, flags=0):
        need_context()
        self.handle, self._downloads = id(self), []

    def synchronize(self):
        need_context()
        load_library().emulation_spoil_capture()
        while self._downloads:
            np.copyto(*self._downloads.pop(0))


class DeviceAllocation:
    def __init__(self, size):
        self.memory = np.full(size, 0xFF, np.uint8)

    def __int__(self):
        return self.memory.ctypes.data


def mem_alloc(bytes):
    need_context()
    return DeviceAllocation(bytes)


def pagelocked_empty(shape, dtype, order="C", mem_flags=0):
    need_context()
    array = np.full(shape, np.nan, dtype, order)
    _pinned.add(array.ctypes.data)
    return array


def _bytes_of(array):
    assert array.ctypes.data in _pinned
    return array.reshape(-1).view(np.uint8)


def memcpy_htod_async(dest, src, stream=None):
    assert isinstance(stream, Stream)
    source = _bytes_of(src)
    queue(lambda: np.copyto(dest.memory, source))


def memcpy_dtoh_async(dest, src, stream=None):
    target = _bytes_of(dest)
    queue(lambda: stream._downloads.append((target, src.memory.copy())))
