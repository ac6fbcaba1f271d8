"""Model files: what loads, what is refused, and that nothing in them runs."""

import copy
import functools
import hashlib
import http.server
import os
import sys
import threading
import types

import numpy as np
import pytest
import torch

import point_perception as pp
from point_perception.models.catalogue import find_manifest, find_model
from point_perception.models.checkpoints import weights_bytes
from point_perception.resources import WEIGHTS


class Command:
    def __init__(self, line):
        self.line = line

    def __reduce__(self):
        return os.system, (self.line,)


@pytest.fixture(scope="module")
def state():
    torch.manual_seed(0)
    return pp.load_model("3dssd").state_dict()


@pytest.mark.parametrize("zipped", [True, False])
def test_foreign_metadata_loads_and_commands_do_not_run(state, tmp_path, monkeypatch, zipped):
    library = types.ModuleType("absent_library")
    library.Log = type("Log", (dict,), {"__module__": "absent_library"})
    meta = {"best": np.float32(1.5), "log": library.Log(a=np.arange(3)), "hook": Command(f"touch {tmp_path / 'ran'}")}
    with monkeypatch.context() as patch:
        patch.setitem(sys.modules, "absent_library", library)
        content = {"meta": meta | {"CLASSES": ("Tram",)}, "state_dict": state}
        torch.save(content, tmp_path / "a.pth", _use_new_zipfile_serialization=zipped)
    torch.testing.assert_close(pp.load_model(tmp_path / "a.pth").state_dict(), state)
    assert find_manifest(tmp_path / "a.pth").class_names == ("Tram",)
    assert not (tmp_path / "ran").exists()


@pytest.mark.parametrize("suffix", [".pth", ".safetensors"])
@pytest.mark.parametrize("kept", [0, 0.5])
def test_a_truncated_file_is_named(state, tmp_path, suffix, kept):
    path = tmp_path / f"cut{suffix}"
    torch.save(state, path) if suffix == ".pth" else path.write_bytes(weights_bytes(state, find_manifest("3dssd")))
    os.truncate(path, int(kept * path.stat().st_size))
    with pytest.raises(pp.PerceptionError, match=f"cut{suffix} is damaged"):
        pp.load_model(path)


def test_other_networks_are_refused(state, tmp_path):
    torch.save(torch.nn.Linear(2, 2).state_dict(), tmp_path / "other.pth")
    with pytest.raises(pp.PerceptionError, match="not a checkpoint of 3DSSD"):
        pp.load_model(tmp_path / "other.pth")
    torch.save(state | {"head.0.linear.weight": torch.zeros(3, 3)}, tmp_path / "odd.pth")
    with pytest.raises(pp.PerceptionError, match=r"differ at head\.0\.linear\.weight"):
        pp.load_model(tmp_path / "odd.pth")


def test_a_checkpoint_for_coloured_rooms_is_no_segmenter_for_a_lidar(shared):
    with pytest.raises(pp.PerceptionError, match="takes 9 values a point"):
        pp.Pipeline(segmenter=shared / "golden/pointnet2.pth")


def test_a_download_happens_once_and_is_checked(state, tmp_path, monkeypatch):
    monkeypatch.setenv("POINT_PERCEPTION_CACHE", str(tmp_path / "cache"))
    monkeypatch.setenv("no_proxy", "127.0.0.1")
    torch.save({"state_dict": state}, tmp_path / "cars.pth")
    digest = hashlib.sha256((tmp_path / "cars.pth").read_bytes()).hexdigest()
    handler = functools.partial(http.server.SimpleHTTPRequestHandler, directory=tmp_path)
    with http.server.HTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()

        def manifest(name, sha256):
            url = f"http://127.0.0.1:{server.server_port}/{name}"
            (tmp_path / "m.yaml").write_text(f"extends: 3dssd\nweights: {{url: '{url}', sha256: '{sha256}'}}")
            return tmp_path / "m.yaml"

        try:
            with pytest.raises(pp.PerceptionError, match="discarded"):
                find_model(manifest("cars.pth", "00000000"))
            with pytest.raises(pp.PerceptionError, match="cannot download"):
                find_model(manifest("missing.pth", digest[:8]))
            assert not list((tmp_path / "cache/downloads").iterdir())
            find_model(manifest("cars.pth", digest[:8]))
        finally:
            server.shutdown()
    torch.testing.assert_close(pp.load_model(tmp_path / "m.yaml").state_dict(), state)


def test_the_published_checkpoint_has_its_published_view():
    spec = find_manifest("3dssd-kitti-car").input
    assert (spec.points, spec.max_range, spec.field_of_view, spec.sensor_height) == (16384, 70, 90, 1.73)


def test_shipped_weights_are_small_and_carry_their_architecture():
    files = sorted(WEIGHTS.glob("*.safetensors"))
    assert [file.stem for file in files] == ["3dssd-lite", "pointnet2-lite"]
    assert sum(file.stat().st_size for file in files) < 10e6
    for file in files:
        assert find_manifest(file).network == find_manifest(file.stem).network
        assert find_manifest(file).input == find_manifest(file.stem).input


@pytest.mark.parametrize(("role", "name"), [("detector", "3dssd-lite"), ("segmenter", "pointnet2-lite")])
def test_the_tuned_path_equals_the_one_that_trains(street, pipeline, role, name):
    network, batch = pp.load_model(name), torch.from_numpy(pipeline.network_inputs(street.points)[role])
    for _ in range(2):
        with torch.no_grad():
            tuned = network(batch)
        close = (tuned.logits - network(batch).logits).abs().amax(2) < 0.01
        assert close.float().mean() > 0.95  # Near ties among the seeds' scores may swap candidates.
        with torch.no_grad():
            next(network.parameters()).mul_(0.5)  # The folded layers must notice.
        network = copy.deepcopy(network) if role == "segmenter" else network
