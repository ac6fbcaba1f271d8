"""The one path of a cloud, behind the node, the command line and the Python API."""

import time
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from point_perception.backends.base import Backend, Outputs
from point_perception.backends.select import select_backend
from point_perception.errors import PerceptionError, check_point_count
from point_perception.geometry import move_boxes
from point_perception.models.catalogue import ModelSource, find_model
from point_perception.ops.cpu.arrays import F32, I32
from point_perception.ops.threads import parallel_map
from point_perception.pipeline.boxes import NO_BOXES, Boxes, select_boxes
from point_perception.pipeline.ground import F64
from point_perception.pipeline.labels import CONFIDENT, Ids, Legend, claim_points, occupied, spread_labels
from point_perception.pipeline.normalise import Levelled, normalise
from point_perception.pipeline.relief import elevations
from point_perception.pipeline.result import Result
from point_perception.pipeline.sample import Sample, sample
from point_perception.pipeline.settings import LIVE, Settings, make_settings

_FARTHEST_SENSOR_RANGE = 1000.0


class Pipeline:
    """Boxes and a label per point, over the whole circle. A result depends on the cloud and the settings alone.

    Settings are given as an object, as keywords, or both. `runner` is a ready backend to use instead of the chosen
    one. A pipeline serves one thread at a time.
    """

    def __init__(self, settings: Settings | None = None, *, runner: Backend | None = None, **overrides: Any) -> None:
        self.settings = make_settings(**(settings.model_dump(exclude_unset=True) if settings else {}) | overrides)
        self.detector = _usable_model(self.settings.detector, "detector", "detection")
        self.segmenter = _usable_model(self.settings.segmenter, "segmenter", "segmentation")
        self._models = {role: m for role, m in (("detector", self.detector), ("segmenter", self.segmenter)) if m}
        if not self._models:
            raise PerceptionError("both the detector and the segmenter are 'none': there is nothing to run")
        self.backend = runner or select_backend(self._models, self.settings.backend, self.settings.precision)
        self._legend = Legend(*(model.manifest if model else None for model in (self.segmenter, self.detector)))

    def __call__(self, points: ArrayLike, base_from_sensor: F64 | None = None) -> Result:
        """The result for (N, 4) x, y, z, intensity on any scale, or (N, 3). Invalid points come back unlabelled.

        `base_from_sensor` is the 4 x 4 transform from the cloud's frame to the robot's base, if it is known.
        """
        clock = _Clock()
        rows = _as_points(points)
        cloud = normalise(rows, self.settings, base_from_sensor)
        clock.lap("normalise")
        samples = self._samples(cloud)
        clock.lap("sample")
        outputs = self.backend.infer({role: s.batch for role, s in samples.items()}) if samples else {}
        clock.lap("networks")

        jobs: list[Callable[[], Any]] = [
            partial(self._boxes, cloud, outputs.get("detector")),
            partial(_labels, cloud, samples.get("segmenter"), outputs.get("segmenter")),
        ]
        (found, owners, boxes, orientations), own_labels = parallel_map(lambda job: job(), jobs)
        reported = len(boxes)
        own_instances = claim_points(cloud.points, owners, found, reported, self._legend, own_labels)
        labels, instances = own_labels, own_instances
        if len(cloud.rows) < len(rows):
            labels, instances = np.zeros((2, len(rows)), np.uint16)
            labels[cloud.rows], instances[cloud.rows] = own_labels, own_instances
        clock.lap("finish")
        return Result(
            boxes=boxes,
            orientations=orientations,
            scores=found.scores[:reported],
            classes=[self._legend.class_names[index] for index in found.classes[:reported]],
            labels=labels,
            instances=instances,
            label_names=self._legend.names,
            label_colours=self._legend.colours,
            label_groups=self._legend.groups,
            class_colours=self._legend.class_colours,
            timings=clock.laps,
            mounting=cloud.mounting,
        )

    def network_inputs(self, points: ArrayLike) -> dict[str, F32]:
        """What the backend would be given for this cloud."""
        return {role: s.batch for role, s in self._samples(normalise(_as_points(points), self.settings)).items()}

    def update(self, **changes: Any) -> None:
        """Change settings while running; all of them or, on an error, none."""
        settings = make_settings(**self.settings.model_dump(exclude_unset=True) | changes)
        for name in changes.keys() - LIVE:
            if getattr(settings, name) != getattr(self.settings, name):
                raise PerceptionError(f"{name} cannot change while running: start again with the new value")
        self.settings = settings

    def warm_up(self) -> None:
        """Compile or load every kernel now, so that the first real cloud is as quick as the rest."""
        noise = np.random.RandomState(0).uniform((-30, -30, -1.7, 0), (30, 30, 1, 1), (60_000, 4))
        noise[::2, 2] = -1.7
        settings, self.settings = self.settings, Settings(score_threshold=0)
        try:
            self(noise)
        finally:
            self.settings = settings

    def _boxes(self, cloud: Levelled, outputs: Outputs | None) -> tuple[Boxes, I32, F32, F64]:
        """The boxes that count, each point's among them, and the reported ones' poses in the sensor's frame."""
        found, threshold = NO_BOXES, self.settings.score_threshold
        if self.detector and outputs:
            threshold = self.detector.manifest.score_threshold if threshold is None else threshold
            found = select_boxes(outputs, self.detector.manifest, min(threshold, CONFIDENT))
        found, owners = occupied(found, cloud.points)
        reported = found.boxes[found.scores >= (threshold or 0)]
        return found, owners, *move_boxes(reported, np.linalg.inv(cloud.mounting.level_from_sensor))

    def _samples(self, cloud: Levelled) -> dict[str, Sample]:
        """The input of each network that has any point in its range."""
        elevation = elevations(cloud.points)
        made = parallel_map(lambda m: sample(cloud.points, elevation, m.manifest.input), list(self._models.values()))
        samples = {role: s for role, s in zip(self._models, made, strict=True) if len(s.table)}
        if len(cloud.points) and not samples:
            nearest = float(np.hypot(cloud.points[:, 0], cloud.points[:, 1]).min())
            if nearest > _FARTHEST_SENSOR_RANGE:
                raise PerceptionError(
                    f"the nearest point is {nearest:,.0f} m from the origin: "
                    "the cloud must be in metres and in a frame on the robot, not in map coordinates"
                )
        return samples


class _Clock:
    def __init__(self) -> None:
        self.laps: dict[str, float] = {}
        self._last = time.perf_counter()

    def lap(self, stage: str) -> None:
        before, self._last = self._last, time.perf_counter()
        self.laps[stage] = 1e3 * (self._last - before)


def _labels(cloud: Levelled, rows: Sample | None, outputs: Outputs | None) -> Ids:
    if rows is None or outputs is None:
        return np.zeros(len(cloud.points), np.uint16)
    return spread_labels(outputs.logits, rows, cloud.points)


def _usable_model(name: str | None, role: str, task: str) -> ModelSource | None:
    if name is None:
        return None
    model = find_model(name)
    if model.manifest.task != task:
        raise PerceptionError(f"{name} is a {model.manifest.task} model and cannot be the {role}")
    if model.weights is None:
        raise PerceptionError(f"{name} is an architecture without weights: train it, or give a checkpoint")
    if "other" in model.manifest.input.features:
        raise PerceptionError(
            f"{name} takes {model.manifest.input_shape[2]} values a point, which a LiDAR does not give: "
            "if it does, name them under input.features in a manifest"
        )
    return model


def _as_points(points: ArrayLike) -> F32:
    array = np.asarray(points)
    if array.ndim != 2 or array.shape[1] not in (3, 4) or array.dtype.kind not in "fiu":
        raise PerceptionError(f"points must be (N, 4) numbers, x, y, z and intensity, not {array.shape} {array.dtype}")
    check_point_count(len(array))
    if array.shape[1] == 3:
        array = np.pad(array, ((0, 0), (0, 1)))
    return np.ascontiguousarray(array, np.float32)
