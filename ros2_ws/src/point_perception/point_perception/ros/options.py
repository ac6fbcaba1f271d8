"""The node's parameters: the pipeline's settings, and those that only a live node has."""

from typing import Any, Literal

from pydantic import Field, field_validator

from point_perception.pipeline.settings import LIVE, Settings


class NodeOptions(Settings):
    """Every parameter of the node."""

    base_frame: str | None = Field(
        None, description="The robot's level frame, in /tf_static. Default: base_footprint or base_link, if there."
    )
    output_frame: str | None = Field(
        None, description="The frame of all outputs, reached through /tf_static. Default: the cloud's own."
    )
    filter_out: tuple[str, ...] = Field(
        ("ground", "unlabelled"), description="The labels and coarse classes that ~/filtered_cloud leaves out."
    )
    input_reliability: Literal["auto", "reliable", "best_effort"] = Field(
        "auto", description="QoS of ~/input. 'auto' is reliable while all publishers are, else best effort."
    )
    input_timeout: float = Field(2.0, gt=0, description="Seconds without a cloud before diagnostics say 'no input'.")
    autostart: bool = Field(True, description="Configure and activate at once. False waits for a lifecycle manager.")
    build_engines_only: bool = Field(False, description="Build the TensorRT engines for these settings, then exit.")

    @field_validator("filter_out", mode="before")
    @classmethod
    def _one_name_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value

    @property
    def settings(self) -> Settings:
        """The part that the pipeline takes."""
        return Settings(**self.model_dump(include=set(Settings.model_fields), exclude_defaults=True))


AT_START = frozenset({"autostart", "build_engines_only"})
"""Parameters that are read once."""
AT_CONFIGURE = frozenset(Settings.model_fields) - LIVE
"""Parameters that may change only while the node is unconfigured."""
