"""`point-perception compare`."""

from pathlib import Path
from typing import Annotated

import typer


def _percent(text: str) -> object:
    return typer.Option(help=text, min=0, max=100, metavar="PERCENT", show_default=False)


def compare(
    before: Annotated[Path, typer.Argument(help="The --out folder of the run to compare with.")],
    after: Annotated[Path, typer.Argument(help="The --out folder of the new run.")],
    max_drop: Annotated[
        float, typer.Option(help="How far AP, mIoU or accuracy may fall.", min=0, metavar="POINTS")
    ] = 0.5,
    min_box_agreement: Annotated[
        float | None, _percent("Confident boxes that must be in both runs. Default: 95 without truth, else 0.")
    ] = None,
    min_label_agreement: Annotated[
        float | None, _percent("Points that must keep their label. Default: 99 without truth, else 0.")
    ] = None,
    max_slowdown: Annotated[
        float | None, typer.Option(help="How much the median latency may rise. Default: any.", min=0, metavar="PERCENT")
    ] = None,
    frames: Annotated[int, typer.Option(help="How many of the changed frames to list.", min=0, metavar="N")] = 20,
) -> None:
    """Say what changed between two runs, and in which frames.

    Exits with status 1 if the second run is worse, or differs, by more than the limits.
    """
    from point_perception.evaluation import compare as comparing
    from point_perception.evaluation.terminal import print_tables, printable

    limits = comparing.Limits(max_drop, min_box_agreement, min_label_agreement, max_slowdown)
    comparison = comparing.compare(before, after, limits, frames)
    print_tables(comparison.tables)
    for failure in comparison.failures:
        print(f"FAIL: {printable(failure)}")
    if comparison.failures:
        raise typer.Exit(1)
    print("PASS")
