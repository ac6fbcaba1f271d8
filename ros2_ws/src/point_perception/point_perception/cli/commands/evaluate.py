"""`point-perception evaluate`."""

from pathlib import Path
from typing import Annotated

import typer

from point_perception.cli import replay_options as option
from point_perception.cli.options import with_settings
from point_perception.errors import PerceptionError
from point_perception.pipeline.settings import Settings


@with_settings
def evaluate(
    data: Annotated[list[Path], typer.Argument(help="A KITTI or SemanticKITTI folder, or bags and cloud files.")],
    out: option.Out,
    settings: Settings,
    split: Annotated[
        str | None, typer.Option(help="train, val, test, all, a file of frame ids, or sequences. Default: val.")
    ] = None,
    truth: Annotated[
        list[str] | None,
        typer.Option(
            help="A Detection3DArray topic, a topic of clouds with a label field, or a detections.jsonl. "
            "Give it twice for boxes and labels.",
            metavar="TOPIC|FILE",
        ),
    ] = None,
    results: Annotated[
        Path | None, typer.Option(help="Score these KITTI result files instead of running a model.", metavar="DIR")
    ] = None,
    topic: option.Topic = None,
    workers: option.Workers = 1,
    cluster: option.Cluster = None,
    overwrite: option.Overwrite = False,
) -> None:
    """Measure how well and how fast the models do.

    Writes OUT/report.html and OUT/metrics.json. With true boxes, the score threshold falls to 0.02 unless it is
    stated, since average precision needs the doubtful boxes too.
    """
    from point_perception.evaluation import evaluate as evaluating
    from point_perception.evaluation import outputs, replay, tables, terminal

    if results is None:
        options = replay.Options(topic, workers, cluster, overwrite)
        metrics = evaluating.evaluate(data, out, settings, options, split=split, truth=truth or ())
    elif len(data) > 1 or truth or topic:
        raise PerceptionError("--results goes with one KITTI folder, without --truth or --topic")
    else:
        metrics = evaluating.evaluate_results(data[0], results, out, split, overwrite)
    terminal.print_tables(tables.summary_tables(metrics))
    for note in metrics["notes"]:
        print(terminal.printable(note))
    print(f"Clouds: {metrics['frames']:,}. The report is {out / outputs.REPORT}")
    terminal.exit_on_problems(metrics["problems"])
