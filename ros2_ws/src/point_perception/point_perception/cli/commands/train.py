"""`train`."""

from pathlib import Path
from typing import Annotated

import typer


def train(
    model: Annotated[str, typer.Argument(help="A model's name, a manifest or a checkpoint.")],
    data: Annotated[Path, typer.Argument(help="A KITTI folder for a detector, a SemanticKITTI one for a segmenter.")],
    out: Annotated[Path, typer.Option(help="The run's folder. The same command resumes the run that is in it.")],
    split: Annotated[str, typer.Option(help="The frames to use.")] = "train",
    hold_out: Annotated[
        str, typer.Option(help="Drives or sequences of the split to validate on, with commas. Default: every tenth.")
    ] = "",
    borrow: Annotated[
        Path | None,
        typer.Option(help="A folder of the other kind: empty streets for a detector, objects for a segmenter."),
    ] = None,
    teacher: Annotated[
        str | None, typer.Option(help="A segmenter that labels the borrowed scans, which are then trained on too.")
    ] = None,
    classes: Annotated[str, typer.Option(help="Class names with commas. Default: the model's.")] = "",
    fine_tune: Annotated[bool, typer.Option("--fine-tune", help="Start from the model's weights.")] = False,
    steps: Annotated[int | None, typer.Option(min=1, help="Batches to train for. Default: the recipe's.")] = None,
    batch: Annotated[int | None, typer.Option(min=1, help="Scenes per batch and process.")] = None,
    seed: Annotated[int, typer.Option(min=0, max=1_000_000)] = 0,
) -> None:
    """Train a model. The folder that it writes can be given to --detector or --segmenter."""
    from point_perception.training import loop
    from point_perception.training.job import Job

    def listed(text: str) -> tuple[str, ...]:
        return tuple(dict.fromkeys(filter(None, map(str.strip, text.split(",")))))

    loop.train(
        Job(model, data, out, split, listed(hold_out), borrow, listed(classes), fine_tune, steps, batch, seed, teacher)
    )
    print(f"The model is in {out}")
