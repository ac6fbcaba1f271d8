"""Layouts are packed here with `struct`, so that the decoder is not checked against itself."""

import struct
import sys
from dataclasses import replace

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from point_perception.errors import MAX_POINTS, PerceptionError
from point_perception.io import messages
from point_perception.io.pointcloud2 import decode, labelled_records, move_records, points_from_records, records

DATATYPES = dict(zip("bBhHiIfdqQ", range(1, 11), strict=True))
XYZ = [("x", "f", 0), ("y", "f", 4), ("z", "f", 8)]


def packed(fields, step, rows, *, height=1, row_padding=0, big=False):
    """A PointCloud2 of `rows`, with junk wherever `fields` (name, struct code, offset) leave a gap."""
    width = len(rows) // height
    row_step = width * step + row_padding
    data = bytearray(b"\xff" * (height * row_step))
    for index, row in enumerate(rows):
        for (_, code, offset), value in zip(fields, row, strict=True):
            start = index // width * row_step + index % width * step + offset
            struct.pack_into("<>"[big] + code, data, start, *np.atleast_1d(value).tolist())
    described = [
        messages.bag_message(
            "sensor_msgs/msg/PointField", name=name, offset=offset, datatype=DATATYPES[code[-1]], count=len(code)
        )
        for name, code, offset in fields
    ]
    return messages.bag_message(
        messages.CLOUD,
        header=messages.make_header(7, "lidar"),
        height=height,
        width=width,
        fields=described,
        is_bigendian=big,
        point_step=step,
        row_step=row_step,
        data=np.frombuffer(data, np.uint8),
    )


@st.composite
def layouts(draw):
    fields, end = [], 0
    for name in draw(st.permutations(["x", "y", "z", "intensity", "ring", "time"])):
        code, offset = draw(st.sampled_from(list(DATATYPES))), end + draw(st.integers(0, 5))
        fields.append((name, code, offset))
        end = offset + struct.calcsize("<" + code)
    height, width = draw(st.integers(1, 3)), draw(st.integers(1, 4))
    rows = np.random.default_rng(draw(st.integers(0, 99))).integers(0, 128, (height * width, 6))
    fields = draw(st.permutations(fields))
    options = {"height": height, "row_padding": draw(st.sampled_from([0, 3, 64])), "big": draw(st.booleans())}
    columns = {name: rows[:, index].tolist() for index, (name, _, _) in enumerate(fields)}
    return packed(fields, end + draw(st.integers(0, 9)), rows, **options), columns


@settings(max_examples=150, derandomize=True, deadline=None)
@given(layouts())
def test_any_order_type_padding_and_byte_order_decodes(layout):
    cloud, columns = layout
    assert decode(cloud).T.tolist() == [columns[name] for name in ("x", "y", "z", "intensity")]


@settings(max_examples=150, derandomize=True, deadline=None)
@given(layouts())
def test_the_labelled_cloud_keeps_shape_order_and_fields(make_result, layout):
    cloud, columns = layout
    result = make_result(cloud.width * cloud.height)
    out = messages.deserialize(messages.serialize(messages.labelled_cloud(cloud, result)), messages.CLOUD)
    assert (out.height, out.width, out.header, out.is_bigendian) == (cloud.height, cloud.width, cloud.header, False)
    assert out.fields[:-3] == cloud.fields
    assert len(out.data) == out.height * out.row_step == out.height * out.width * out.point_step
    read = records(out)
    assert {name: read[name].tolist() for name in columns} == columns
    assert read["label"].tolist() == result.labels.tolist()
    assert read["instance"].tolist() == result.instances.tolist()
    blue_green_red = np.ascontiguousarray(read["rgb"]).view(np.uint8).reshape(-1, 4)[:, :3]
    assert blue_green_red[:, ::-1].tolist() == result.label_colours[result.labels].tolist()
    assert np.isfinite(read["rgb"]).all()  # read_points(skip_nans=True) would drop a colour that reads as NaN.


def test_invalid_points_keep_their_rows():
    rows = [(1, 2, 3), (np.nan, 0, 0), (0, 0, 0), (np.inf, 1, 1), (1e300, 0, 0)]
    points = decode(packed([("x", "d", 0), ("y", "d", 8), ("z", "d", 16)], 24, rows))
    np.testing.assert_array_equal(points[:, 0], [1, np.nan, 0, np.inf, np.inf])


@pytest.mark.parametrize(
    ("extra", "stated", "expected"),
    [
        ({}, None, 0),
        ({"rgb": 5, "ring": 6}, None, 0),
        ({"Intensity": 5}, None, 5),
        ({"remission": 5}, None, 5),
        ({"intensity": 800, "reflectivity": 40}, None, 40),
        ({"intensity": 800, "reflectivity": 0}, None, 800),
        ({"intensity": 800, "reflectivity": 40}, "intensity", 800),
        ({"echo": 9}, "echo", 9),
    ],
)
def test_the_intensity_field(extra, stated, expected):
    fields = XYZ + [(name, "H", 12 + 2 * index) for index, name in enumerate(extra)]
    assert decode(packed(fields, 16, [(1, 2, 3, *extra.values())]), stated).tolist() == [[1, 2, 3, expected]]


def test_a_field_with_several_values_gives_its_first_and_is_kept(make_result):
    cloud = packed([*XYZ, ("intensity", "fff", 12)], 24, [(1, 2, 3, (4, 5, 6))])
    assert decode(cloud).tolist() == [[1, 2, 3, 4]]
    assert records(messages.labelled_cloud(cloud, make_result(1)))["intensity"].tolist() == [[4, 5, 6]]


def test_the_slips_of_real_drivers_are_read_through():
    cloud = packed([*XYZ, ("_", "B", 12), ("_", "B", 13), ("", "B", 14)], 16, [(1, 2, 3, 0, 0, 0)] * 4, height=2)
    sloppy = replace(cloud, row_step=0, fields=[replace(field, count=0) for field in cloud.fields])
    assert decode(sloppy).tolist() == [[1, 2, 3, 0]] * 4


def test_the_inputs_own_label_and_rgb_are_not_lost(make_result):
    cloud = packed([*XYZ, ("label", "H", 12), ("input_label", "H", 14), ("rgb", "I", 16)], 20, [(1, 2, 3, 40, 41, 42)])
    result = make_result(1)
    (point,) = labelled_records(records(cloud), result)
    assert (point["input_input_label"], point["input_label"], point["input_rgb"]) == (40, 41, 42)
    assert point["label"] == result.labels[0]


@pytest.mark.parametrize("cloud", [packed(XYZ, 12, []), messages.bag_message(messages.CLOUD)], ids=["typed", "bare"])
def test_an_empty_cloud_is_well_formed(make_result, cloud):
    assert decode(cloud).shape == (0, 4)
    out = messages.labelled_cloud(cloud, make_result(0, 0))
    assert (out.width, len(out.data)) == (0, 0)
    assert [field.name for field in out.fields] == ["x", "y", "z", "label", "instance", "rgb"]


GOOD = packed(XYZ, 12, [(1, 2, 3)] * 4)


@pytest.mark.parametrize(
    ("changes", "cause"),
    [
        ({"data": GOOD.data[:-1]}, "cut short"),
        ({"width": 3, "row_step": 36}, "sizes are wrong"),
        ({"height": 0}, "sizes are wrong"),
        ({"width": 0}, "sizes are wrong"),
        ({"fields": GOOD.fields[:2]}, "needs the fields x, y and z"),
        ({"fields": []}, "needs the fields x, y and z"),
        ({"fields": GOOD.fields * 2}, "two fields named 'x'"),
        ({"fields": [replace(GOOD.fields[0], count=2), *GOOD.fields[1:]]}, "one number each"),
        ({"fields": [replace(GOOD.fields[0], datatype=99)]}, "unknown datatype 99"),
        ({"fields": [replace(GOOD.fields[0], offset=9)]}, "ends past"),
        ({"point_step": 0}, "point_step is 0"),
        ({"width": MAX_POINTS + 1}, "the limit is 5,000,000"),
        ({"width": 2**32 - 1, "height": 2**32 - 1}, "the limit is 5,000,000"),
    ],
)
def test_a_malformed_cloud_is_refused_with_its_cause(changes, cause):
    with pytest.raises(PerceptionError, match=cause):
        decode(replace(GOOD, **changes))


def test_a_stated_intensity_field_must_exist():
    with pytest.raises(PerceptionError, match=r"no field 'echo'.*'x', 'y', 'z'"):
        decode(GOOD, "echo")


def test_the_limit_itself_is_accepted():
    assert len(points_from_records(np.zeros(MAX_POINTS, records(GOOD).dtype))) == MAX_POINTS


def test_moving_leaves_missing_returns_missing():
    cloud = records(packed(XYZ, 12, [(1, 0, 0), (0, 0, 0), (np.nan, 0, 0)])).copy()
    quarter_turn = np.array([[0.0, -1, 0, 10], [1, 0, 0, 20], [0, 0, 1, 30], [0, 0, 0, 1]])
    move_records(cloud, points_from_records(cloud), quarter_turn)
    np.testing.assert_array_equal(cloud.tolist(), [(10, 21, 30), (0, 0, 0), (np.nan,) * 3])


def test_integer_coordinates_are_not_rounded_into_another_frame():
    cloud = np.ones(2, [(axis, "i2") for axis in "xyz"])
    with pytest.raises(PerceptionError, match="integer coordinates"):
        move_records(cloud, points_from_records(cloud), np.eye(4))


def test_the_python_that_runs_does_not_grow_with_the_cloud(make_result):
    def lines_run(count):
        cloud = messages.cloud_message(np.ones(count, records(GOOD).dtype), GOOD.header)
        result, lines = make_result(count), []

        def trace(frame, event, argument):
            lines.append(event)
            return trace

        before = sys.gettrace()
        sys.settrace(trace)
        try:
            decode(cloud)
            messages.serialize(messages.labelled_cloud(cloud, result))
        finally:
            sys.settrace(before)
        return len(lines)

    lines_run(1)  # Fills the caches.
    assert lines_run(130_000) < 2 * lines_run(10)


def test_a_recorded_cloud_with_an_unaligned_field(shared):
    data = (shared / "data" / "sensors" / "pointcloud2_step26.cdr").read_bytes()
    points = decode(messages.deserialize(data, messages.CLOUD))
    assert points.shape == (64_000, 4)
    assert (points[:, :3] == 0).all(axis=1).sum() == 4578
    assert points[:, 3].max() == 255
    assert np.linalg.norm(points[:, :3], axis=1).max() == pytest.approx(124.7, abs=0.05)
