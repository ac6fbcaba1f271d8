"""Published-size 3DSSD on the CPU, beside the same layers as the paper writes them."""

import shlex
import subprocess
import tempfile
from collections.abc import Iterator
from functools import partial
from pathlib import Path

import numpy as np
import torch

from point_perception.backends.cpu import CpuBackend
from point_perception.benchmark.operators import resized
from point_perception.benchmark.timing import Line, side_by_side
from point_perception.engines.gpu_check import write_untrained
from point_perception.engines.peers import as_published
from point_perception.engines.rows import Timing
from point_perception.errors import PerceptionError
from point_perception.models.catalogue import find_manifest, find_model
from point_perception.models.loading import load_model
from point_perception.ops.cpu.arrays import F32
from point_perception.ops.layer import HAS_BF16

_GOALS = {"fp32": 4, "bf16": 8}
_PLAIN = "plain PyTorch layers"


def network_lines(points: F32, checkpoint: Path | None, peer_command: str | None, seconds: float) -> Iterator[Line]:
    """On 16,384 points of the front view. Without a checkpoint, the weights are random."""
    front = points[np.abs(points[:, 1]) < points[:, 0]]
    batch = np.random.default_rng(0).permutation(resized(front if len(front) else points, 16_384))[None]
    precisions = ("fp32", "bf16") if HAS_BF16 else ("fp32",)
    with tempfile.TemporaryDirectory() as scratch:
        source = find_model(checkpoint or write_untrained(find_manifest("3dssd"), Path(scratch, "3dssd.safetensors")))
        backends = {precision: CpuBackend({"detector": source}, precision) for precision in precisions}
        plain = torch.inference_mode()(as_published(load_model(source)))
    runs = {precision: partial(backend.infer, {"detector": batch}) for precision, backend in backends.items()}
    timings = side_by_side({**runs, _PLAIN: partial(plain, torch.from_numpy(batch))}, 3 * seconds)
    peers = {_PLAIN: timings[_PLAIN]} | ({"--peer": _run_peer(peer_command)} if peer_command else {})
    for precision in precisions:
        for peer, theirs in peers.items():
            yield Line(f"Published 3DSSD, {precision.upper()}", timings[precision], _GOALS[precision], peer, theirs)


def _run_peer(command: str) -> Timing:
    done = subprocess.run(shlex.split(command), capture_output=True, text=True, check=False)
    try:
        done.check_returncode()
        milliseconds = float(done.stdout.split()[-1])
    except (subprocess.CalledProcessError, IndexError, ValueError) as error:
        said = (done.stderr.strip() or done.stdout.strip() or "nothing").splitlines()[-1]
        raise PerceptionError(
            f"the --peer command must succeed and print milliseconds last; it said: {said}"
        ) from error
    return Timing(milliseconds, milliseconds)
