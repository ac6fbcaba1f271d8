"""How a model is trained, as its manifest states it. The defaults are 3DSSD's published ones."""

from typing import Annotated, Literal

from pydantic import Field, NonNegativeFloat, NonNegativeInt, PositiveFloat, PositiveInt

from point_perception.documents import Document

Chance = Annotated[float, Field(ge=0, le=1)]


class Losses(Document):
    """What is minimised. The first three are a detector's."""

    beta: PositiveFloat = 1
    """Where smooth L1 turns from square to linear."""
    score: Literal["centerness", "overlap"] = "centerness"
    """What the score learns: how central the candidate is, or how good its box is."""
    margin: NonNegativeFloat = 0
    """Metres by which a true box is grown to collect seeds and candidates."""
    density: Chance = 0
    """A segmenter's voxel counts as its number of points to this power."""
    weights: dict[str, NonNegativeFloat] = Field(default_factory=dict)
    """Weights of the losses that do not count once."""


class Augmentation(Document):
    """Random changes to each training scene. Angles are in degrees, either way."""

    paste: dict[str, NonNegativeInt] = Field(default_factory=dict)
    """Up to so many objects of each class are taken from other frames."""
    paste_anywhere: bool = False
    """Turn pasted objects about the sensor to any bearing in view, and let them hide what is behind."""
    decoys: NonNegativeInt = 0
    """For a detector: up to so many things that stand alone and are no objects are pasted too."""
    roadsides: Chance = 0
    """For a segmenter: how often, in each of two tries, part of the road becomes a kerb, a sidewalk and a lawn."""
    transplants: NonNegativeInt = 0
    """For a segmenter: up to so many plots, with all that stands on them, are taken from other scans."""
    hills: NonNegativeFloat = 0
    """The steepest slope of waves that are added to the whole scene."""
    object_shift: NonNegativeFloat = 0
    object_turn: NonNegativeFloat = 0
    turn: NonNegativeFloat = 45
    scale: NonNegativeFloat = 0.1
    shift: NonNegativeFloat = 0
    tilt: NonNegativeFloat = 0
    jitter: NonNegativeFloat = 0
    fewer_beams: Chance = 0
    other_intensity: Chance = 0
    no_intensity: Chance = 0


class Recipe(Document):
    """The length of a run is `steps` batches if given, else `epochs` passes over the frames."""

    optimiser: Literal["adamw", "muon"] = "adamw"
    learning_rate: PositiveFloat = 2e-3
    weight_decay: NonNegativeFloat = 0
    schedule: Literal["steps", "cosine"] = "steps"
    gradient_norm: PositiveFloat = 35
    batch: PositiveInt = 16
    epochs: PositiveInt = 80
    steps: PositiveInt | None = None
    second_round: float = Field(default=0, ge=0, lt=1)
    """The share of the steps, at the end, in which the schedule starts again. A segmenter that borrows scans then
    also learns from those, as its first round labels them."""
    share: float = Field(default=1, gt=0, le=1)
    """The part of the model's view that one training scene covers; point counts shrink with it."""
    simulated: Chance = 0
    """The share of scenes that are simulated streets, rooms and yards."""
    aliases: dict[str, str] = Field(default_factory=dict)
    """Labels that are taught as another class, such as Van: Car."""
    losses: Losses = Losses()
    augmentation: Augmentation = Augmentation()
