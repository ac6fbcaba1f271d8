"""Models as users store them, with this release or an earlier one."""

import json

import pytest
import torch
from safetensors.torch import save_file

import point_perception as pp
from point_perception.models.catalogue import find_manifest, model_names
from point_perception.models.loading import build_network
from point_perception.models.manifest import Manifest


def test_weights_from_before_a_key_existed_keep_their_own_network(tmp_path, street):
    older = find_manifest("pointnet2-lite").model_dump(mode="json", exclude={"recipe"})
    del older["network"]["context"], older["input"]["thin"], older["input"]["features"][-1]
    state = build_network(Manifest.model_validate(older)).state_dict()
    save_file(state, tmp_path / "mine.safetensors", {"manifest": json.dumps(older)})
    model = tmp_path / "mine.safetensors"
    torch.testing.assert_close(pp.load_model(model).state_dict(), state)
    assert pp.Pipeline(detector=None, segmenter=model, backend="cpu")(street.points).labels.any()


@pytest.mark.parametrize("name", model_names())
def test_every_model_can_be_extended(tmp_path, name):
    (tmp_path / "mine.yaml").write_text(f"extends: {name}\nname: mine")
    assert find_manifest(tmp_path / "mine.yaml") == find_manifest(name).model_copy(update={"name": "mine"})
