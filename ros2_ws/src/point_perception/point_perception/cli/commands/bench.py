"""`point-perception bench`."""

from pathlib import Path
from typing import Annotated

import typer

from point_perception.cli import replay_options as option
from point_perception.cli.options import with_settings
from point_perception.pipeline.settings import Settings


@with_settings
def bench(
    settings: Settings,
    scan: Annotated[Path | None, typer.Argument(help="A cloud file or a bag. Default: a simulated scan.")] = None,
    topic: option.Topic = None,
    only: Annotated[
        list[str] | None,
        typer.Option(help="network, sampling, search, frame, files, node, gpu, start or cold; may be repeated."),
    ] = None,
    checkpoint: Annotated[Path | None, typer.Option(help="Weights for published 3DSSD. Default: random.")] = None,
    peer: Annotated[
        str | None, typer.Option(help="A command that times another 3DSSD and prints milliseconds.", metavar="COMMAND")
    ] = None,
    seconds: Annotated[float, typer.Option(help="About how long to time each contender.", min=0)] = 1.0,
    busy: Annotated[int, typer.Option(help="Keep so many cores busy meanwhile.", min=0, max=256, metavar="N")] = 0,
) -> None:
    """Time the operators, 3DSSD, whole frames and the node, and a GPU if there is one, each beside its peer."""
    from point_perception.benchmark.suite import PARTS, busy_cores, run_suite
    from point_perception.engines.scans import recorded_scans, simulated_scans

    scans = recorded_scans([scan], 1, topic, settings.intensity_field) if scan else simulated_scans(1)
    with busy_cores(busy):
        for line in run_suite(scans[0].points, settings, only or list(PARTS), checkpoint, peer, seconds):
            print(line, flush=True)
