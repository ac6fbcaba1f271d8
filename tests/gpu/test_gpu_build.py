"""Building the kernel library: with the real nvcc for every GPU, and what a user is told when that cannot be done."""

import re
import shutil
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor

import pytest

from point_perception.backends.cuda import gpu_present
from point_perception.ops.cuda import build
from point_perception.ops.cuda.device import CudaUnavailable, find_gpu
from point_perception.ops.cuda.library import CudaError, load_library, open_library
from point_perception.resources import KERNELS

ARCHITECTURES = {
    75: "Turing",
    80: "Ampere",
    86: "Ampere",
    87: "Orin",
    89: "Ada",
    90: "Hopper",
    100: "Blackwell",
    110: "Thor",
    120: "Blackwell",
    121: "Blackwell",
}


@pytest.fixture(scope="module")
def compiled(tmp_path_factory):
    """The path and the compiler's report for each architecture, and for one that is newer than any nvcc."""
    try:
        build.find_nvcc()
    except CudaUnavailable:
        pytest.skip("needs nvcc")
    folder = tmp_path_factory.mktemp("compiled")
    paths = {capability: folder / f"{capability}.so" for capability in [*ARCHITECTURES, 990]}
    with ThreadPoolExecutor(2) as pool:
        return dict(zip(paths, zip(paths.values(), pool.map(build.compile_library, paths, paths.values()))))


@pytest.mark.slow
@pytest.mark.parametrize("capability", ARCHITECTURES)
def test_nvcc_compiles_without_warnings_and_reports_spills(compiled, capability, capsys):
    _, report = compiled[capability]
    if not report.strip():
        pytest.skip(f"this nvcc does not know sm_{capability}")
    registers = [int(count) for count in re.findall(r"Used (\d+) registers", report)]
    spills = [int(size) for size in re.findall(r"(\d+) bytes spill stores", report)]
    with capsys.disabled():
        name = f"sm_{capability} ({ARCHITECTURES[capability]})"
        print(
            f"\n{name}: {len(registers)} kernels, up to {max(registers)} registers, {sum(spills)} bytes spilled",
            end=" ",
        )
    assert f"for 'sm_{capability}'" in report
    assert "warning" not in report.lower()
    assert len(spills) == len(registers)
    assert sum(spills) <= 16, "more than a few registers spill"


@pytest.mark.slow
def test_the_library_loads_without_a_driver_and_reports_errors(compiled, library):
    real = open_library(compiled[990][0])
    for name in ("pp_farthest_point_sample", "pp_feature_farthest_point_sample", "pp_shell_query"):
        assert getattr(real, f"{name}_workspace")(3, 1001) == getattr(library, f"{name}_workspace")(3, 1001)
    with pytest.raises(CudaError, match="CUDA error 1, invalid argument"):
        real.pp_three_nearest(None, None, None, None, 1, 1, 2, None)


def test_the_library_is_built_once_and_again_when_damaged(gpu, monkeypatch):
    path = build.library_path(find_gpu().capability)
    with monkeypatch.context() as patch:
        patch.setattr(build, "compile_library", lambda *_: pytest.fail("built twice"))
        assert build.library_path(90) == path
    whole = path.read_bytes()
    path.write_bytes(whole[: len(whole) // 2])
    assert load_library().pp_shell_query_workspace(1, 1) > 0
    assert [each.read_bytes() for each in (gpu / "kernels").iterdir()] == [whole]


def test_other_sources_or_another_gpu_get_another_library(gpu, tmp_path, monkeypatch):
    paths = {build.library_path(90), build.library_path(87)}
    monkeypatch.setattr(build, "KERNELS", shutil.copytree(KERNELS, tmp_path / "kernels"))
    assert build.library_path(90) in paths
    with (tmp_path / "kernels" / "common.cuh").open("a") as file:
        file.write("\n")
    assert len(paths | {build.library_path(90)}) == 3


def test_a_failed_build_is_one_line_and_leaves_nothing(gpu, monkeypatch):
    monkeypatch.setenv("EMULATED_LIBRARY", "/nowhere")
    with pytest.raises(CudaUnavailable, match=r"^\S+nvcc failed \(.*nowhere.*\): it must be from CUDA 12 or 13.*$"):
        load_library()
    assert not list((gpu / "kernels").iterdir())


def test_a_library_that_the_driver_cannot_run_is_refused_and_not_kept(gpu, monkeypatch):
    monkeypatch.setenv("EMULATED_OLD_DRIVER", "1")
    with pytest.raises(CudaUnavailable, match=r"CUDA error 35.*older toolkit"):
        load_library()
    assert not list((gpu / "kernels").iterdir())


@pytest.mark.parametrize(
    ("capability", "message"), [("0", "sees no GPU: check nvidia-smi"), ("61", "older than Turing")]
)
def test_no_usable_gpu(gpu, monkeypatch, capability, message):
    assert gpu_present()
    monkeypatch.setenv("EMULATED_GPU", capability)
    assert not gpu_present()
    with pytest.raises(CudaUnavailable, match=message):
        find_gpu()


def test_without_a_driver_the_gpu_backends_give_up_before_importing_torch(tmp_path, monkeypatch):
    (tmp_path / "libcuda.so.1").write_text("not a library")
    monkeypatch.setenv("LD_LIBRARY_PATH", str(tmp_path))
    script = """if True:
        import sys
        from point_perception import PerceptionError, Pipeline
        for backend in ("cuda", "tensorrt"):
            try:
                Pipeline(backend=backend)
            except PerceptionError as error:
                print(error)
        assert "torch" not in sys.modules"""
    lines = subprocess.run(
        [sys.executable, "-c", script], capture_output=True, text=True, check=True
    ).stdout.splitlines()
    assert lines == ["no NVIDIA driver (libcuda.so.1): install it, or start the container with GPU access"] * 2
