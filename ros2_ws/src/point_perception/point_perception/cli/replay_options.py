"""The options that `run` and `evaluate` share."""

from pathlib import Path
from typing import Annotated

import typer

Out = Annotated[Path, typer.Option(help="The folder for the results.", metavar="DIR")]
Topic = Annotated[str | None, typer.Option(help="The PointCloud2 topic. Default: the only one.", metavar="NAME")]
Workers = Annotated[int, typer.Option(help="Local processes, each taking a bag at a time.", min=1, metavar="N")]
Cluster = Annotated[str | None, typer.Option(help="Run on the Dask cluster with this scheduler.", metavar="ADDRESS")]
Overwrite = Annotated[bool, typer.Option("--overwrite", help="Replace earlier results in the folder.")]
