"""The one settings model, behind the Python API, the command line and the node's parameters."""

import os
from pathlib import Path
from typing import Any, Literal

from pydantic import Field, field_validator

from point_perception.documents import Document, read_yaml, validated

Box = tuple[float, float, float, float, float, float]


class Settings(Document):
    """Everything but the cloud that a result depends on. None means: find it out."""

    detector: str | None = Field(
        default="3dssd-lite", description="Box model: a name, a manifest, a checkpoint or 'none'."
    )
    segmenter: str | None = Field(
        default="pointnet2-lite", description="Label model: a name, a manifest, a checkpoint or 'none'."
    )
    backend: Literal["auto", "tensorrt", "cuda", "cpu"] = Field(
        default="auto", description="What runs the networks. 'auto' takes the fastest that works."
    )
    precision: Literal["auto", "fp32", "fp16", "bf16"] = Field(
        default="auto",
        description="Arithmetic for features: fp16 on a GPU, bf16 on a CPU. Coordinates are always FP32.",
    )
    score_threshold: float | None = Field(
        default=None, ge=0, le=1, description="Lowest score of a reported box. Default: the model's own."
    )
    sensor_height: float | None = Field(
        default=None, ge=-10, le=100, description="Metres from the ground up to the cloud's origin. Default: estimated."
    )
    sensor_roll: float | None = Field(
        default=None, ge=-180, le=180, description="Degrees about x; 180 is upside down. Default: estimated."
    )
    sensor_pitch: float | None = Field(
        default=None, ge=-90, le=90, description="Degrees about y; positive looks down. Default: estimated."
    )
    intensity_field: str | None = Field(
        default=None, description="The field that holds intensity. Default: found by its name."
    )
    intensity_scale: float | None = Field(
        default=None, gt=0, description="The intensity of a fully reflective surface, such as 255. Default: estimated."
    )
    min_range: float = Field(
        default=1.0, ge=0, description="Returns nearer than this many metres are the robot's own body."
    )
    body_box: Box | None = Field(
        default=None,
        description="The robot's own body in the cloud's frame: lowest x, y, z, then highest x, y, z, in metres.",
    )

    @field_validator("detector", "segmenter", mode="before")
    @classmethod
    def _name_path_or_none(cls, value: Any) -> Any:
        if isinstance(value, os.PathLike):
            return os.fspath(value)
        return None if isinstance(value, str) and value.lower() == "none" else value

    @field_validator("body_box")
    @classmethod
    def _lowest_corner_first(cls, box: Box | None) -> Box | None:
        if box and any(low >= high for low, high in zip(box[:3], box[3:], strict=True)):
            raise ValueError("give the lowest x, y, z first, then the highest")
        return box


LIVE = frozenset(Settings.model_fields) - {"detector", "segmenter", "backend", "precision"}
"""The settings that may change while a pipeline runs."""


def make_settings(**values: Any) -> Settings:
    """Validated settings; a mistyped name or value raises PerceptionError."""
    return validated(Settings, values, "settings")


def read_settings(path: Path) -> Settings:
    """Settings from a YAML file of `name: value` lines."""
    return validated(Settings, read_yaml(path), str(path))
