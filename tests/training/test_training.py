"""`train`, on small KITTI and SemanticKITTI folders made from simulated scans."""

import json
import os
import socket
import subprocess
import sys
import time
from dataclasses import replace

import numpy as np
import pytest
import torch

import point_perception as pp
from point_perception.cli.app import main
from point_perception.evaluation.kitti import KittiFolder
from point_perception.evaluation.semantickitti import RAW_IDS
from point_perception.geometry import points_in_boxes
from point_perception.models.catalogue import find_manifest
from point_perception.models.checkpoints import read_weights
from point_perception.models.recipe import Recipe
from point_perception.simulation import simulate_drive
from point_perception.training.extra_scenes import ModelLabelledScenes
from point_perception.training.job import Job
from point_perception.training.loop import Trainer
from point_perception.training.objective import learning_rate

CALIBRATION = """P2: 720 0 610 0 0 720 173 0 0 0 1 0
R0_rect: 1 0 0 0 1 0 0 0 1
Tr_velo_to_cam: 0 -1 0 0 0 0 -1 0 1 0 0 0
"""


@pytest.fixture(scope="module")
def data(tmp_path_factory):
    """One folder in both layouts, with four frames from different streets."""
    root = tmp_path_factory.mktemp("data")

    def write(name, content):
        (root / name).parent.mkdir(parents=True, exist_ok=True)
        (root / name).write_bytes(content.encode() if isinstance(content, str) else content.tobytes())

    write("ImageSets/train.txt", "".join(f"{seed:06}\n" for seed in range(4)))
    for seed in range(4):
        scan, frame = next(simulate_drive(1, seed)), f"{seed:06}"
        write(f"training/velodyne/{frame}.bin", scan.points)
        write(f"training/calib/{frame}.txt", CALIBRATION)
        objects = (
            KittiFolder(root, "train").calibration(frame).to_objects(scan.boxes, scan.classes, np.ones(len(scan.boxes)))
        )
        objects.values[:, :2] = 0
        write(f"training/label_2/{frame}.txt", objects.to_text())
        write(f"sequences/{seed:02}/velodyne/000000.bin", scan.points)
        write(f"sequences/{seed:02}/labels/000000.label", np.uint32([ids[0] for ids in RAW_IDS.values()])[scan.labels])
    return root


def train(*arguments):
    with pytest.raises(SystemExit) as stop:
        main(["train", *map(str, arguments)])
    return stop.value.code


def with_adamw(name, folder, **more):
    """The model with a short recipe that every supported torch can run."""
    manifest = find_manifest(name)
    manifest = manifest.model_copy(update={"recipe": manifest.recipe.model_copy(update={"optimiser": "adamw"} | more)})
    (folder / "m.yaml").write_text(manifest.model_dump_json())
    return folder / "m.yaml"


@pytest.mark.parametrize("name", ["3dssd", "3dssd-lite"])
def test_boxes_stay_on_their_points_through_augmentation(data, name):
    job = Job(name, data, data / "unused", classes=("Car",), batch=4, borrow=data)
    batches = job.batches(job.manifest(), 0)[0]
    batch = batches[0]
    assert torch.equal(batch.points, batches[0].points)
    assert not torch.equal(batch.points, batches[1].points)
    for points, boxes, classes in zip(batch.points.numpy(), *(t.numpy() for t in batch.truth), strict=True):
        cars = boxes[classes == 0]
        assert len(set(points_in_boxes(points, cars, 0.1)) - {-1}) >= 0.9 * len(cars)
        bottoms = cars[:, 2] - cars[:, 5] / 2 + job.manifest().input.sensor_height
        assert (np.abs(bottoms) < 0.5 + 0.04 * np.hypot(cars[:, 0], cars[:, 1])).all()  # The scene is tilted a little.
    assert (batch.truth.classes == 0).sum() >= 8


@pytest.mark.parametrize(("role", "name"), [("detector", "3dssd-lite"), ("segmenter", "pointnet2-lite")])
def test_what_train_writes_runs(data, tmp_path, street, role, name):
    classes = "Car" if role == "detector" else "road,car,building"
    out = tmp_path / "run"
    assert not train(with_adamw(name, tmp_path), data, "--out", out, "--steps", 2, "--batch", 1, "--classes", classes)
    for model in (out, out / "model.yaml", out / "model.safetensors"):
        assert find_manifest(model).class_names == tuple(classes.split(","))
    assert len(pp.Pipeline(backend="cpu", **{role: out})(street.points).labels) == len(street.points)
    assert "held_out/score" in json.loads((out / "log.jsonl").read_text().splitlines()[-1])


def test_a_segmenters_second_round_learns_from_scans_that_its_first_labels(data, tmp_path):
    job = Job(
        str(with_adamw("pointnet2-lite", tmp_path, second_round=0.5)), data, tmp_path / "run", borrow=data, steps=2
    )
    trainer = Trainer(replace(job, batch=1), torch.device("cpu"), 0, 1)
    assert not any(isinstance(source, ModelLabelledScenes) for source, _ in trainer.batches.others)
    trainer.run()
    (labelled,) = (source for source, _ in trainer.batches.others if isinstance(source, ModelLabelledScenes))
    assert (labelled.read("000000").labels == trainer.manifest.class_names.index("car")).sum() > 100
    teacher, last = (read_weights(tmp_path / f"run/{name}.safetensors") for name in ("teacher", "last"))
    assert not torch.equal(teacher["class_output.linear.weight"], last["class_output.linear.weight"])


def test_the_schedule_starts_again_in_the_second_round():
    recipe = Recipe(schedule="cosine", learning_rate=1, second_round=0.4)
    rates = [learning_rate(recipe, step, 10_000) for step in (100, 5_999, 6_100, 9_999)]
    assert rates == pytest.approx([1, 0, 1, 0], abs=0.01)


def test_a_run_that_was_saved_before_a_key_existed_resumes(data, tmp_path):
    job = Job("pointnet2", data, tmp_path / "run", steps=5)
    folder = Trainer(job, torch.device("cpu"), 0, 1).out
    older = json.loads(folder.job["manifest"])
    del older["input"]["thin"], older["network"]["context"], older["recipe"]["second_round"]
    folder.path.mkdir()
    torch.save({"step": 3, "job": folder.job | {"manifest": json.dumps(older)}}, folder.path / "state.pt")
    assert folder.resume()["step"] == 3


def test_fine_tuning_keeps_what_the_checkpoint_knows(data):
    job = Job("3dssd-lite", data, data / "unused", classes=("Tram", "Car"), fine_tune=True)
    tuned, shipped = job.network(job.manifest()).state_dict(), pp.load_model("3dssd-lite").state_dict()
    assert torch.equal(tuned["head.0.linear.weight"], shipped["head.0.linear.weight"])
    assert torch.equal(tuned["class_output.linear.weight"][1], shipped["class_output.linear.weight"][0])


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3dssd", "pointnet2", "3dssd-lite", "pointnet2-lite"])
def test_a_step_in_mixed_precision_has_about_the_losses_of_fp32(data, tmp_path, name):
    """The CPU's autocast stands in for a GPU's."""
    model = tmp_path / "m.yaml"
    model.write_text(f"extends: {name}\nrecipe: {{share: 0.125, batch: 2, learning_rate: 1.0e-9}}")
    job = Job(str(model), data, tmp_path / "run", classes=("Car",) if "3dssd" in name else ("road", "car"))
    trainer = Trainer(replace(job, fine_tune="lite" in name), torch.device("cpu"), 0, 1)
    batch = trainer.batches[0]
    full = sum(trainer.learn(batch).values())
    trainer.mixed = True
    mixed = sum(trainer.learn(batch).values())
    assert mixed != full
    assert mixed == pytest.approx(full, rel=0.2)


def test_refusals(data, tmp_path, capsys):
    (tmp_path / "notes.txt").write_text("mine")
    for arguments, message in (
        (("--out", tmp_path, "--classes", "Car"), "holds other files"),
        (("--out", tmp_path / "a", "--classes", "car"), "have no 'car'"),
        (("--out", tmp_path / "a", "--hold-out", "99"), "no drive '99'"),
        (("--out", tmp_path / "a", "--fine-tune"), "no weights to fine-tune"),
    ):
        assert train("3dssd", data, *arguments) == 1
        assert message in capsys.readouterr().err
    assert [file.name for file in tmp_path.iterdir()] == ["notes.txt"]


@pytest.mark.slow
def test_a_killed_run_resumes_to_the_same_weights(data, tmp_path):
    def command(out, steps=10):
        options = ["--out", tmp_path / out, "--steps", steps, "--batch", 1, "--classes", "Car"]
        return [sys.executable, "-m", "point_perception", "train", "3dssd-lite", data, *map(str, options)]

    def steps_done():
        state = tmp_path / "killed/state.pt"
        return torch.load(state)["step"] if state.exists() else 0

    with subprocess.Popen(command("killed")) as child:
        while child.poll() is None and steps_done() < 2:
            time.sleep(0.02)
        child.kill()
    assert 2 <= steps_done() < 10
    for out in ("killed", "whole"):
        subprocess.run(command(out), check=True)
    assert (tmp_path / "killed/last.safetensors").read_bytes() == (tmp_path / "whole/last.safetensors").read_bytes()
    assert list((tmp_path / "whole/curves").glob("events.*"))
    assert "differs in its" in subprocess.run(command("whole", 11), capture_output=True, text=True).stderr


@pytest.mark.slow
def test_worker_processes_prepare_the_same_batches_also_with_a_teacher(data, tmp_path, monkeypatch):
    job = Job("pointnet2-lite", data, tmp_path, borrow=data, teacher="pointnet2-lite", steps=3, batch=2)
    trainer = Trainer(job, torch.device("cpu"), 0, 1)
    monkeypatch.setattr("point_perception.training.loop.thread_count", lambda: 4)
    expected = [trainer.batches[step] for step in range(3)]
    torch.testing.assert_close(list(trainer._batches_until(3)), expected, rtol=0, atol=0)


@pytest.mark.slow
def test_two_processes_stay_in_step(data, tmp_path):
    (tmp_path / "rank.py").write_text(
        f"""
import torch
from pathlib import Path
from point_perception.training import job, loop

with loop.processes() as (device, rank, world):
    short = job.Job("3dssd-lite", Path({str(data)!r}), Path("run"), classes=("Car",), steps=3, batch=1)
    trainer = loop.Trainer(short, device, rank, world)
    first = next(trainer.network.parameters()).detach().clone()
    trainer.run()
    torch.save((first, trainer.batches[0].points, list(trainer.network.parameters())), f"{{rank}}.pt")
"""
    )
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = str(probe.getsockname()[1])
    torchrun = [sys.executable, "-m", "torch.distributed.run", "--nproc-per-node=2", "--master-addr=127.0.0.1"]
    environment = os.environ | {"GLOO_SOCKET_IFNAME": "lo", "CUDA_VISIBLE_DEVICES": ""}
    subprocess.run([*torchrun, "--master-port", port, "rank.py"], cwd=tmp_path, env=environment, check=True)
    (first, points, ours), (_, other_points, theirs) = (torch.load(tmp_path / f"{rank}.pt") for rank in (0, 1))
    assert not torch.equal(points, other_points)
    assert not torch.equal(first, ours[0])
    torch.testing.assert_close(ours, theirs, atol=0, rtol=0)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["3dssd", "pointnet2"])
def test_published_layers_overfit_a_few_frames(data, tmp_path, name):
    """At full width, with F-FPS and the published losses, on an eighth of the points so that it is quick."""
    (tmp_path / "m.yaml").write_text(f"extends: {name}\nrecipe: {{share: 0.125, batch: 2, steps: 1000}}")
    trainer = Trainer(Job(str(tmp_path / "m.yaml"), data, tmp_path / "run"), torch.device("cpu"), 0, 1)
    batch = max((trainer.batches[step] for step in range(20)), key=lambda b: (b.truth.classes >= 0).sum())
    losses = [trainer.learn(batch) for _ in range(60)]
    assert len(losses[0]) == (7 if name == "3dssd" else 2)
    assert np.median([sum(step.values()) for step in losses[-10:]]) < 0.25 * sum(losses[0].values())
