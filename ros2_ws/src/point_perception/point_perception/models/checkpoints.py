"""Weights on disk: our safetensors files, which carry their manifest, and mmdetection3d's checkpoints."""

import json
import re
import zipfile
from collections.abc import Mapping
from pathlib import Path
from typing import TYPE_CHECKING, Any

from safetensors import SafetensorError, safe_open

from point_perception.documents import validated
from point_perception.errors import PerceptionError
from point_perception.models.manifest import Manifest, read_manifest
from point_perception.resources import MANIFESTS

if TYPE_CHECKING:
    from torch import Tensor

_MMDET3D_NAMES = (
    (r"backbone\.SA_modules\.(\d+)\.mlps\.", r"backbone.stages.\1.groups.mlps."),
    (r"backbone\.aggregation_mlps\.(\d+)\.", r"backbone.stages.\1.merge.0."),
    (r"bbox_head\.vote_module\.vote_conv\.", "vote."),
    (r"bbox_head\.vote_module\.conv_out\.", "vote_output.linear."),
    (r"bbox_head\.vote_aggregation\.", "candidates."),
    (r"bbox_head\.conv_pred\.shared_convs\.", "head."),
    (r"bbox_head\.conv_pred\.cls_convs\.", "class_branch."),
    (r"bbox_head\.conv_pred\.reg_convs\.", "box_branch."),
    (r"bbox_head\.conv_pred\.conv_cls\.", "class_output.linear."),
    (r"bbox_head\.conv_pred\.conv_reg\.", "box_output.linear."),
    (r"decode_head\.FP_modules\.(\d+)\.mlps\.", r"propagation.\1."),
    (r"decode_head\.pre_seg_conv\.", "head.0."),
    (r"decode_head\.conv_seg\.", "class_output.linear."),
    (r"\.layer(\d+)\.", r".\1."),
    (r"\.conv\.", ".linear."),
    (r"\.bn\.", ".norm."),
)


def read_weights(path: Path) -> dict[str, "Tensor"]:
    """The tensors of a checkpoint, under the names of our modules."""
    if path.suffix != ".safetensors":
        return _read_mmdet3d(path)[0]
    with _open(path, "pt") as file:
        return {name: file.get_tensor(name) for name in file.keys()}  # noqa: SIM118 - not a dict


def weights_bytes(state: Mapping[str, "Tensor"], manifest: Manifest) -> bytes:
    """A safetensors file that needs no other file to be used."""
    from safetensors.torch import save

    tensors = {name: tensor.detach().cpu().contiguous() for name, tensor in state.items()}
    return save(tensors, {"manifest": manifest.model_dump_json()})


def carried_manifest(path: Path) -> Manifest | None:
    """The manifest in a safetensors file, if it has one."""
    with _open(path, "np") as file:
        stored = (file.metadata() or {}).get("manifest")
    return validated(Manifest, json.loads(stored), str(path)) if stored else None


def manifest_of(path: Path) -> Manifest:
    """The manifest that a checkpoint carries or, for one of mmdetection3d's, implies."""
    if path.suffix == ".safetensors":
        if not (carried := carried_manifest(path)):
            raise PerceptionError(f"{path} carries no manifest: give the manifest that names it")
        return carried

    state, names = _read_mmdet3d(path)
    first, last = state.get("backbone.stages.0.groups.mlps.0.0.linear.weight"), state.get("class_output.linear.weight")
    if first is None or last is None:
        raise PerceptionError(f"{path} is not a checkpoint of 3DSSD or of PointNet++ segmentation")
    preset = read_manifest(
        MANIFESTS / ("3dssd.yaml" if "vote_output.linear.weight" in state else "pointnet2-rooms.yaml")
    )
    values, known = preset.model_dump(), {info.name: info for info in preset.classes}
    if len(names) != len(last):
        names = list(known) if len(known) == len(last) else [f"class {i + 1}" for i in range(len(last))]
    values["classes"] = [known.get(name, {"name": name}) for name in names]
    if first.shape[1] != preset.input_shape[2]:
        values["input"]["features"] = ["other"] * (first.shape[1] - 3)
    return validated(Manifest, values, str(path))


def _open(path: Path, framework: str) -> Any:
    try:
        return safe_open(path, framework)
    except SafetensorError as error:
        raise PerceptionError(f"{path} is damaged or is not a safetensors file: {error}") from error


def _read_mmdet3d(path: Path) -> tuple[dict[str, "Tensor"], list[str]]:
    """Tensors and, if recorded, class names. Nothing in the file is executed."""
    import torch

    from point_perception.models import pickles

    try:
        if zipfile.is_zipfile(path):
            with zipfile.ZipFile(path) as archive:
                if any(name.lower().endswith("constants.pkl") for name in archive.namelist()):
                    raise ValueError("it is a TorchScript program")  # torch.load would run it.
        content = torch.load(path, map_location="cpu", pickle_module=pickles, weights_only=False)
        tensors = {name: t for name, t in content.get("state_dict", content).items() if isinstance(t, torch.Tensor)}
    except Exception as error:  # A damaged pickle can raise anything.
        cause = str(error).split(". ")[0].splitlines()[0] if str(error) else type(error).__name__
        raise PerceptionError(f"{path} is damaged or is not a checkpoint: {cause}") from error

    state = {}
    for name, tensor in tensors.items():
        ours = str(name).removeprefix("module.")
        for pattern, replacement in _MMDET3D_NAMES:
            ours = re.sub(pattern, replacement, ours)
        state[ours] = tensor.flatten(1) if tensor.dim() > 2 else tensor
    for keys in (("meta", "dataset_meta", "classes"), ("meta", "CLASSES")):
        names = content
        for key in keys:
            names = names.get(key) if isinstance(names, dict) else None
        if isinstance(names, list | tuple) and all(isinstance(name, str) for name in names):
            return state, list(names)
    return state, []
