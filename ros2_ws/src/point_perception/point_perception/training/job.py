"""What a user asks of `train`, and the manifest, data and first weights that follow from it."""

from dataclasses import dataclass
from pathlib import Path

import torch
from torch import nn

from point_perception.errors import PerceptionError
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import LABEL_NAMES, SemanticKittiFolder
from point_perception.models.architecture import scaled
from point_perception.models.catalogue import find_manifest, find_model
from point_perception.models.checkpoints import read_weights
from point_perception.models.loading import build_network
from point_perception.models.manifest import ClassInfo, Manifest
from point_perception.training.batches import Batches
from point_perception.training.decoys import collect_decoys
from point_perception.training.extra_scenes import ModelLabelledScenes, SimulatedScenes
from point_perception.training.objects import collect_objects
from point_perception.training.pasting import Paster
from point_perception.training.scenes import Folder, Scenes, Source, class_indices, hold_out

_BORROWED_STREETS, _MODEL_LABELLED = 0.25, 0.35  # Shares of the scenes.


@dataclass(frozen=True)
class Job:
    """The options of the `train` command, which documents them."""

    model: str
    data: Path
    out: Path
    split: str = "train"
    hold_out: tuple[str, ...] = ()
    borrow: Path | None = None
    classes: tuple[str, ...] = ()
    fine_tune: bool = False
    steps: int | None = None
    batch: int | None = None
    seed: int = 0
    teacher: str | None = None

    def manifest(self) -> Manifest:
        """The model's manifest, with this job's classes and sizes."""
        manifest = find_manifest(self.model)
        if "other" in manifest.input.features:
            raise PerceptionError(f"{self.model} takes values that a LiDAR does not give: name its input.features")
        known = {info.name: info for info in manifest.classes}
        classes = tuple(known.get(name, ClassInfo(name=name)) for name in self.classes) or manifest.classes
        changes = {key: value for key, value in (("steps", self.steps), ("batch", self.batch)) if value}
        aliases = {name: other for name, other in manifest.recipe.aliases.items() if name not in self.classes}
        recipe = manifest.recipe.model_copy(update=changes | {"aliases": aliases})
        return manifest.model_copy(update={"classes": classes, "recipe": recipe})

    def network(self, manifest: Manifest) -> nn.Module:
        """The network to train, sized for the recipe's share of the view."""
        torch.manual_seed(self.seed)
        network = build_network(
            manifest.model_copy(update={"network": scaled(manifest.network, manifest.recipe.share)})
        )
        if self.fine_tune:
            source = find_model(self.model)
            if source.weights is None:
                raise PerceptionError(f"{self.model} has no weights to fine-tune")
            state, before = network.state_dict(), source.manifest.class_names
            for name, tensor in read_weights(source.weights).items():
                if name not in state or ("class_output" not in name and tensor.shape != state[name].shape):
                    raise PerceptionError(f"{source.weights} does not fit {manifest.name}: they differ at {name}")
                if "class_output" not in name:
                    state[name].copy_(tensor)
                else:  # A class that the checkpoint knows keeps what it learned.
                    for row, kept in enumerate(manifest.class_names):
                        state[name][row] = tensor[before.index(kept)] if kept in before else state[name][row]
        return network

    def batches(self, manifest: Manifest, rank: int) -> tuple[Batches, Scenes, list[str]]:
        """The batches of one process, the frames that they come from, and those of the same folder to validate on."""
        detection = manifest.task == "detection"
        folder: Folder = (KittiFolder if detection else SemanticKittiFolder)(self.data, self.split)
        training, held = hold_out(folder, self.hold_out)
        labelled = set(LABEL_NAMES)
        if isinstance(folder, KittiFolder):
            labelled = {name for frame in training for name in folder.objects(frame).names}
        taught = set(class_indices(manifest, labelled).tolist())
        if missing := [name for index, name in enumerate(manifest.class_names) if index not in taught]:
            raise PerceptionError(
                f"the training frames have no {missing[0]!r}: choose --classes among {', '.join(sorted(labelled))}"
            )
        if self.teacher and (detection or not self.borrow):
            raise PerceptionError("--teacher labels the scans of --borrow for a segmenter, and needs both")
        scenes = Scenes(folder, training, manifest)
        real = [scenes]
        others: list[tuple[Source, float]] = []
        objects = folder if isinstance(folder, KittiFolder) else None
        if self.borrow and detection:
            streets = SemanticKittiFolder(self.borrow, "train")
            real.append(Scenes(streets, streets.frames, manifest))
            others.append((real[-1], _BORROWED_STREETS))
        elif self.borrow:
            objects = KittiFolder(self.borrow, "train")
            if self.teacher:
                others.append((ModelLabelledScenes(objects, objects.frames, manifest, self.teacher), _MODEL_LABELLED))
        if manifest.recipe.simulated:
            others.append((SimulatedScenes(manifest), manifest.recipe.simulated))
        paster, spec = None, manifest.recipe.augmentation
        if objects and (spec.paste or spec.decoys):
            bank = collect_objects(objects, set(held))
            paster = Paster(bank + collect_decoys(real) if detection and spec.decoys else bank, manifest)
        return Batches(manifest, scenes, others, paster, (self.seed, rank)), scenes, held
