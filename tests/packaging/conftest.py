"""A git repository of the project as it is now, away from the checkout, for installers to work from."""

import shutil
import subprocess
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[2]


@pytest.fixture(scope="session")
def repository(tmp_path_factory) -> Path:
    """A fresh clone, which holds only what git keeps. Changes that are not committed yet are in it."""
    origin, clone = tmp_path_factory.mktemp("origin"), tmp_path_factory.mktemp("clone") / "point-perception"
    for folder in ("engines", "kernels", "launch", "ros2_ws/src", "scripts"):
        shutil.copytree(ROOT / folder, origin / folder, symlinks=True, ignore=shutil.ignore_patterns("__pycache__"))
    for file in filter(Path.is_file, ROOT.iterdir()):
        if file.name != ".git":
            shutil.copy(file, origin)
    git = ["git", "-C", origin, "-c", "user.name=test", "-c", "user.email=test@localhost", "-c", "commit.gpgsign=false"]
    for command in (["init"], ["add", "."], ["commit", "--message", "Snapshot"], ["clone", ".", clone]):
        subprocess.run([*git, *command], check=True, capture_output=True)
    return clone
