"""Pictures put things where they are, and survive odd input."""

import io

import numpy as np
import pytest
from PIL import Image

from point_perception.pictures import BACKGROUND, birds_eye, from_behind

RED, GREEN = (255, 0, 0), (0, 255, 0)
BOX = np.array([[11, 5, 0, 4, 2, 1.5, 0.0]])


def pixels(png):
    return np.asarray(Image.open(io.BytesIO(png))).astype(int)


def where(image, colour):
    """(column, row) of the pixels that have mostly this colour."""
    return np.argwhere(np.abs(image - colour).max(2) < 70)[:, ::-1]


def test_from_above_x_is_right_y_is_up_and_a_box_surrounds_its_point():
    points = np.array([[10, 5, 0], [-10, -5, 0]] * 100, np.float32)
    image = pixels(birds_eye(points, np.array([RED, GREEN] * 100, np.uint8), BOX, box_colours=[(0, 0, 255)]))
    red, green, box = where(image, RED).mean(0), where(image, GREEN).mean(0), where(image, (85, 85, 255))
    metre = (red[0] - green[0]) / 20
    assert image.shape == (562, 900, 3)
    assert metre > 10
    assert (green[1] - red[1]) / 10 == pytest.approx(metre, rel=0.01)
    assert (box.min(0) - red) / metre == pytest.approx([-1, -1], abs=0.1)
    assert (box.max(0) - red) / metre == pytest.approx([3, 1], abs=0.1)


@pytest.mark.parametrize("order", [[0, 1], [1, 0]])
def test_the_highest_point_shows(order):
    points, colours = np.array([[0, 0, 1.0], [0, 0, 0]]), np.array([RED, GREEN], np.uint8)
    image = pixels(birds_eye(points[order], colours[order]))
    assert len(where(image, RED)) > 0 == len(where(image, GREEN))


def test_perspective_leaves_out_what_is_behind_the_camera():
    points, colours = np.array([[5, 0, 0.0], [-34.5, -30.5, 30.5]]), np.array([RED, GREEN], np.uint8)
    image = pixels(birds_eye(points, colours, truth=BOX - [46, 35, -30, 0, 0, 0, 0], view=from_behind(400, 300)))
    assert len(where(image, RED)) > 0 == len(where(image, GREEN))
    assert len(where(image[:250], (255, 255, 255))) == 0


@pytest.mark.filterwarnings("error")
def test_invalid_points_and_boxes_are_left_out():
    points = np.array([[0, 0, 0], [10, 5, 0], [np.nan, 0, 0], [1, np.inf, 0], [1, 1, -np.inf]], np.float32)
    assert birds_eye(points, boxes=np.vstack([BOX, BOX * np.nan])) == birds_eye(points[:2], boxes=BOX)
    assert (pixels(birds_eye(points[2:])) == BACKGROUND).all()
    assert (pixels(birds_eye(points[:0])) == BACKGROUND).all()


def test_any_text_is_drawn_on_one_line():
    text = "<b>$x$\n車 " * 500
    image = pixels(birds_eye(np.zeros((0, 3)), title=text, legend={text: RED}))
    assert (image[:40] != BACKGROUND).any()
    assert (image[40:480] == BACKGROUND).all()
