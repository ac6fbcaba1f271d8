"""Fixtures that every area shares, and the rule that turns skips into failures.

$POINT_PERCEPTION_DATA names the folder of real scans and recorded outputs; tests that need it skip without it.
With POINT_PERCEPTION_REQUIRE_ALL=1, as in CI, a skipped test or module fails instead.
"""

import hashlib
import os
import subprocess
import sys
import tempfile
from pathlib import Path

import platformdirs
import pytest

import point_perception as pp


def _fail_if_skipped(report):
    if report.skipped and not hasattr(report, "wasxfail") and os.environ.get("POINT_PERCEPTION_REQUIRE_ALL") == "1":
        report.outcome = "failed"
        report.longrepr = f"POINT_PERCEPTION_REQUIRE_ALL=1 allows no skip. {report.longrepr[2]}"
    return report


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport():
    return _fail_if_skipped((yield))


@pytest.hookimpl(wrapper=True)
def pytest_make_collect_report():
    return _fail_if_skipped((yield))


def _unpacked(packed: Path) -> Path:
    """The data set as its own `unpack.py` writes it, kept in the user's cache until the packed files change."""
    listing = sorted(
        (str(path.relative_to(packed)), path.stat().st_size) for path in packed.rglob("*") if path.is_file()
    )
    cache = platformdirs.user_cache_path("point_perception_tests", ensure_exists=True)
    target = cache / f"{packed.name}-{hashlib.sha256(repr(listing).encode()).hexdigest()[:12]}"
    if not target.exists():
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            partial = Path(scratch) / "data"
            subprocess.run([sys.executable, packed / "unpack.py", partial], check=True)
            if not target.exists():  # Another test run may have finished first.
                partial.rename(target)
    return target


@pytest.fixture(scope="session")
def shared() -> Path:
    """The folder of real data."""
    folder = os.environ.get("POINT_PERCEPTION_DATA")
    if not folder:
        pytest.skip("needs real data: set POINT_PERCEPTION_DATA")
    return Path(folder).resolve(strict=True)


@pytest.fixture(scope="session")
def kitti(shared) -> Path:
    """A KITTI object folder. It outlives the test run: do not write to it."""
    return _unpacked(shared / "data" / "kitti")


@pytest.fixture(scope="session")
def semantickitti(shared) -> Path:
    """A SemanticKITTI folder. It outlives the test run: do not write to it."""
    return _unpacked(shared / "data" / "semantickitti")


@pytest.fixture(scope="session")
def street():
    """One simulated scan with cars. Every test gets the same arrays: copy before changing them."""
    from point_perception.simulation import simulate_drive

    return next(simulate_drive(1))


@pytest.fixture(scope="session")
def pipeline():
    """The default pipeline on the CPU. A test that changes settings makes its own."""
    return pp.Pipeline(backend="cpu")
