"""The scans on which a GPU is compared with the CPU."""

from collections.abc import Iterator, Sequence
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.simulation import simulate_drive

_LONGEST_STRIDE = 10  # A second apart is different enough, and spares reading a long bag to its end.


class Scan(NamedTuple):
    """The arguments of a pipeline."""

    points: NDArray[np.float32]
    base_from_sensor: NDArray[np.float64] | None = None


def simulated_scans(count: int) -> list[Scan]:
    """Each from another street."""
    return [Scan(next(simulate_drive(1, seed)).points) for seed in range(count)]


def recorded_scans(inputs: Sequence[Path], count: int, topic: str | None, intensity_field: str | None) -> list[Scan]:
    """Up to `count` clouds from bags, cloud files or folders of them, taken from as many of those as can be."""
    from point_perception.io.bags.reader import Bag
    from point_perception.io.clouds import BagClouds, FileClouds
    from point_perception.io.recordings import find_sources

    sources = find_sources(inputs)
    sources = sources[:: max(1, len(sources) // count)][:count]
    scans: list[Scan] = []
    for source in sources:
        if source.is_bag:
            with Bag(source.path) as bag:
                scans += _some(BagClouds(bag, source.name, topic, intensity_field), count // len(sources))
        else:
            scans += _some(FileClouds([source], intensity_field), 1)
    return scans


def _some(clouds: Any, count: int) -> Iterator[Scan]:
    stride = min(max(clouds.count // count, 1), _LONGEST_STRIDE)
    taken = list(islice(clouds, 0, (count - 1) * stride + 1, stride))
    if not taken:
        raise PerceptionError(clouds.problems[0])
    return (Scan(np.array(cloud.points), cloud.base_from_sensor) for cloud in taken)
