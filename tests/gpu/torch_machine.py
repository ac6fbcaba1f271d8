"""Stands in for torch.cuda. Tensors stay on the CPU, and the point operators go to the emulated kernels.

A captured graph replays the recorded calls on the recorded memory, as a real one does, and refuses what a real
capture refuses: reading a value on the host, an upload, or a shape that depends on the data.
"""

from contextlib import contextmanager
from types import SimpleNamespace

import torch
from torch.utils._python_dispatch import TorchDispatchMode
from torch.utils._pytree import tree_leaves

from point_perception.backends import graphed
from point_perception.ops import layer
from point_perception.ops import operators as dispatch
from point_perception.ops.cuda import launchers, operators
from point_perception.ops.cuda.library import load_library

state = SimpleNamespace(stream=None, recording=None, refuse_capture=False)


class Stream:
    def __init__(self, device=None):
        self.cuda_stream = id(self)

    def synchronize(self):
        assert not state.recording


class CUDAGraph(TorchDispatchMode):
    def __init__(self):
        super().__init__()
        self.steps = []

    def __torch_dispatch__(self, func, types, args=(), kwargs=None):
        on_host = {torch.Tag.data_dependent_output, torch.Tag.dynamic_output_shape} & set(func.tags)
        if on_host or func is torch.ops.aten.lift_fresh.default or state.refuse_capture:
            raise RuntimeError(f"{func}: operation not permitted when stream is capturing")
        result = func(*args, **kwargs or {})

        def again():
            for kept, fresh in zip(tree_leaves(result), tree_leaves(func(*args, **kwargs or {}))):
                if kept.data_ptr() != fresh.data_ptr():
                    kept.copy_(fresh)

        self.steps.append(again)
        return result

    def replay(self):
        for step in self.steps:
            step()


@contextmanager
def _setting(name, value):
    before = getattr(state, name)
    setattr(state, name, value)
    try:
        yield
    finally:
        setattr(state, name, before)


def stream(stream):
    return _setting("stream", stream)


@contextmanager
def graph(cuda_graph, pool=None, stream=None, capture_error_mode="global"):
    with _setting("recording", cuda_graph), _setting("stream", stream), cuda_graph:
        yield


def _recorded(launch):
    def record_and_launch(*arguments):
        if state.recording:
            state.recording.steps.append(lambda: launch(*arguments))
        launch(*arguments)

    return record_and_launch


@contextmanager
def _on(device):
    yield load_library(), 1


def install(monkeypatch):
    for name, value in {"Stream": Stream, "CUDAGraph": CUDAGraph, "stream": stream, "graph": graph}.items():
        monkeypatch.setattr(torch.cuda, name, value)
    monkeypatch.setattr(torch.cuda, "is_available", lambda: True)
    monkeypatch.setattr(torch.cuda, "synchronize", lambda device=None: None)
    monkeypatch.setattr(graphed, "DEVICE", "cpu")
    monkeypatch.setattr(graphed, "_pinned", torch.zeros)
    monkeypatch.setattr(operators, "_on", _on)
    on_cpu = dispatch._cuda
    monkeypatch.setattr(dispatch, "_cuda", lambda tensor: operators if state.stream else on_cpu(tensor))
    runs_on_cpu = layer._runs_on_cpu
    monkeypatch.setattr(layer, "_runs_on_cpu", lambda rows: not state.stream and runs_on_cpu(rows))
    for kind in launchers.LAUNCHERS:
        monkeypatch.setattr(kind, "launch", _recorded(kind.launch))
