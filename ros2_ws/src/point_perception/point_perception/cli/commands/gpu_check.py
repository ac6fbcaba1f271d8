"""`point-perception gpu-check`."""

from typing import Annotated

import typer

from point_perception.cli.options import with_settings
from point_perception.pipeline.settings import Settings


@with_settings
def gpu_check(
    settings: Settings,
    scans: Annotated[int, typer.Option(help="How many simulated scans to compare on.", min=2, metavar="N")] = 20,
) -> None:
    """Build the kernels, check them and the networks against the CPU, and time them beside their peers.

    Includes TensorRT where it is installed. Fails if any result differs.
    """
    from point_perception.ops.cuda.device import find_gpu
    from point_perception.ops.cuda.library import load_library

    print(f"GPU: {find_gpu().name}", flush=True)
    load_library()
    from point_perception.engines.gpu_check import check_gpu
    from point_perception.engines.rows import report

    for line in report(check_gpu(settings, scans)):
        print(line, flush=True)
