"""Many bags: in local processes, on a Dask cluster on loopback, and interrupted."""

import socket

import pytest

from point_perception.evaluation import replay, workers
from point_perception.io.bags.writer import write_truth_bag

SCORED = ("--truth", "/truth", "--truth", "/points", "--backend", "cpu")


@pytest.fixture
def bags(scans, tmp_path):
    """Three good bags and, second in order, a bad one."""
    for name, own in (("a", scans[:2]), ("c", scans[2:3]), ("d", scans[3:])):
        write_truth_bag(tmp_path / "bags" / name, own)
    (tmp_path / "bags" / "b.mcap").write_text("not a bag")
    return tmp_path / "bags"


@pytest.fixture
def jobs_run(monkeypatch):
    """The names of the jobs begun in this process. Ctrl-C comes at the job named by `jobs_run.interrupt`."""

    class Begun(list):
        interrupt = None

    def run_job(job, *arguments):
        if job.name == begun.interrupt:
            raise KeyboardInterrupt
        begun.append(job.name)
        return real(job, *arguments)

    begun, real = Begun(), replay.run_job
    monkeypatch.setattr(replay, "run_job", run_job)
    return begun


@pytest.mark.slow
def test_processes_and_a_cluster_give_the_same_as_one_process(bags, tmp_path, command, metrics_of):
    distributed = pytest.importorskip("distributed")

    def evaluate(name, *options):
        outcome = command("evaluate", bags, "--out", tmp_path / name, *SCORED, *options)
        assert outcome.status == 1 and "b.mcap is empty or is not a bag" in outcome.err
        files = [(tmp_path / name / file).read_bytes() for file in ("detections.jsonl", "labels.zst")]
        return metrics_of(tmp_path / name) | {"latency": None}, files

    alone = evaluate("alone")
    assert alone[0]["scored"] == {"boxes": 4, "labels": 4} and alone[0]["detection"]["Car"]["bev"]["R40"]["all"] > 0
    assert evaluate("processes", "--workers", 2) == alone
    on_loopback = {"host": "127.0.0.1", "dashboard_address": "127.0.0.1:0", "worker_dashboard_address": "127.0.0.1:0"}
    with distributed.LocalCluster(
        n_workers=2, threads_per_worker=2, local_directory=tmp_path, **on_loopback
    ) as cluster:
        assert evaluate("cluster", "--cluster", cluster.scheduler_address) == alone


def test_a_cluster_that_does_not_answer(bags, tmp_path, monkeypatch, command):
    pytest.importorskip("distributed")
    monkeypatch.setattr(workers, "_CONNECT_SECONDS", 0.3)
    with socket.socket() as unused:
        unused.bind(("127.0.0.1", 0))
        address = f"tcp://127.0.0.1:{unused.getsockname()[1]}"
        outcome = command("run", bags, "--out", tmp_path / "out", "--cluster", address)
    assert outcome.status == 1 and f"no Dask scheduler answers at {address}" in outcome.err
    assert not list((tmp_path / "out").iterdir())


def test_finished_bags_survive_an_interruption_and_a_bad_bag(bags, scans, jobs_run, tmp_path, command, lines_of):
    out = tmp_path / "out"
    jobs_run.interrupt = "d"
    assert command("run", bags, "--out", out).status == 130
    assert (out / "labelled/a/metadata.yaml").is_file() and not (out / "detections.jsonl").exists()
    assert "--overwrite" in command("run", bags, "--out", out, "--min-range", "2").err

    assert "--overwrite" in command("run", bags / "c", bags / "d", "--out", out).err

    jobs_run.interrupt = None
    assert command("run", bags, "--out", out).status == 1
    assert [line["source"] for line in lines_of(out)] == ["a", "a", "c", "d"]

    write_truth_bag(tmp_path / "mended", scans[:1])
    (tmp_path / "mended/mended.mcap").replace(bags / "b.mcap")
    assert command("run", bags, "--out", out).status == 0
    assert jobs_run == ["a", "b", "c", "b", "d", "b"]
    assert [line["source"] for line in lines_of(out)] == ["a", "a", "b", "c", "d"]
    assert sorted(path.name for path in (out / "labelled").iterdir()) == ["a", "b", "c", "d"]
    assert not (out / ".unfinished").exists()


def test_a_run_is_completed_by_taking_the_bad_bag_away(bags, jobs_run, tmp_path, command, metrics_of):
    assert command("evaluate", bags, "--out", tmp_path / "out", *SCORED).status == 1
    before = metrics_of(tmp_path / "out")
    (bags / "b.mcap").unlink()
    assert command("evaluate", bags, "--out", tmp_path / "out", *SCORED).status == 0
    assert jobs_run == ["a", "b", "c", "d"]
    assert metrics_of(tmp_path / "out")["detection"] == before["detection"]
