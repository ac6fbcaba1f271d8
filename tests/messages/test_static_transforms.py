import math

import numpy as np
import pytest

from point_perception.io.messages import TRANSFORMS, bag_message, make_header
from point_perception.io.transforms import StaticTransforms

QUARTER_TURN = (0, 0, math.sqrt(0.5), math.sqrt(0.5))


def link(parent, child, translation=(0, 0, 0), rotation=(0, 0, 0, 1)):
    transform = bag_message(
        "geometry_msgs/msg/Transform",
        translation=bag_message("geometry_msgs/msg/Vector3", **dict(zip("xyz", translation))),
        rotation=bag_message("geometry_msgs/msg/Quaternion", **dict(zip("xyzw", rotation))),
    )
    header = make_header(0, parent)
    return bag_message("geometry_msgs/msg/TransformStamped", header=header, child_frame_id=child, transform=transform)


def tree(*links):
    transforms = StaticTransforms()
    for one in links:
        transforms.add(bag_message(TRANSFORMS, transforms=[one]))
    return transforms


def test_a_lookup_goes_up_one_branch_and_down_another():
    transforms = tree(
        link("mast", "lidar", (1, 0, 0)), link("/base", "mast", (0, 0, 2), QUARTER_TURN), link("base", "imu", (5, 0, 0))
    )
    np.testing.assert_allclose(transforms.lookup("imu", "/lidar") @ [1, 0, 0, 1], [-5, 2, 2, 1], atol=1e-12)
    np.testing.assert_allclose(transforms.lookup("lidar", "imu") @ [-5, 2, 2, 1], [1, 0, 0, 1], atol=1e-12)
    assert transforms.lookup("map", "lidar") is None


def test_the_latest_transform_of_a_frame_counts():
    assert tree(link("a", "b", (1, 0, 0)), link("a", "b", (2, 0, 0))).lookup("a", "b")[0, 3] == 2


@pytest.mark.parametrize("bad", [{"rotation": (0, 0, 0, 0)}, {"translation": (math.nan, 0, 0)}])
def test_an_impossible_transform_is_ignored(bad):
    assert tree(link("a", "b", **bad)).lookup("a", "b") is None


def test_a_loop_ends():
    assert tree(link("a", "b"), link("b", "a")).lookup("c", "a") is None


@pytest.mark.parametrize(
    ("links", "height"),
    [
        ([("base_link", "lidar", 1)], 1),
        ([("base_footprint", "base_link", 0.25), ("base_link", "lidar", 1)], 1.25),
        ([("base_link", "base_footprint", -0.25), ("base_link", "lidar", 1)], 1.25),
        ([("lidar", "base_link", -1)], 1),
        ([("base_link", "lidar_base_link", 1), ("lidar_base_link", "lidar", 0.25)], 1.25),
        ([("world", "r1/base_link", 5), ("world", "r2/base_link", 7), ("r2/base_link", "lidar", 1)], 1),
        ([("os_sensor", "lidar", 1)], None),
        ([("base_link", "camera", 1)], None),
    ],
)
def test_the_base_is_the_robots_own_level_frame(links, height):
    matrix = tree(*(link(parent, child, (0, 0, z)) for parent, child, z in links)).base_from("lidar")
    assert (None if matrix is None else matrix[2, 3]) == height
