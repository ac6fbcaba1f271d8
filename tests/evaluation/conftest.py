import json
from dataclasses import dataclass

import pytest

from point_perception.cli.app import main
from point_perception.io.bags.writer import LabelledScan, write_truth_bag
from point_perception.simulation import Lidar, simulate_drive


@dataclass
class Outcome:
    status: int
    out: str
    err: str


@pytest.fixture
def command(capsys):
    """Runs `point-perception` in this process."""

    def run(*arguments):
        with pytest.raises(SystemExit) as ended:
            main([str(argument) for argument in arguments])
        return Outcome(ended.value.code or 0, *capsys.readouterr())

    return run


@pytest.fixture
def metrics_of():
    return lambda folder: json.loads((folder / "metrics.json").read_text())


@pytest.fixture
def lines_of():
    return lambda folder: [json.loads(line) for line in (folder / "detections.jsonl").read_text().splitlines()]


@pytest.fixture(scope="session")
def scans():
    """Four simulated scans with their truth."""
    drive = simulate_drive(4, lidar=Lidar(azimuth_step=0.4))
    return [LabelledScan(scan.stamp_ns, scan.points, scan.labels, scan.boxes, scan.classes) for scan in drive]


@pytest.fixture(scope="session")
def drive(scans, tmp_path_factory):
    """Those scans as a bag. Do not write to it."""
    write_truth_bag(path := tmp_path_factory.mktemp("bags") / "drive", scans)
    return path
