"""What the NVIDIA driver says about the GPU. Asks the driver itself, so it needs no torch, toolkit or context."""

import ctypes
from typing import NamedTuple

from point_perception.errors import PerceptionError

OLDEST = 75
"""The compute capability of Turing."""

_CAPABILITY_MAJOR, _CAPABILITY_MINOR = 75, 76  # CUdevice_attribute
_NO_DEVICE = 100  # CUresult


class CudaUnavailable(PerceptionError):
    """There is no usable driver, GPU, compiler or kernel library. The message names the remedy."""


class Gpu(NamedTuple):
    name: str
    capability: int
    """87 for compute capability 8.7."""


def find_gpu(ordinal: int = 0) -> Gpu:
    """A GPU among those that $CUDA_VISIBLE_DEVICES shows, or CudaUnavailable."""
    try:
        driver = ctypes.CDLL("libcuda.so.1")
    except OSError:
        raise CudaUnavailable(
            "no NVIDIA driver (libcuda.so.1): install it, or start the container with GPU access"
        ) from None

    def check(status: int) -> None:
        if status == _NO_DEVICE:
            raise CudaUnavailable("the NVIDIA driver sees no GPU: check nvidia-smi and $CUDA_VISIBLE_DEVICES")
        if status:
            raise CudaUnavailable(f"the NVIDIA driver fails with error {status}: check nvidia-smi, or reinstall it")

    device, major, minor, name = ctypes.c_int(), ctypes.c_int(), ctypes.c_int(), ctypes.create_string_buffer(256)
    check(driver.cuInit(0))
    check(driver.cuDeviceGet(ctypes.byref(device), ordinal))
    check(driver.cuDeviceGetName(name, len(name), device))
    check(driver.cuDeviceGetAttribute(ctypes.byref(major), _CAPABILITY_MAJOR, device))
    check(driver.cuDeviceGetAttribute(ctypes.byref(minor), _CAPABILITY_MINOR, device))
    gpu = Gpu(name.value.decode(), 10 * major.value + minor.value)
    if gpu.capability < OLDEST:
        raise CudaUnavailable(f"the {gpu.name} is older than Turing (compute capability 7.5): use the cpu backend")
    return gpu
