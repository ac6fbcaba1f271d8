import numpy as np
import pytest

from point_perception.errors import PerceptionError
from point_perception.io.detections import read_detections

RELEASE_1 = (
    '{"source": "drive", "stamp": 1700000000123456789, "frame_id": "lidar", "points": 5, "boxes": [{"class": "Car", '
    '"score": 0.5, "center": [1.0, 2.0, 3.0], "size": [4.0, 5.0, 6.0], "yaw": 0.0, '
    '"orientation": [0.0, 0.0, 0.0, 1.0]}]}\n'
)
"""A stored format: this line must always be read, and keys may only be added to it."""


def read(tmp_path, text):
    (tmp_path / "d.jsonl").write_bytes(text.encode())
    return list(read_detections(tmp_path / "d.jsonl"))


def test_the_first_releases_line_is_read_and_written_exactly(tmp_path):
    (frame,) = read(tmp_path, RELEASE_1)
    assert (frame.source, frame.stamp, frame.found.classes) == ("drive", 1700000000123456789, ["Car"])
    np.testing.assert_array_equal(frame.found.boxes, [[1, 2, 3, 4, 5, 6, 0]])
    assert frame.to_line() == RELEASE_1


def test_truth_needs_few_keys_and_may_have_more(tmp_path):
    box = '{"class": "Car", "center": [1, 2, 3], "size": [4, 5, 6], "yaw": 1, "track": 7}'
    frames = read(tmp_path, f'\ufeff{{"stamp": 12.5, "boxes": [{box}]}}\r\n\r\n{{"stamp": "13", "boxes": []}}')
    assert [(frame.stamp, frame.found.scores.tolist()) for frame in frames] == [(12_500_000_000, [1]), (13, [])]


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        ('"center"', '"centre"', "center"),
        ('"boxes"', '"objects"', "boxes"),
        ("[4.0, 5.0, 6.0]", "[4.0, 5.0]", "size"),
        ("[4.0", "[-4.0", "size"),
        ("[1.0", "[NaN", "center"),
        ('"yaw": 0.0', '"yaw": 90', "yaw"),
        ('"yaw": 0.0', '"yaw": 0.0, "yaw": 1.0', "twice"),
        ("1700000000123456789", "1.7e18", "whole number"),
        ("}]}", "}]", "JSON"),
    ],
)
def test_wrong_line_is_refused_by_number(tmp_path, old, new, cause):
    with pytest.raises(PerceptionError, match=f"line 2.*{cause}"):
        read(tmp_path, RELEASE_1 + RELEASE_1.replace(old, new))
