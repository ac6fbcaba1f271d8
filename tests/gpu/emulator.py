"""Builds kernels/ for the CPU under the headers in emulation/, and runs launchers on NumPy arrays."""

import subprocess
from pathlib import Path

import numpy as np

from point_perception.ops.cuda.launchers import Call
from point_perception.resources import KERNELS

HEADERS = Path(__file__).parent / "emulation"
GUARD = 256


def build_emulated(target, architecture=900, kernels=KERNELS):
    flags = ["-std=c++17", "-O2", "-shared", "-fPIC", "-ffp-contract=off", "-fno-strict-aliasing"]
    flags += ["-fcf-protection=none", "-Wall", "-Wno-unknown-pragmas"]  # A shadow stack would forbid fibres.
    flags += ["-Wl,-Bsymbolic", "-fno-semantic-interposition", "-fno-extern-tls-init"]
    sources = ["-x", "c++", kernels / "library.cu", HEADERS / "scheduler.cpp"]
    subprocess.run(
        ["g++", *flags, f"-D__CUDA_ARCH__={architecture}", f"-I{HEADERS}", *sources, "-o", target], check=True
    )
    return target


def launch(library, launcher, *inputs):
    """The launcher's outputs. They and the workspace start as junk, and a write past either end of one fails."""
    inputs = [np.ascontiguousarray(array) for array in inputs]
    shapes, half = [array.shape for array in inputs], any(array.dtype == np.float16 for array in inputs)
    types = {"float32": np.float32, "int32": np.int32, "feature": np.float16 if half else np.float32}
    assert [array.dtype for array in inputs] == [types[kind] for kind in launcher.input_kinds[: len(inputs)]]
    blocks = []

    def allocate(shape, dtype):
        blocks.append(np.full(int(np.prod(shape)) * np.dtype(dtype).itemsize + 2 * GUARD, 0x7B, np.uint8))
        return blocks[-1][GUARD:-GUARD].view(dtype).reshape(shape)

    outputs = [allocate(s, types[kind]) for s, kind in zip(launcher.output_shapes(shapes), launcher.output_kinds)]
    workspace = allocate(launcher.workspace_bytes(library, shapes), np.uint8)
    sources, targets = [array.ctypes.data for array in inputs], [array.ctypes.data for array in outputs]
    launcher.launch(library, Call(shapes, sources, targets, half, workspace.ctypes.data, 0))
    assert all((block[:GUARD] == 0x7B).all() and (block[-GUARD:] == 0x7B).all() for block in blocks)
    return outputs
