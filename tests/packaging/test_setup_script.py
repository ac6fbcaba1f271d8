"""What scripts/setup asks pip for, on machines that are stood in for by small programs on PATH."""

import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(sys.platform != "linux", reason="only on Linux does PyPI's torch bring CUDA")

# Python 3.$MINOR, but `-m venv` makes a venv of this same script, and pip only keeps a log. It fails for what $MISSING
# matches.
PYTHON = f"""#!/usr/bin/env bash
case "$1 $2 $3" in
    "-m venv "*) mkdir -p "$3/bin"; cp "$0" "$3/bin/python"; basename "$0" >"$3/made-by"
        echo "include-system-site-packages = false" >"$3/pyvenv.cfg" ;;
    *sys.executable*) echo "$MINOR $0" ;;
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
    for name in ("pyproject.toml", ".python-version"):
        shutil.copy(repository / name, checkout)
    programs.mkdir()

    def run(*extras, gpu=False, missing="^$", **variables):
        nvidia_smi = f"#!/bin/sh\nexit {0 if gpu else 9}"
        for name, text in {"python3": PYTHON, "python3.14": PYTHON, "nvidia-smi": nvidia_smi}.items():
            (programs / name).write_text(text)
            (programs / name).chmod(0o755)
        (checkout / "pip.log").write_text("")
        environment = {"PATH": f"{programs}{os.pathsep}{os.environ['PATH']}", "MISSING": missing, "MINOR": "12"}
        environment |= variables
        done = subprocess.run([checkout / "scripts/setup", *extras], env=environment, capture_output=True, text=True)
        return done, [line for line in (checkout / "pip.log").read_text().splitlines() if "--upgrade pip" not in line]

    run.checkout = checkout
    return run


def test_without_a_gpu_cpu_torch_is_installed_first(setup):
    done, (torch, project) = setup("test")
    assert done.returncode == 0
    assert torch.endswith(f"{CPU_INDEX} torch")
    assert project.endswith("--editable .[test]")


def test_with_no_cpu_build_to_be_had_it_says_so_and_takes_pips_own(setup):
    done, (_, project) = setup(missing="torch")
    assert done.returncode == 0
    assert "5 GB" in done.stderr
    assert project.endswith("--editable .")


def test_another_index_or_none_can_be_named_for_torch(setup):
    assert setup(TORCH_INDEX="file:///wheels")[1][0].endswith("--index-url file:///wheels torch")
    _, (project,) = setup("test", TORCH_INDEX="")
    assert project.endswith("--editable .[test]")


@pytest.mark.parametrize(("minor", "chosen"), [("10", "python3"), ("14", "python3"), ("15", "python3.14")])
def test_the_machines_python_is_taken_unless_it_is_too_new_for_the_libraries(setup, minor, chosen):
    setup(MINOR=minor)
    assert (setup.checkout / ".venv/made-by").read_text().strip() == chosen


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
