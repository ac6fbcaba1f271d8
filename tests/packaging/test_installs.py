"""Installed from a wheel, from a git URL or by colcon, the package is whole and works away from the checkout.

Each install borrows the dependencies of the Python that runs the tests, so nothing is downloaded.
"""

import json
import os
import site
import subprocess
import sys
import venv
from pathlib import Path
from xml.etree import ElementTree

import numpy as np
import pytest

import point_perception as pp

pytestmark = pytest.mark.slow

AMENT_PACKAGE = "ros2_ws/src/point_perception"
OFFLINE = ["--no-deps", "--no-index", "--no-build-isolation", "--no-cache-dir"]
WHERE = "import point_perception; print(point_perception.__path__[0])"


def run(*command, cwd):
    environment = {name: value for name, value in os.environ.items() if name != "PYTHONPATH"}
    done = subprocess.run(command, cwd=cwd, env=environment, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    return done.stdout.strip()


def contents(package: Path) -> dict[str, bytes]:
    """Every file of a package by its relative path, through symlinks."""
    return {
        str(Path(folder, name).relative_to(package)): Path(folder, name).read_bytes()
        for folder, _, names in os.walk(package, followlinks=True)
        for name in names
        if Path(folder).name != "__pycache__"
    }


def check_whole(installed: Path, home: Path, repository: Path):
    assert installed.is_relative_to(home)
    found, wanted = contents(installed), contents(repository / AMENT_PACKAGE / "point_perception")
    assert {".py", ".cu", ".yaml", ".safetensors"} <= {Path(name).suffix for name in wanted}
    assert found.keys() == wanted.keys()
    assert [name for name in wanted if found[name] != wanted[name]] == []


@pytest.fixture
def scan(request, tmp_path) -> Path:
    """A real scan where there is real data, as in CI, and a simulated one elsewhere."""
    if os.environ.get("POINT_PERCEPTION_DATA"):
        return min((request.getfixturevalue("kitti") / "sequence/velodyne").iterdir())
    request.getfixturevalue("street").points.tofile(tmp_path / "street.bin")
    return tmp_path / "street.bin"


@pytest.fixture
def check_runs(scan, pipeline, tmp_path):
    """Checks that a command line gives the boxes that the checkout gives."""

    def check(*command):
        run(*command, "run", scan, "--backend", "cpu", "--out", "out", cwd=tmp_path)
        boxes = json.loads((tmp_path / "out/detections.jsonl").read_text())["boxes"]
        expected = pipeline(pp.read_cloud(scan))
        assert "Car" in expected.classes
        assert [box["class"] for box in boxes] == expected.classes
        np.testing.assert_allclose([box["center"] for box in boxes], expected.boxes[:, :3], atol=0.01)

    return check


def pip_install(requirement, home: Path) -> Path:
    """Installs into a new venv, and returns its Python."""
    venv.create(home, symlinks=True)
    python = home / "bin/python"
    packages = run(python, "-c", "import sysconfig; print(sysconfig.get_path('purelib'))", cwd=home)
    Path(packages, "dependencies.pth").write_text("\n".join(site.getsitepackages()))
    run(python, "-m", "pip", "install", *OFFLINE, "--ignore-installed", requirement, cwd=home)
    return python


@pytest.fixture(scope="module")
def from_wheel(repository, tmp_path_factory) -> Path:
    home = tmp_path_factory.mktemp("wheel")
    run("git", "clone", repository, "source", cwd=home)
    run(sys.executable, "-m", "pip", "wheel", *OFFLINE, "./source", cwd=home)
    (wheel,) = home.glob("*.whl")
    return pip_install(wheel, home / "venv")


@pytest.fixture(scope="module")
def from_git(repository, tmp_path_factory) -> Path:
    return pip_install(f"git+{repository.as_uri()}", tmp_path_factory.mktemp("git"))


@pytest.mark.parametrize("source", ["from_wheel", "from_git"])
def test_pip_install(source, request, repository, check_runs):
    python = request.getfixturevalue(source)
    home = python.parents[1]
    check_whole(Path(run(python, "-c", WHERE, cwd=home)), home, repository)
    check_runs(python.with_name("point-perception"))


@pytest.fixture(scope="module", params=[[], ["--symlink-install"]], ids=["copied", "symlinked"])
def workspace(request, repository, tmp_path_factory):
    """Someone else's workspace, with the repository cloned into its src/, built."""
    python = os.environ.get("POINT_PERCEPTION_ROS_PYTHON") or pytest.skip(
        "needs colcon: set POINT_PERCEPTION_ROS_PYTHON"
    )
    home = tmp_path_factory.mktemp("workspace")
    run("git", "clone", repository, "src/point-perception", cwd=home)
    run(python, "-m", "colcon", "build", *request.param, cwd=home)
    assert (home / "build/point_perception/point_perception").is_symlink() == bool(request.param)
    return home


def test_colcon_build(workspace, repository, check_runs):
    sourced = ["bash", "-c", 'source "$0" && exec "$@"', workspace / "install/setup.bash"]
    prefix, python = workspace / "install/point_perception", os.environ["POINT_PERCEPTION_ROS_PYTHON"]
    check_whole(Path(run(*sourced, python, "-c", WHERE, cwd=workspace)), workspace, repository)
    assert (prefix / "share/ament_index/resource_index/packages/point_perception").is_file()
    for folder in ("launch", "config"):
        assert contents(prefix / "share/point_perception" / folder) == contents(repository / AMENT_PACKAGE / folder)
    assert os.access(prefix / "lib/point_perception/point_perception", os.X_OK)
    check_runs(*sourced, prefix / "lib/point_perception/point-perception")


def test_the_ament_package_has_the_python_packages_version(repository):
    assert ElementTree.parse(repository / AMENT_PACKAGE / "package.xml").findtext("version") == pp.__version__
