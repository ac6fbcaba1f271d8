"""What scripts/setup asks pip for, on machines that are stood in for by small programs on PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does PyPI's torch bring CUDA")

# Python, but `-m venv` makes a venv of this same script, and pip only keeps a log. It fails for what $MISSING matches.
PYTHON = f"""#!/usr/bin/env bash
case "$1 $2 $3" in
    "-m venv "*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"
        echo "include-system-site-packages = false" >"$3/pyvenv.cfg" ;;
    "-m pip show") exit 1 ;;
    "-m pip install") echo "$*" >>pip.log; ! [[ $* =~ $MISSING ]] ;;
    *) exec {sys.executable} "$@" ;;
esac
"""
CPU_INDEX = "--index-url https://download.pytorch.org/whl/cpu"


@pytest.fixture
def setup(repository, tmp_path):
    """Runs the script in a checkout whose path has a space, and returns it with pip's installs since the last run."""
    checkout, programs = tmp_path / "my checkout", tmp_path / "bin"
    shutil.copytree(repository / "scripts", checkout / "scripts")
    shutil.copy(repository / "pyproject.toml", checkout)
    programs.mkdir()

    def run(*extras, gpu=False, missing="^$"):
        for name, text in {"python3": PYTHON, "nvidia-smi": f"#!/bin/sh\nexit {0 if gpu else 9}"}.items():
            (programs / name).write_text(text)
            (programs / name).chmod(0o755)
        (checkout / "pip.log").write_text("")
        environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "MISSING": missing}
        done = subprocess.run([checkout / "scripts/setup", *extras], env=environment, capture_output=True, text=True)
        return done, [line for line in (checkout / "pip.log").read_text().splitlines() if "--upgrade pip" not in line]

    run.checkout = checkout
    return run


def test_without_a_gpu_cpu_torch_is_installed_first(setup):
    done, (torch, project) = setup("test")
    assert done.returncode == 0
    assert torch.endswith("+cpu")
    assert project.endswith("--editable .[test]")


def test_pytorchs_index_is_asked_when_pips_own_sources_have_no_cpu_build(setup):
    done, (_, torch, _) = setup(missing="--no-deps torch")
    assert done.returncode == 0
    assert CPU_INDEX in torch


def test_with_no_cpu_build_to_be_had_it_stops_before_cuda_wheels(setup):
    done, installs = setup(missing="torch")
    assert done.returncode == 1
    assert "could not get torch" in done.stderr
    assert not any("--editable" in line for line in installs)


@pytest.mark.skipif(Path("/etc/nv_tegra_release").exists(), reason="a Jetson takes CPU torch")
def test_with_a_gpu_torch_is_left_to_pip(setup):
    _, (project,) = setup(gpu=True)
    assert project.endswith("--editable .")


def test_it_installs_again_only_after_a_failure_a_new_extra_or_a_change(setup):
    assert setup(missing="--editable")[0].returncode != 0
    assert setup()[1]
    assert not setup()[1]
    assert setup("test", "lint")[1]
    assert not setup("test")[1]
    with (setup.checkout / "pyproject.toml").open("a") as file:
        file.write("# changed\n")
    assert setup()[1]


def test_ros_opens_an_existing_environment_to_the_systems_packages(setup):
    setup()
    assert setup("ros")[0].returncode == 0
    assert (setup.checkout / ".venv/pyvenv.cfg").read_text() == "include-system-site-packages = true\n"


def test_a_mistyped_extra_is_refused(setup):
    done, installs = setup("tensort")
    assert (done.returncode, installs) == (1, [])
    assert "no extra 'tensort'" in done.stderr
