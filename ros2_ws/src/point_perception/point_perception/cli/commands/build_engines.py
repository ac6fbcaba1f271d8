"""`point-perception build-engines`."""

from pathlib import Path
from typing import Annotated

import typer

from point_perception.cli import replay_options as option
from point_perception.cli.options import with_settings
from point_perception.pipeline.settings import Settings

_INPUTS = "Bags, cloud files or folders to compare on; the engines are then built anew. Default: simulated scans."


@with_settings
def build_engines(
    settings: Settings,
    inputs: Annotated[list[Path] | None, typer.Argument(help=_INPUTS)] = None,
    topic: option.Topic = None,
    scans: Annotated[int, typer.Option(help="How many scans to compare on.", min=1, metavar="N")] = 20,
    beside_manifests: Annotated[
        bool, typer.Option("--beside-manifests", help="Store in the checkout's engines/, not in the cache.")
    ] = False,
    onnx: Annotated[Path | None, typer.Option(help="Only write the ONNX graphs. Needs no GPU.", metavar="DIR")] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace engines that are still current.")] = False,
) -> None:
    """Build TensorRT engines for this GPU, and keep those that give the CPU's results.

    With precision 'auto' it builds FP16, and FP32 only for a model whose FP16 engine fails.
    """
    if onnx:
        from point_perception.engines.build import write_onnx

        for path in write_onnx(settings, onnx, overwrite):
            print(path)
        return

    from point_perception.backends.tensorrt.cache import engine_folder
    from point_perception.backends.tensorrt.toolchain import find_toolchain

    toolchain = find_toolchain()  # Before the slow imports, so that a missing GPU is told at once.
    from point_perception.engines import build
    from point_perception.engines.scans import recorded_scans, simulated_scans
    from point_perception.evaluation.terminal import Bars

    clouds = recorded_scans(inputs, scans, topic, settings.intensity_field) if inputs else simulated_scans(scans)
    folder, again = engine_folder(beside_manifests), overwrite or bool(inputs)
    with Bars() as bars:
        for line in build.build_engines(settings, toolchain, clouds, folder, again, bars):
            print(line, flush=True)
