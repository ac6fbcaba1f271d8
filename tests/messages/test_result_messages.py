import numpy as np
import pytest

from point_perception.errors import PerceptionError
from point_perception.io import messages
from point_perception.io.box_messages import detection_array, marker_array

HEADER = messages.make_header(42_123_456_789, "roof/lidar 2")


def through_cdr(message):
    return messages.deserialize(messages.serialize(message), message.__msgtype__)


def numbers(vector, names="xyz"):
    return [getattr(vector, name) for name in names]


def test_a_stamp_is_exact():
    stamp = 1_700_000_000_123_456_789
    assert messages.stamp_of(through_cdr(messages.make_header(stamp, "a"))) == stamp


def test_markers_show_each_box_with_class_and_score(make_result):
    result = make_result(0, 3)
    markers = through_cdr(marker_array(result, HEADER)).markers
    assert all(marker.header == HEADER for marker in markers)
    cubes = [marker for marker in markers if marker.type == marker.CUBE]
    assert [numbers(cube.pose.position) + numbers(cube.scale) for cube in cubes] == result.boxes[:, :6].tolist()
    assert [numbers(cube.pose.orientation, "xyzw") for cube in cubes] == result.orientations.tolist()
    assert numbers(cubes[0].color, "rgb") == pytest.approx([1, 0, 0.2])
    texts = [marker.text.split() for marker in markers if marker.type == marker.TEXT_VIEW_FACING]
    assert texts == [["Car", "0.90"], ["Pedestrian", "0.65"], ["Car", "0.40"]]


def test_five_boxes_then_two_then_none_leave_five_two_and_none(make_result):
    shown = {}
    for count in (5, 2, 0):
        markers = through_cdr(marker_array(make_result(0, count), HEADER)).markers
        assert len({(marker.ns, marker.id) for marker in markers}) == len(markers)
        for marker in markers:
            shown = {} if marker.action == marker.DELETEALL else shown | {(marker.ns, marker.id): marker}
        assert sum(marker.type == marker.CUBE for marker in shown.values()) == count
        assert len(shown) == 2 * count


def test_detections_hold_each_box(make_result):
    result = make_result(0, 3)
    array = through_cdr(detection_array(result, HEADER))
    assert {found.header == HEADER for found in (array, *array.detections)} == {True}
    boxes = [found.bbox for found in array.detections]
    assert [numbers(box.center.position) + numbers(box.size) for box in boxes] == result.boxes[:, :6].tolist()
    yaws = [2 * np.arctan2(box.center.orientation.z, box.center.orientation.w) for box in boxes]
    np.testing.assert_allclose(np.exp(1j * np.array(yaws)), np.exp(1j * result.boxes[:, 6]), atol=1e-6)
    hypotheses = [found.results[0].hypothesis for found in array.detections]
    assert [(h.class_id, h.score) for h in hypotheses] == list(zip(result.classes, result.scores.tolist()))


@pytest.mark.parametrize("build", [marker_array, detection_array])
def test_boxes_are_packed_as_the_library_packs_them_at_every_alignment(make_result, build):
    for frame in ("ü" * (length // 8) + "a" * length for length in range(10)):
        message = build(make_result(0, 5), messages.make_header(7, frame))
        assert messages.serialize(through_cdr(message)) == message.data


@pytest.mark.parametrize("frame", ["", "a", "ab", "abc"])
@pytest.mark.parametrize(("count", "is_dense"), [(0, True), (3, False), (3, True)])
def test_the_quick_cloud_serialiser_equals_the_librarys(frame, count, is_dense):
    cloud = np.arange(5 * count, dtype=np.uint8).view([("x", "f4"), ("ring", "u1")])
    message = messages.cloud_message(cloud, messages.make_header(1, frame), is_dense=is_dense)
    assert messages.serialize(message) == bytes(messages.typestore().serialize_cdr(message, messages.CLOUD))


def test_every_truncation_of_a_cloud_is_one_clear_error():
    data = messages.serialize(messages.cloud_message(np.ones(2, [("x", "f4")]), HEADER))
    for length in range(len(data)):
        with pytest.raises(PerceptionError, match="damaged"):
            messages.deserialize(data[:length], messages.CLOUD)


def test_a_type_that_ros_lacks_is_refused():
    with pytest.raises(PerceptionError, match="cannot hold the field 'x'"):
        messages.cloud_message(np.ones(2, [("x", "f2")]), HEADER)
