"""Heights above the ground nearby, which hills and embankments take away from any one plane."""

import math

import numpy as np
from numpy.typing import NDArray

from point_perception.ops.cpu.arrays import F32, point_at, point_count
from point_perception.ops.jit import kernel

_CELL, _CELLS, _BORDER = 2.0, 128, 2
_SIDE = _CELLS + 2 * _BORDER
_PIT = 0.4


@kernel
def elevations(points: F32) -> F32:
    """(N,) height of each levelled point above the second lowest of the 3 x 3 cells round it.

    Cars and puddles mirror rays into points far under the road. Those do not count as ground.
    """
    cells, heights = _cells(points.ravel())
    floors = _floors(_lowest(cells, heights, np.full(_SIDE * _SIDE, -np.inf, np.float32)))
    ground = _ground(_lowest(cells, heights, floors), floors)
    for i in range(len(points)):
        heights[i] -= ground[cells[i]]
    return heights


@kernel
def _cells(flat: F32) -> tuple[NDArray[np.uint16], F32]:
    """Each point's cell and height. Points beyond the grid fall in its outermost cells."""
    scale, middle = np.float32(1 / _CELL), np.float32(_SIDE / 2)
    first, last = np.float32(_BORDER), np.float32(_SIDE - _BORDER - 1)
    cells, heights = np.empty(point_count(flat), np.uint16), np.empty(point_count(flat), np.float32)
    for i in range(point_count(flat)):
        x, y, heights[i], _ = point_at(flat, i)
        u, v = min(max(x * scale + middle, first), last), min(max(y * scale + middle, first), last)
        cells[i] = np.int32(u) * _SIDE + np.int32(v)
    return cells, heights


@kernel
def _lowest(cells: NDArray[np.uint16], heights: F32, floors: F32) -> F32:
    """Each cell's lowest point that is not under its floor."""
    lowest = np.full(len(floors), np.inf, np.float32)
    for i in range(len(cells)):
        if heights[i] < lowest[cells[i]] and heights[i] >= floors[cells[i]]:
            lowest[cells[i]] = heights[i]
    return lowest


@kernel
def _floors(lowest: F32) -> F32:
    """Under what height a cell's points are reflections: well below both the plane and most of the cells round it."""
    floors, around = np.full(len(lowest), -np.inf, np.float32), np.empty(25, np.float32)
    for cell in range(len(lowest)):
        if lowest[cell] < -_PIT:
            count, higher = 0, 0
            for row in range(cell - 2 * _SIDE, cell + 3 * _SIDE, _SIDE):
                for near in range(row - 2, row + 3):
                    around[count] = lowest[near]
                    count += lowest[near] < np.inf
                    higher += lowest[cell] + _PIT < lowest[near] < np.inf
            if 2 * higher >= count:
                distance = _CELL * math.hypot(cell // _SIDE - _SIDE / 2, cell % _SIDE - _SIDE / 2)
                floors[cell] = min(_median(around[:count]), -0.02 * distance) - _PIT
    return floors


@kernel
def _median(values: F32) -> float:
    """Of a few values, which it sorts. NumPy's takes seconds to compile."""
    for end in range(1, len(values)):
        for i in range(end, 0, -1):
            values[i - 1], values[i] = min(values[i - 1], values[i]), max(values[i - 1], values[i])
    return float(values[len(values) // 2] + values[(len(values) - 1) // 2]) / 2


@kernel
def _ground(lowest: F32, floors: F32) -> F32:
    ground = floors + np.float32(_PIT)  # For a cell that holds nothing but reflections.
    for cell in range(len(lowest)):
        if lowest[cell] < np.inf:
            first, second, occupied = np.float32(np.inf), np.float32(np.inf), 0
            for row in (cell - _SIDE, cell, cell + _SIDE):
                for near in range(row - 1, row + 2):
                    first, second = min(first, lowest[near]), min(second, max(first, lowest[near]))
                    occupied += lowest[near] < np.inf
            ground[cell] = second if occupied >= 5 else first
    return ground
