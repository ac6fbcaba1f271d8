"""New places from old scans. A dozen streets can be learned by heart; their kerbs and lawns, laid anew, cannot."""

from dataclasses import replace

import numpy as np
from numpy.random import Generator

from point_perception.geometry import yaw_matrices
from point_perception.models.manifest import Manifest
from point_perception.ops.cpu.arrays import F32
from point_perception.training.rays import SENSOR_HEIGHT, hidden, ray_angles
from point_perception.training.scenes import IGNORED, Scene, Source, class_indices

_CLEARED = 0.2
"""How often all that stands beside a new roadside is removed, so that the ground must be told by itself."""
_NEAREST, _DENSE = 3.0, 25.0
"""Ranges between which a plot may be moved nearer. From farther away it has too few points."""
_TOP_BEAM = np.radians(3)


class Landscaper:
    """Changes scenes that have point labels, as a manifest's recipe asks. Transplants come from `donors`."""

    def __init__(self, manifest: Manifest, donors: Source) -> None:
        self.spec, self.donors = manifest.recipe.augmentation, donors
        self.surfaces = class_indices(manifest, ["road", "sidewalk", "terrain"])
        self.is_ground = np.array([info.group == "ground" for info in manifest.classes] + [False])  # And IGNORED.

    def __call__(self, scene: Scene, half_view: float, random: Generator) -> Scene:
        """`scene`, changed at bearings up to `half_view` radians from +x."""
        for _ in range(2):
            if random.random() < self.spec.roadsides and (self.surfaces != IGNORED).all():
                scene = self._with_roadside(scene, random.uniform(-half_view - 0.8, half_view + 0.8), random)
        return self._with_transplants(scene, half_view, random)

    def _with_roadside(self, scene: Scene, bearing: float, random: Generator) -> Scene:
        """The road beyond a random kerb becomes a sidewalk and a lawn, still made of the real sensor's returns."""
        road, sidewalk, terrain = self.surfaces
        normal = np.array([np.cos(bearing), np.sin(bearing)], np.float32)
        gap, bend = 2 + random.exponential(2.5), random.choice([0, 0, random.uniform(-0.02, 0.15)])

        def past_kerb(xy: F32) -> F32:
            along, across = xy @ normal - gap, xy[:, 1] * normal[0] - xy[:, 0] * normal[1]
            return np.asarray(along - (np.sqrt(1 + (bend * across) ** 2) - 1) / (bend or 1), np.float32)

        points, labels = scene.points.copy(), scene.labels.copy()
        past = past_kerb(points[:, :2])
        on_ground = self.is_ground[labels]
        rows, standing = np.flatnonzero((past > 0) & on_ground), (past > 0) & ~on_ground
        past, xy, paved = past[rows], points[rows, :2], labels[rows] != terrain
        start = random.choice([0, 0, 0, random.uniform(1, 4), np.inf])  # Of the sidewalk: a verge may come first.
        width = random.uniform(1.2, 4) if random.random() < 0.7 else 30
        lawn = paved & ((past < start) | (past > start + width))
        kerb = random.uniform(0.04, 0.16) if start < np.inf else random.uniform(-0.03, 0.1)
        rise = kerb + random.uniform(-0.005, 0.035) * past.clip(max=random.uniform(2, 6))
        lumps = np.sin(xy @ random.normal(0, 2.5, (2, 4)) + random.uniform(0, 7, 4)).sum(1)
        rise += lawn * (random.exponential(random.uniform(0.004, 0.03), len(rows)) + random.uniform(0, 0.015) * lumps)

        # Higher ground stops each ray sooner, or the kerb's face does.
        drop = (SENSOR_HEIGHT - points[rows, 2]).clip(min=1)
        reach = 1 - rise / drop
        landing = past_kerb(xy * reach[:, None].astype(np.float32))
        reach = np.where(landing < 0, 1 - (1 - reach) * past / (past - landing.clip(max=0)), reach)
        points[standing, 2] += kerb
        points[rows, :2] *= reach[:, None]
        points[rows, 2] += (1 - reach) * drop
        brighter = np.where(lawn, random.normal(random.uniform(0.04, 0.15), 0.04, len(rows)), random.normal(0.04, 0.03))
        points[rows, 3] += brighter * (labels[rows] == road)
        labels[rows] = np.where(paved & ~lawn, sidewalk, terrain)
        return replace(scene, points=points, labels=labels).only(~standing | (random.random() > _CLEARED))

    def _with_transplants(self, scene: Scene, half_view: float, random: Generator) -> Scene:
        """Plots of other scans are set on this one's ground, at their own range or nearer."""
        ground = scene.points[self.is_ground[scene.labels]][::5]
        if not self.spec.transplants or not len(ground):
            return scene
        points, labels = [scene.points[:0]], [scene.labels[:0]]
        for plot, centre in filter(None, (self._plot(random) for _ in range(self.spec.transplants))):
            bearing, distance = random.uniform(-half_view, half_view), float(np.hypot(*centre))
            if _NEAREST < distance < _DENSE and random.random() < 0.5:
                distance = random.uniform(_NEAREST, distance)
            x, y = distance * np.cos(bearing), distance * np.sin(bearing)
            squared = (ground[:, 0] - x) ** 2 + (ground[:, 1] - y) ** 2
            if squared.min() > 1 + 0.005 * distance**2:  # No ground is seen there, even as the beams spread.
                continue
            turn = yaw_matrices(np.array([bearing - np.arctan2(centre[1], centre[0])]))[0]
            plot.points[:, :3] = plot.points[:, :3] @ turn.T + (x, y, ground[squared.argmin(), 2])
            _, pitch, reach = ray_angles(plot.points)
            plot = plot.only((pitch < _TOP_BEAM) & (reach > _NEAREST - 1))  # A near wall shows no top.
            points.append(plot.points)
            labels.append(plot.labels)
        scene = scene.only(~hidden(scene.points, np.concatenate(points)))
        return replace(
            scene, points=np.concatenate([scene.points, *points]), labels=np.concatenate([scene.labels, *labels])
        )

    def _plot(self, random: Generator) -> tuple[Scene, F32] | None:
        """What stands round a point of another scan, about its foot, and where that was. Every class is as likely."""
        donor = self.donors.draw(random)
        classes = [c for c in np.flatnonzero(np.bincount(donor.labels[::7] + 1)[1:]) if not self.is_ground[c]]
        if not classes:
            return None
        centre = donor.points[random.choice(np.flatnonzero(donor.labels == random.choice(classes))), :2]
        squared = (donor.points[:, 0] - centre[0]) ** 2 + (donor.points[:, 1] - centre[1]) ** 2
        plot = donor.only(squared < random.uniform(1.5, 5) ** 2)
        floor, plot = plot.points[self.is_ground[plot.labels], 2], plot.only(~self.is_ground[plot.labels])
        foot = np.median(floor) if len(floor) else plot.points[:, 2].min(initial=0.3)
        plot.points[:, :3] -= np.append(centre, foot)
        return plot, centre
