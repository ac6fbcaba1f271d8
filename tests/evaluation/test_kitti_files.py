"""KITTI's files, and scoring results without a model."""

import shutil

import numpy as np
import pytest

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.kitti_calibration import read_calibration
from point_perception.evaluation.kitti_objects import read_objects
from point_perception.evaluation.semantickitti import LABEL_NAMES, SemanticKittiFolder
from point_perception.geometry import points_in_boxes

LABEL = "Car 0.00 0 -1.5 500 150 600 220 1.5 1.6 4.0 1.0 1.7 20.0 0.25"
CALIBRATION = (
    "P2: 700 0 600 0 0 700 170 0 0 0 1 0\nR0_rect: 1 0 0 0 1 0 0 0 1\nTr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 -0.3\n"
)
REFERENCE = {
    "Car": [87.31, 76.69, 73.49, 85.76, 76.70, 73.72, 92.51, 88.80, 86.11],
    "Pedestrian": [50.14, 45.00, 40.38, 51.46, 46.53, 42.95, 60.30, 54.17, 49.43],
    "Cyclist": [85.47, 67.32, 63.03, 83.28, 67.32, 63.41, 87.14, 69.41, 64.98],
}
"""3D R40, 3D R11 and bird's-eye R40 of the public results, by the benchmark's C++ evaluator."""


def written(path, text):
    path.parent.mkdir(parents=True, exist_ok=True)
    path.write_bytes(text.encode())
    return path


@pytest.mark.slow
def test_ap_equals_the_benchmarks_evaluator(kitti, tmp_path, command, metrics_of):
    check = kitti / "evaluator_check"
    assert command("evaluate", check, "--results", check / "results", "--out", tmp_path).status == 0
    metrics = metrics_of(tmp_path)
    assert metrics["frames"] == 3769
    for name, expected in REFERENCE.items():
        kinds = (("3d", "R40"), ("3d", "R11"), ("bev", "R40"))
        ours = [ap for view, rule in kinds for ap in metrics["detection"][name][view][rule].values()]
        assert ours == pytest.approx(expected, abs=0.01)


def test_truth_through_the_lidar_frame_and_result_files_scores_100(kitti, tmp_path, command, metrics_of):
    data = KittiFolder(kitti)
    for frame in data.frames:
        boxes, names = data.boxes(frame)
        text = data.calibration(frame).to_objects(boxes, names, np.ones(len(boxes))).to_text()
        written(tmp_path / "results" / f"{frame}.txt", text)
    assert command("evaluate", kitti, "--results", tmp_path / "results", "--out", tmp_path).status == 0
    car = metrics_of(tmp_path)["detection"]["Car"]["3d"]["R40"]
    assert (car["moderate"], car["hard"]) == (100, 100)

    (tmp_path / "results" / f"{data.frames[3]}.txt").unlink()
    outcome = command("evaluate", kitti, "--results", tmp_path / "results", "--out", tmp_path / "again")
    assert outcome.status == 1 and f"{data.frames[3]}.txt is missing" in outcome.err


def test_labelled_cars_hold_points_and_project_onto_their_image_boxes(kitti):
    data = KittiFolder(kitti)
    boxes, names = data.boxes("000008")
    assert np.bincount(points_in_boxes(data.scan("000008"), boxes) + 1, minlength=len(boxes) + 1).min() > 40
    ours, theirs = data.calibration("000008").to_objects(boxes, names, np.ones(len(boxes))), data.objects("000008")
    np.testing.assert_allclose(ours.values[:, 3:7], theirs.values[:, 3:7], atol=2.5)
    np.testing.assert_allclose(ours.values[:, 2], theirs.values[:, 2], atol=0.05)


def test_boxes_by_hand_and_those_out_of_view_are_dropped(tmp_path):
    calibration = read_calibration(written(tmp_path / "calib.txt", CALIBRATION))
    (box,) = calibration.to_lidar(read_objects(written(tmp_path / "label.txt", LABEL)))
    assert box == pytest.approx([20.3, -1, -0.95, 4, 1.6, 1.5, -0.25 - np.pi / 2])
    moved = box + np.array([[0, 0], [-40, 0], [-15, 30]]) @ np.eye(2, 7)
    assert calibration.to_objects(moved, ["ahead", "behind", "beside"], np.ones(3)).names == ["ahead"]


def test_label_file_from_another_editor(tmp_path):
    text = "\ufeff" + LABEL.lower().replace(" ", "\t") + " \r\n\r\nDontCare" + " -1" * 14
    objects, plain = read_objects(written(tmp_path / "a.txt", text)), read_objects(written(tmp_path / "b.txt", LABEL))
    assert objects.names == ["Car"] and objects.values.tolist() == plain.values.tolist()


@pytest.mark.parametrize(
    "line", [LABEL.replace(".", ","), LABEL[:-5], LABEL.replace("20.0", "nan"), LABEL.replace("Car", '"Car"')]
)
def test_wrong_label_file_is_refused(tmp_path, line):
    with pytest.raises(PerceptionError, match=r"a\.txt"):
        read_objects(written(tmp_path / "a.txt", line))


def test_results_need_scores(tmp_path):
    with pytest.raises(PerceptionError, match="score"):
        read_objects(written(tmp_path / "a.txt", LABEL), scored=True)


@pytest.mark.parametrize(
    "text", [CALIBRATION[:-6], CALIBRATION.replace("P2", "P3"), CALIBRATION.replace("-1", "-7"), CALIBRATION + "P2: 1"]
)
def test_wrong_calibration_is_refused(tmp_path, text):
    with pytest.raises(PerceptionError, match=r"a\.txt"):
        read_calibration(written(tmp_path / "a.txt", text))


def test_splits(tmp_path):
    for frame in ("000001", "000002"):
        written(tmp_path / "training" / "label_2" / f"{frame}.txt", LABEL)
    assert KittiFolder(tmp_path).frames == ["000001", "000002"]
    val = written(tmp_path / "ImageSets" / "val.txt", "000002\r\n")
    assert KittiFolder(tmp_path).frames == KittiFolder(tmp_path / "training").frames == ["000002"]
    assert KittiFolder(tmp_path, str(val)).frames == ["000002"]
    with pytest.raises(PerceptionError, match="one of: val, all"):
        KittiFolder(tmp_path, "vall")
    val.write_text("000002\n000002\n")
    with pytest.raises(PerceptionError, match="twice"):
        KittiFolder(tmp_path)


def test_semantickitti_labels(tmp_path):
    sequence = tmp_path / "sequences" / "08"
    scan = written(sequence / "velodyne" / "000000.bin", "\0" * 64)
    labels = written(sequence / "labels" / "000000.label", "")
    shutil.copytree(sequence, sequence.with_name("00"))
    data = SemanticKittiFolder(tmp_path)
    assert data.frames == ["08/000000"] and data.scan_path("08/000000") == scan
    np.array([252 | 7 << 16, 60, 52, 81], "<u4").tofile(labels)
    assert [LABEL_NAMES[label] for label in data.labels("08/000000")] == ["car", "road", "unlabelled", "traffic-sign"]
    for wrong in ([10, 10, 10], [10, 10, 10, 9]):
        np.array(wrong, "<u4").tofile(labels)
        with pytest.raises(PerceptionError, match=r"000000\.label"):
            data.labels("08/000000")
