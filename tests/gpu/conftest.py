"""Fixtures that stand in for a GPU. What runs on them is emulated, and says nothing about speed."""

import shutil

import pytest
from emulator import build_emulated

from point_perception.ops.cuda.library import open_library


@pytest.fixture(scope="session")
def emulated_path(tmp_path_factory):
    """kernels/ built for the CPU, as for compute capability 9.0."""
    if not shutil.which("g++"):
        pytest.skip("the kernels' emulation needs g++")
    return build_emulated(tmp_path_factory.mktemp("emulated") / "library.so")


@pytest.fixture(scope="session")
def library(emulated_path):
    return open_library(emulated_path)
