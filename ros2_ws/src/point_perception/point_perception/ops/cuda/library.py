"""The kernel library, loaded through ctypes with the signatures of kernels/point_perception.h."""

import ctypes
from collections.abc import Callable
from functools import cache
from pathlib import Path
from typing import Any

from point_perception.errors import PerceptionError
from point_perception.ops.cuda.build import library_path
from point_perception.ops.cuda.device import CudaUnavailable, find_gpu

# One letter per parameter: p is a pointer, i an int and f a float.
_TYPES = {"p": ctypes.c_void_p, "i": ctypes.c_int, "f": ctypes.c_float}
SIGNATURES = {
    "pp_farthest_point_sample_workspace": "ii",
    "pp_farthest_point_sample": "ppiiipp",
    "pp_feature_farthest_point_sample_workspace": "ii",
    "pp_feature_farthest_point_sample": "ppiiiipp",
    "pp_shell_query_workspace": "ii",
    "pp_shell_query": "pppiiiippppp",
    "pp_group": "pppppppiiiiifip",
    "pp_max_pool": "pppiiiip",
    "pp_three_nearest": "ppppiiip",
    "pp_interpolate": "ppppiiiiip",
    "pp_begin_capture": "p",
    "pp_end_capture": "pp",
    "pp_replay_graph": "pp",
    "pp_destroy_graph": "p",
    "pp_probe": "",
    "pp_error_text": "i",
}


class CudaError(PerceptionError):
    """CUDA refused or failed a call."""


def open_library(path: Path) -> ctypes.CDLL:
    """The library at `path`. Its functions raise CudaError in place of returning a status."""
    library = ctypes.CDLL(str(path))

    def check(status: Any, function: Any, _arguments: Any) -> Any:
        if status:
            raise CudaError(f"{function.__name__}: CUDA error {status}, {library.pp_error_text(status).decode()}")

    for name, letters in SIGNATURES.items():
        function = getattr(library, name)
        function.argtypes = [_TYPES[letter] for letter in letters]
        if name == "pp_error_text":
            function.restype = ctypes.c_char_p
        elif name.endswith("_workspace"):
            function.restype = ctypes.c_size_t
        else:
            function.errcheck = check
    return library


def load_library(ordinal: int = 0) -> ctypes.CDLL:
    """The library for one of this machine's GPUs, built on first use; or CudaUnavailable."""
    return _load_once(ordinal)


@cache
def _load_once(ordinal: int) -> ctypes.CDLL:
    path = library_path(find_gpu(ordinal).capability)
    library = open_library(path)
    try:
        library.pp_probe()
    except CudaError as error:
        path.unlink(missing_ok=True)  # So that the next try uses the toolkit that is installed then.
        raise CudaUnavailable(
            f"the driver cannot run the kernels ({error}): update it, or set $CUDA_HOME to an older toolkit"
        ) from error
    return library


def capture_graph(library: ctypes.CDLL, stream: int, queue: Callable[[], None]) -> int:
    """A graph of what `queue` puts on the stream, which does not run now. On an error the stream stays usable."""
    graph = ctypes.c_void_p()
    library.pp_begin_capture(stream)
    try:
        try:
            queue()
        finally:
            library.pp_end_capture(stream, ctypes.byref(graph))
    except BaseException:
        if graph.value:
            library.pp_destroy_graph(graph)
        raise
    return graph.value or 0
