"""`point-perception demo`."""

import itertools
import shlex
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from point_perception.cli import replay_options as option
from point_perception.cli.options import with_settings
from point_perception.pipeline.settings import Settings

if TYPE_CHECKING:
    from point_perception.simulation import Scan

DRIVE = "simulated_drive"
PICTURE = "demo.png"


@with_settings
def demo(
    settings: Settings,
    out: Annotated[
        Path | None, typer.Option(help="The folder for the results. Default: a new one in ./out.", metavar="DIR")
    ] = None,
    frames: Annotated[int, typer.Option(help="Scans, at 10 Hz.", min=1, metavar="N")] = 20,
    seed: Annotated[int, typer.Option(help="Which street.", min=0, metavar="N")] = 0,
    beams: Annotated[int, typer.Option(help="The sensor's beams.", min=1, metavar="N")] = 64,
    overwrite: option.Overwrite = False,
) -> None:
    """Simulate a short drive, and find its boxes and labels. Needs no download, ROS or GPU.

    Writes the drive and its truth as a bag, what `run` makes of that bag, and a picture of the first scan.
    """
    from point_perception.evaluation import outputs, replay, tables, terminal
    from point_perception.io.bags.writer import POINTS_TOPIC, TRUTH_TOPIC, LabelledScan, write_truth_bag
    from point_perception.simulation import Lidar, simulate_drive

    out = out or _new_folder()
    drive, picture = out / DRIVE, out / PICTURE
    outputs.Outputs(out, overwrite, also=(DRIVE, PICTURE)).check([])
    scans = simulate_drive(frames, seed, Lidar(beams))
    print("Driving down a simulated street. The first run also compiles the CPU kernels, and takes longer.", flush=True)
    first = next(scans)
    drawn = _draw(first, settings)  # First, so that a wrong setting costs no earlier results.

    outputs.remove(drive)
    outputs.remove(picture)
    known = (LabelledScan(s.stamp_ns, s.points, s.labels, s.boxes, s.classes) for s in itertools.chain([first], scans))
    write_truth_bag(drive, known)
    metrics = replay.run([drive], out, settings, replay.Options(overwrite=overwrite))
    picture.write_bytes(drawn)

    terminal.print_tables(tables.summary_tables(metrics))
    score = ["evaluate", drive, "--truth", TRUTH_TOPIC, "--truth", POINTS_TOPIC, "--out", out / "score"]
    print(f"Clouds: {metrics['frames']:,}, on {metrics['models']['backend']}.")
    print(f"Picture:      {picture}")
    print(f"Labelled bag: {out / outputs.LABELLED / DRIVE}")
    print(f"To score it:  point-perception {shlex.join(map(str, score))}")
    terminal.exit_on_problems(metrics["problems"])


def _new_folder() -> Path:
    names = itertools.chain(["demo"], (f"demo-{number}" for number in itertools.count(2)))
    return next(folder for name in names if not (folder := Path("out", name)).exists())


def _draw(scan: "Scan", settings: Settings) -> bytes:
    """What the pipeline makes of one scan, seen from behind the sensor. Nothing in it comes from the truth."""
    from point_perception import pictures
    from point_perception.pipeline.pipeline import Pipeline

    result = Pipeline(settings)(scan.points)
    return pictures.birds_eye(
        scan.points,
        result.label_colours[result.labels] if settings.segmenter else None,
        result.boxes,
        [f"{name} {score:.2f}" for name, score in zip(result.classes, result.scores)],
        box_colours=[result.class_colours[name] for name in result.classes],
        legend=pictures.label_legend(result.labels, result) if settings.segmenter else None,
        title=f"Point Perception on a simulated scan: {len(scan.points):,} points, {len(result.boxes)} boxes",
        view=pictures.from_behind(1400, 720),
    )
