"""Compiles kernels/ into one shared library for a GPU, and keeps it in the cache."""

import hashlib
import logging
import os
import shutil
import subprocess
import tempfile
from pathlib import Path

from point_perception.ops.cuda.device import CudaUnavailable
from point_perception.resources import KERNELS, cache_dir

_FLAGS = ("-std=c++17", "-O3", "-shared", "-Xcompiler=-fPIC", "-Xptxas=-v")
_log = logging.getLogger(__name__)


def kernels_digest() -> str:
    """Changes whenever the kernels' source or the compiler's flags do."""
    sources = [path.read_bytes() for path in sorted(KERNELS.iterdir()) if path.suffix in {".cu", ".cuh", ".h"}]
    return _digest(b"\0".join([*sources, " ".join(_FLAGS).encode()]))


def find_nvcc() -> str:
    """nvcc from $CUDA_HOME, $PATH or /usr/local/cuda, where JetPack leaves it; or CudaUnavailable."""
    home = [f"{os.environ['CUDA_HOME']}/bin"] if os.environ.get("CUDA_HOME") else []
    nvcc = shutil.which("nvcc", path=os.pathsep.join([*home, *os.get_exec_path(), "/usr/local/cuda/bin"]))
    if nvcc is None:
        raise CudaUnavailable("nvcc was not found: install the CUDA toolkit 12 or 13, or set $CUDA_HOME to it")
    return nvcc


def compile_library(capability: int, target: Path) -> str:
    """Build `target` for one compute capability, and return the compiler's report of registers and spills."""
    nvcc = find_nvcc()
    listed = subprocess.run([nvcc, "--list-gpu-arch"], capture_output=True, text=True).stdout.split()
    known = [int(number) for name in listed if (number := name.removeprefix("compute_")).isdigit()]
    # For a GPU that is newer than the toolkit, the driver compiles the PTX of the newest one that nvcc knows.
    nearest = max((number for number in known if number <= capability), default=capability)
    code = f"sm_{capability}" if nearest == capability else f"compute_{nearest}"
    command = [nvcc, *_FLAGS, f"-gencode=arch=compute_{nearest},code={code}", KERNELS / "library.cu", "-o", target]
    done = subprocess.run(command, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)  # type: ignore[arg-type]
    if done.returncode:
        lines = done.stdout.splitlines() or [f"exit status {done.returncode}"]
        cause = next((line for line in lines if "error" in line or "fatal" in line), lines[-1]).strip()
        raise CudaUnavailable(f"{nvcc} failed ({cause}): it must be from CUDA 12 or 13, with a g++ that it supports")
    return done.stdout


def library_path(capability: int) -> Path:
    """The library for a compute capability, compiled first if it is missing or damaged."""
    folder, stem = cache_dir() / "kernels", f"libpoint_perception-sm{capability}-{kernels_digest()}"
    # A file's name ends in the digest of its bytes, since loading a truncated library can kill the process.
    for path in folder.glob(f"{stem}-*.so"):
        if path.stem.endswith(_digest(path.read_bytes())):
            return path
    try:
        find_nvcc()
    except CudaUnavailable as error:
        raise CudaUnavailable(
            f"the kernel library {folder / stem}-*.so is missing or damaged, and {error}; "
            "then run `point-perception doctor` to build it"
        ) from None
    _log.warning("compiling the CUDA kernels for this GPU, once")
    folder.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=folder) as scratch:
        built = Path(scratch, "library.so")
        compile_library(capability, built)
        return built.replace(folder / f"{stem}-{_digest(built.read_bytes())}.so")


def _digest(data: bytes) -> str:
    return hashlib.sha256(data).hexdigest()[:16]
