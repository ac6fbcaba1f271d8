"""Models as users store them, with this release or an earlier one."""

import json

import pytest
import torch
from safetensors.torch import save_file

import point_perception as pp
from point_perception.models.catalogue import find_manifest, find_model, model_names
from point_perception.models.loading import build_network
from point_perception.models.manifest import Manifest


@pytest.mark.parametrize("file", ["mine.safetensors", "mine.yaml"])
def test_weights_from_before_a_key_existed_keep_their_own_network(tmp_path, street, file):
    older = find_manifest("pointnet2-lite").model_dump(mode="json", exclude={"recipe"})
    del older["network"]["context"], older["input"]["thin"], older["input"]["features"][-1]
    state = build_network(Manifest.model_validate(older)).state_dict()
    save_file(state, tmp_path / "mine.safetensors", {"manifest": json.dumps(older)})
    (tmp_path / "mine.yaml").write_text("extends: pointnet2-lite\nweights: mine.safetensors")
    model = tmp_path / file
    torch.testing.assert_close(pp.load_model(model).state_dict(), state)
    assert pp.Pipeline(detector=None, segmenter=model, backend="cpu")(street.points).labels.any()


@pytest.mark.parametrize("name", model_names())
def test_every_model_can_be_extended(tmp_path, name):
    (tmp_path / "mine.yaml").write_text(f"extends: {name}\nname: mine")
    assert find_manifest(tmp_path / "mine.yaml") == find_manifest(name).model_copy(update={"name": "mine"})


def test_a_manifest_that_names_no_weights_has_those_of_the_model_it_extends(tmp_path):
    (tmp_path / "mine.yaml").write_text("extends: 3dssd-lite\nboxes: {limit: 5}")
    assert find_model(tmp_path / "mine.yaml").weights == find_model("3dssd-lite").weights
    (tmp_path / "mine.yaml").write_text("extends: 3dssd-lite\nweights: 3dssd-lite.safetensors")
    with pytest.raises(pp.PerceptionError, match="do not exist"):
        find_model(tmp_path / "mine.yaml")
