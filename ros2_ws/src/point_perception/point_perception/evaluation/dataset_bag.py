"""KITTI and SemanticKITTI as bags with truth."""

from collections.abc import Iterator
from pathlib import Path
from tempfile import TemporaryDirectory

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti import KittiFolder, is_kitti
from point_perception.evaluation.semantickitti import SemanticKittiFolder, is_semantickitti
from point_perception.evaluation.terminal import Bars
from point_perception.io.bags.writer import POINTS_TOPIC, TRUTH_TOPIC, LabelledScan, write_truth_bag

_PERIOD = 100_000_000  # nanoseconds; the data sets' scans are stamped at 10 Hz from one period on


def dataset_to_bag(root: Path, bag: Path, split: str | None = None) -> str:
    """Write one split as a new bag, whole or not at all. Returns the topic that holds its truth."""
    if not (is_kitti(root) or is_semantickitti(root)):
        raise PerceptionError(f"{root} is neither a KITTI nor a SemanticKITTI folder")
    if bag.exists():
        raise PerceptionError(f"{bag} exists already: remove it or choose another place")
    data = KittiFolder(root, split) if is_kitti(root) else SemanticKittiFolder(root, split)
    bag.parent.mkdir(parents=True, exist_ok=True)
    with Bars() as bars, TemporaryDirectory(prefix=".", dir=bag.parent) as scratch:
        write_truth_bag(Path(scratch, bag.name), bars.track(_scans(data), len(data.frames), bag.name), "velodyne")
        Path(scratch, bag.name).rename(bag)
    return TRUTH_TOPIC if isinstance(data, KittiFolder) else POINTS_TOPIC


def _scans(data: KittiFolder | SemanticKittiFolder) -> Iterator[LabelledScan]:
    """KITTI's scans are cut to the camera's view: a car found outside it would count as false."""
    for number, frame in enumerate(data.frames, 1):
        points = data.scan(frame)
        if isinstance(data, SemanticKittiFolder):
            yield LabelledScan(number * _PERIOD, points, data.labels(frame))
        else:
            yield LabelledScan(
                number * _PERIOD, points[data.calibration(frame).in_view(points)], None, *data.boxes(frame)
            )
