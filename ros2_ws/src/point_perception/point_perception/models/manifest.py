"""A model's manifest: everything about it but the weights. docs/models.md describes the file."""

from pathlib import Path
from typing import Annotated, Literal

from pydantic import Field, PositiveFloat, PositiveInt, model_validator

from point_perception.documents import Document, read_yaml, validated
from point_perception.models.architecture import DetectorNetwork, SegmenterNetwork
from point_perception.models.recipe import Recipe
from point_perception.resources import MANIFESTS

Byte = Annotated[int, Field(ge=0, le=255)]
Feature = Literal["intensity", "height", "elevation", "range", "roughness", "other"]
"""An input column after x, y, z. 'other' is one that a LiDAR does not give, such as colour."""


class ClassInfo(Document):
    """One class. `label` is, for a detector's class, the segmenter's name for the points in its boxes."""

    name: str
    colour: tuple[Byte, Byte, Byte] = (255, 255, 255)
    group: Literal["ground", "vehicle", "person", "vegetation", "structure", "other"] = "other"
    label: str | None = None


class Input(Document):
    """The cloud that the weights were trained on. Lengths are in metres."""

    points: PositiveInt
    features: tuple[Feature, ...] = Field(min_length=1)
    sensor_height: float = 0
    """How far the network's z = 0 lies above the ground."""
    max_range: float = Field(gt=0, le=1000)
    elevation: tuple[float, float] = (-100, 100)
    """Lowest and highest point to keep, above the local ground."""
    voxel: float = Field(ge=0.01)
    ground_voxel: float = Field(ge=0.01)
    thin: Literal["near", "far"] = "near"
    """Which voxels go first when there are too many. Distant objects need theirs; most points are near."""
    field_of_view: float = Field(default=360, gt=0, le=360)
    """Degrees, about +x."""
    views: PositiveInt = 1
    """Turns of that view that cover the circle; they run as one batch."""


class Boxes(Document):
    """From candidates to reported boxes."""

    score_threshold: float = Field(default=0.3, ge=0, le=1)
    nms_overlap: float = Field(default=0.1, ge=0, le=1)
    nms_across_classes: bool = False
    nms_turned: bool = False
    """Measure overlap along the better box's axes rather than the cloud's, so that it does not depend on bearing."""
    limit: int = Field(default=100, gt=0, le=10_000)
    average_within: PositiveFloat | None = None
    """Candidates of its class within so many metres of a kept box are averaged into it."""


class Download(Document):
    """Weights that are fetched on first use. `sha256` is their hash, or its first digits."""

    url: str
    sha256: str = Field(pattern="^[0-9a-f]{8,64}$")


class Manifest(Document):
    """`weights` is a file beside the manifest, or a download; an architecture alone has none."""

    format: Literal[1] = 1
    name: str = Field(pattern=r"^\w[\w.+-]*$")
    weights: str | Download | None = None
    classes: tuple[ClassInfo, ...] = Field(min_length=1, max_length=1000)
    input: Input
    network: DetectorNetwork | SegmenterNetwork = Field(discriminator="kind")
    boxes: Boxes = Boxes()
    recipe: Recipe = Recipe()

    @model_validator(mode="after")
    def _levels_fit(self) -> "Manifest":
        size = self.input.points
        for number, stage in enumerate(self.network.stages, 1):
            if any(not s.start + s.count <= (s.stop or size) <= size for s in stage.samplers):
                raise ValueError(f"stage {number} samples more than the {size} points before it")
            if any(g.level == "candidates" or (g.level or 0) >= number for g in stage.groups):
                raise ValueError(f"stage {number} groups from a level that comes after it")
            size = sum(s.count for s in stage.samplers)
        return self

    @property
    def task(self) -> Literal["detection", "segmentation"]:
        return "detection" if self.network.kind == "3dssd" else "segmentation"

    @property
    def class_names(self) -> tuple[str, ...]:
        return tuple(info.name for info in self.classes)

    @property
    def input_shape(self) -> tuple[int, int, int]:
        """What the pipeline feeds the network: views, points, columns."""
        return self.input.views, self.input.points, 3 + len(self.input.features)

    @property
    def score_threshold(self) -> float:
        return self.boxes.score_threshold


def read_manifest(path: Path) -> Manifest:
    """The manifest in a YAML file. One that says `extends: NAME` takes the top-level keys it omits from our NAME."""
    values = read_yaml(path)
    while base := values.pop("extends", None):
        values = read_yaml(MANIFESTS / f"{base}.yaml") | values
    return validated(Manifest, values, str(path))
