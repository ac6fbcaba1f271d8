"""The shape of a network, as a manifest states it. Level 0 is the input; stage i makes level i + 1."""

from typing import Literal, TypeVar

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt, model_validator

from point_perception.documents import Document

Widths = tuple[PositiveInt, ...]


class Group(Document):
    """One scale of a set abstraction: a ball or shell, and the MLP that its neighbours share."""

    radius: PositiveFloat
    neighbours: PositiveInt
    widths: Widths = Field(min_length=2)
    min_radius: NonNegativeFloat = 0
    level: NonNegativeInt | Literal["candidates"] | None = None
    """Where the neighbours come from, if not from the level before."""


class Sampler(Document):
    """Picks `count` centres among points `start` to `stop`: by D-FPS, F-FPS, or a learned foreground score."""

    method: Literal["distance", "feature", "score"] = "distance"
    count: PositiveInt
    start: NonNegativeInt = 0
    stop: PositiveInt | None = None


class Stage(Document):
    """A set abstraction. `merge` is the width of a layer after its groups are concatenated."""

    samplers: tuple[Sampler, ...] = Field(min_length=1)
    groups: tuple[Group, ...] = Field(min_length=1, max_length=4)
    merge: PositiveInt | None = None


class Network(Document):
    """What both networks state."""

    stages: tuple[Stage, ...] = Field(min_length=1)
    bias: bool = False
    """Whether layers that feed a batch norm have a bias."""
    norm_eps: PositiveFloat = 1e-5
    local_frames: bool = False
    """Measure offsets along and across the ray to each centre, in radii: every bearing then looks the same."""
    vertical_gain: PositiveFloat = 1
    """Vertical offsets count so many times more, so that a kerb is not lost in a ball a metre wide."""
    norm_after_pooling: bool = False
    """Train a group's last batch norm on the pooled values, which is much cheaper. Inference is unchanged."""


class Refinement(Document):
    """A second look at each box: its points, in the box's own frame, correct it and score it."""

    groups: tuple[Group, ...] = Field(min_length=1, max_length=4)
    head: Widths = Field(min_length=1)


class DetectorNetwork(Network):
    """3DSSD. The centres of the last stage's first sampler are the seeds that vote."""

    kind: Literal["3dssd"]
    vote: Widths
    vote_range: tuple[PositiveFloat, PositiveFloat, PositiveFloat] = (3, 3, 2)
    candidates: tuple[Group, ...] = Field(min_length=1, max_length=4)
    head: Widths = Field(min_length=1)
    branch: Widths = ()
    heading_bins: PositiveInt = 12
    refinement: Refinement | None = None


class SegmenterNetwork(Network):
    """PointNet++, with a feature propagation for each stage, coarsest first."""

    kind: Literal["pointnet2"]
    propagation: tuple[Widths, ...]
    context: tuple[Group | None, ...] = ()
    """For the first propagations: a group over each point's neighbours on its own level, whose result is added."""
    weighting: Literal["distance", "squared_distance"] = "distance"
    input_skip: bool = False
    """Whether the last propagation also sees each point's own features."""
    head: Widths
    dropout: float = Field(default=0.5, ge=0, lt=1)

    @model_validator(mode="after")
    def _one_propagation_per_stage(self) -> "SegmenterNetwork":
        if len(self.propagation) != len(self.stages):
            raise ValueError("propagation needs one list of widths for each stage")
        if len(self.context) > len(self.stages):
            raise ValueError("context takes at most one group for each stage")
        for group, widths in zip(self.context, self.propagation, strict=False):
            if group and (group.level is not None or group.widths[-1:] != widths[-1:]):
                raise ValueError("a context group names no level, and ends as wide as its propagation")
        return self


N = TypeVar("N", bound=Network)


def scaled(network: N, share: float) -> N:
    """The same network, with the same weights, for a cloud that covers `share` of the view."""

    def sampler(whole: Sampler) -> Sampler:
        sizes = {key: round(size * share) for key in ("count", "start", "stop") if (size := getattr(whole, key))}
        return whole.model_copy(update=sizes)

    stages = tuple(s.model_copy(update={"samplers": tuple(map(sampler, s.samplers))}) for s in network.stages)
    return network.model_copy(update={"stages": stages})
