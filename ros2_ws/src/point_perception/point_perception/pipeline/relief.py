"""Heights above the ground nearby, which hills and embankments take away from any one plane."""

import math

import numpy as np

from point_perception.ops.cpu.arrays import F32
from point_perception.ops.jit import kernel

_CELL, _CELLS, _BORDER = 2.0, 128, 2
_SIDE = _CELLS + 2 * _BORDER
_PIT = 0.4


@kernel
def elevations(points: F32) -> F32:
    """(N,) height of each levelled point above the second lowest of the 3 x 3 cells round it.

    Cars and puddles mirror rays into points far under the road. Those do not count as ground.
    """
    scale, middle = np.float32(1 / _CELL), np.float32(_SIDE / 2)
    first, last = np.float32(_BORDER), np.float32(_SIDE - _BORDER - 1)
    cells = np.empty(len(points), np.uint16)
    for i in range(len(points)):
        u = min(max(points[i, 0] * scale + middle, first), last)
        v = min(max(points[i, 1] * scale + middle, first), last)
        cells[i] = np.int32(u) * _SIDE + np.int32(v)
    floors = np.full(_SIDE * _SIDE, -np.inf, np.float32)
    for final in (False, True):
        lowest = np.full(_SIDE * _SIDE, np.inf, np.float32)
        for i in range(len(points)):
            if floors[cells[i]] <= points[i, 2] < lowest[cells[i]]:
                lowest[cells[i]] = points[i, 2]
        if not final:
            floors = _floors(lowest)
    ground = _ground(lowest, floors)
    above = np.empty(len(points), np.float32)
    for i in range(len(points)):
        above[i] = points[i, 2] - ground[cells[i]]
    return above


@kernel
def _floors(lowest: F32) -> F32:
    """Under what height a cell's points are reflections: well below both the plane and most of the cells round it."""
    floors, around = np.full(len(lowest), -np.inf, np.float32), np.empty(25, np.float32)
    for cell in range(len(lowest)):
        if lowest[cell] < -_PIT:
            count = 0
            for row in range(cell - 2 * _SIDE, cell + 3 * _SIDE, _SIDE):
                for near in range(row - 2, row + 3):
                    around[count] = lowest[near]
                    count += lowest[near] < np.inf
            if 2 * (around[:count] > lowest[cell] + _PIT).sum() >= count:
                distance = _CELL * math.hypot(cell // _SIDE - _SIDE / 2, cell % _SIDE - _SIDE / 2)
                floors[cell] = min(float(np.median(around[:count])), -0.02 * distance) - _PIT
    return floors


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
