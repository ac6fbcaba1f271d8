"""The training loop, for one process or for several under torchrun."""

import math
import os
import time
from collections import Counter
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from importlib.util import find_spec
from typing import Any

import torch
from rich.console import Console
from rich.progress import track
from torch import distributed, nn
from torch.utils.data import DataLoader

from point_perception.errors import PerceptionError
from point_perception.ops.threads import thread_count
from point_perception.training.batches import Batch
from point_perception.training.job import Job
from point_perception.training.objective import first_round, learning_rate, losses_of, make_optimisers
from point_perception.training.run_folder import BEST, LAST, TEACHER, RunFolder
from point_perception.training.validation import validate

_SAVE_EVERY_SECONDS = 60
_LOG_EVERY = 100
_VALIDATIONS = 10


def train(job: Job) -> dict[str, float]:
    """Train, or go on where the same job stopped. Returns the held-out figures of the weights that were kept."""
    with processes() as (device, rank, world):
        return Trainer(job, device, rank, world).run()


@contextmanager
def processes() -> Iterator[tuple[torch.device, int, int]]:
    """This process's device, its rank and the number of processes."""
    world, gpu = int(os.environ.get("WORLD_SIZE", "1")), torch.cuda.is_available()
    device = torch.device("cuda", int(os.environ.get("LOCAL_RANK", "0"))) if gpu else torch.device("cpu")
    if gpu:
        torch.cuda.set_device(device)
    if world > 1:
        distributed.init_process_group("nccl" if gpu else "gloo")
    try:
        yield device, distributed.get_rank() if world > 1 else 0, world
    finally:
        if world > 1:
            distributed.destroy_process_group()


class Trainer:
    """One process of a run. Only rank 0 writes."""

    def __init__(self, job: Job, device: torch.device, rank: int, world: int) -> None:
        self.job, self.device, self.rank, self.manifest = job, device, rank, job.manifest()
        self.batches, scenes, self.held_out = job.batches(self.manifest, rank)
        self.folder, recipe, frames = scenes.folder, self.manifest.recipe, scenes.frames
        self.steps = recipe.steps or math.ceil(recipe.epochs * len(frames) / (recipe.batch * world))
        identity = {"frames": frames, "seed": job.seed, "length": self.steps, "start": job.fine_tune}
        self.out = RunFolder(
            job.out, self.manifest, identity | {"borrowing": bool(job.borrow), "teacher": bool(job.teacher)}
        )
        self.network = job.network(self.manifest).to(device).train()
        self.optimisers = make_optimisers(self.network, recipe)
        self.step, self.best = 0, dict[str, float]()
        if state := self.out.resume():
            self.step, self.best = state["step"], state["best"]
            self.network.load_state_dict(state["network"])
            for optimiser, saved in zip(self.optimisers, state["optimisers"], strict=True):
                optimiser.load_state_dict(saved)
        self.replicas = nn.parallel.DistributedDataParallel(self.network) if world > 1 else self.network
        # Features drop to BF16 on GPUs that have it. Coordinates and the output layers stay FP32.
        self.mixed = device.type == "cuda" and torch.cuda.get_device_capability(device) >= (8, 0)
        self.console = Console(stderr=True, quiet=rank > 0, markup=False)
        self.curves: Any = None

    def run(self) -> dict[str, float]:
        """Train to the last step."""
        self._save()
        if self.rank == 0 and find_spec("tensorboard"):
            from torch.utils.tensorboard import SummaryWriter

            self.curves = SummaryWriter(str(self.job.out / "curves"), purge_step=self.step + 1)
        sums: Counter[str] = Counter()
        saved_at, summed, interval = time.monotonic(), 0, math.ceil(self.steps / _VALIDATIONS)
        title = f"Training {self.manifest.name}"
        for batch in track(self._remaining(), title, self.steps, completed=self.step, console=self.console):
            sums.update(self.learn(batch.to(self.device)))
            self.step, summed = self.step + 1, summed + 1
            checking = self.step % interval == 0 or self.step == self.steps
            if self.rank == 0 and (checking or self.step % _LOG_EVERY == 0):
                self._report("loss", {name: total / summed for name, total in sums.items()})
                sums, summed = Counter(), 0
            if self.rank == 0 and checking:
                self._validate()
            if checking or time.monotonic() - saved_at > _SAVE_EVERY_SECONDS:
                self._save()
                saved_at = time.monotonic()
        if self.curves:
            self.curves.close()
        return self.best

    def learn(self, batch: Batch) -> dict[str, float]:
        """One update of the weights. Returns the losses."""
        recipe = self.manifest.recipe
        torch.manual_seed((self.job.seed << 40) + (self.rank << 28) + self.step)
        with torch.autocast(self.device.type, torch.bfloat16, enabled=self.mixed):
            out = self.replicas(batch.points)
        losses = losses_of(out, batch, recipe)
        self.network.zero_grad()
        torch.stack(list(losses.values())).sum().backward()
        if not nn.utils.clip_grad_norm_(self.network.parameters(), recipe.gradient_norm, foreach=True).isfinite():
            raise PerceptionError(f"training diverged at step {self.step}: lower the recipe's learning_rate")
        for optimiser in self.optimisers:
            for group in optimiser.param_groups:
                group["lr"] = learning_rate(recipe, self.step, self.steps)
            optimiser.step()
        return {name: loss.item() for name, loss in losses.items()}

    def _remaining(self) -> Iterator[Batch]:
        """The batches from this step on."""
        first = first_round(self.manifest.recipe, self.steps)
        yield from self._batches_until(first)
        if self.step < self.steps and self.manifest.task == "segmentation" and self.job.borrow and not self.job.teacher:
            if self.rank == 0 and self.step == first:
                self.out.save_weights(TEACHER, self.network)
            if distributed.is_initialized():
                distributed.barrier()
            self.batches = replace(self.job, teacher=str(self.out.path / TEACHER)).batches(self.manifest, self.rank)[0]
        yield from self._batches_until(self.steps)

    def _batches_until(self, end: int) -> DataLoader[Batch]:
        workers = 0 if self.device.type == "cpu" and thread_count() <= 2 else min(thread_count() // 2, 4)
        # From Python 3.14 on, the default start would pickle the object bank and the teacher for each worker.
        steps, start = range(self.step, end), "fork" if workers else None
        return DataLoader(self.batches, None, sampler=steps, num_workers=workers, multiprocessing_context=start)

    def _validate(self) -> None:
        """Keep the best of the last quarter's checkpoints; an earlier one that beats them on a few frames is luck."""
        weights = self.out.save_weights(LAST, self.network)
        figures = validate(weights, self.manifest, self.folder, self.held_out) if self.held_out else {}
        if figures:
            self._report("held_out", figures)
            self.console.print(f"step {self.step}, held out: " + ", ".join(f"{k} {v:.1f}" for k, v in figures.items()))
        if figures.get("score", 0) >= self.best.get("score", 0):
            self.best = figures if self.step > 0.75 * self.steps else {}
            self.out.save_weights(BEST, self.network)

    def _report(self, kind: str, figures: dict[str, float]) -> None:
        figures = {f"{kind}/{name}": value for name, value in figures.items()}
        self.out.log(self.step, figures)
        if self.curves:
            for name, value in figures.items():
                self.curves.add_scalar(name, value, self.step)

    def _save(self) -> None:
        if self.rank == 0:
            state = {"step": self.step, "best": self.best, "network": self.network.state_dict()}
            self.out.save_state(state | {"optimisers": [optimiser.state_dict() for optimiser in self.optimisers]})
