"""Finds what engines need on this machine, or says in one line what is missing."""

from importlib import import_module
from typing import NamedTuple

from point_perception.ops.cuda.device import CudaUnavailable, Gpu, find_gpu
from point_perception.ops.cuda.library import load_library

_REMEDY = "install the `tensorrt` extra; on a Jetson, use a venv with --system-site-packages"


class Toolchain(NamedTuple):
    gpu: Gpu
    tensorrt: str


def tensorrt_version() -> str:
    """The installed TensorRT's version, or CudaUnavailable if it is missing or too old."""
    try:
        version: str = import_module("tensorrt").__version__
    except (ImportError, OSError, AttributeError) as error:
        raise CudaUnavailable(f"TensorRT does not import ({error}): {_REMEDY}") from None
    if tuple(map(int, version.split(".")[:2])) < (10, 3):
        raise CudaUnavailable(f"TensorRT {version} is too old: install 10.3 or newer (JetPack 6.1 or newer)")
    return version


def pycuda_version() -> str:
    """The installed pycuda's version, or CudaUnavailable."""
    try:
        import_module("pycuda.driver")
    except ImportError as error:
        raise CudaUnavailable(f"pycuda does not import ({error}): {_REMEDY}") from None
    return import_module("pycuda").VERSION_TEXT


def find_toolchain() -> Toolchain:
    """Checks the GPU, TensorRT, pycuda and the kernel library, which it builds if need be; or CudaUnavailable."""
    toolchain = Toolchain(find_gpu(), tensorrt_version())
    pycuda_version()
    load_library()
    return toolchain
