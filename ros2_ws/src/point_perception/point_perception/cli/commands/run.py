"""`point-perception run`."""

from pathlib import Path
from typing import Annotated

import typer

from point_perception.cli import replay_options as option
from point_perception.cli.options import with_settings
from point_perception.pipeline.settings import Settings


@with_settings
def run(
    inputs: Annotated[list[Path], typer.Argument(help="Bags, cloud files (.pcd, .bin, .npy) or folders of them.")],
    out: option.Out,
    settings: Settings,
    topic: option.Topic = None,
    workers: option.Workers = 1,
    cluster: option.Cluster = None,
    overwrite: option.Overwrite = False,
) -> None:
    """Find boxes and labels in bags and cloud files.

    Writes OUT/detections.jsonl, and in OUT/labelled a bag for each bag and a PCD for each cloud file.
    """
    from point_perception.evaluation import replay, tables, terminal

    metrics = replay.run(inputs, out, settings, replay.Options(topic, workers, cluster, overwrite))
    terminal.print_tables(tables.summary_tables(metrics))
    print(f"Clouds: {metrics['frames']:,}, on {metrics['models']['backend']}. Results are in {out}")
    terminal.exit_on_problems(metrics["problems"])
