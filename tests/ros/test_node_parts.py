"""The parts of the node that need no ROS."""

from pathlib import Path
from queue import Queue

import pytest

import point_perception
from point_perception.documents import read_yaml
from point_perception.pipeline.mounting import Mounting
from point_perception.ros.health import WINDOW, Health, InputState, Level
from point_perception.ros.options import NodeOptions
from point_perception.ros.worker import NewestWorker

CONFIG = Path(point_perception.__file__).parents[1] / "config"
LEVEL = Mounting(1.734, 0.5, -2.0, "estimated")
SOURCE = InputState("/points", publishers=1)


def test_the_worker_takes_the_newest_and_says_what_it_drops():
    started, go = Queue(), Queue()
    worker = NewestWorker(lambda item: (started.put(item), go.get()))
    assert not worker.offer(1)
    assert started.get(timeout=30) == 1
    assert [worker.offer(item) for item in (2, 3, 4)] == [False, True, True]
    go.put(None)
    assert started.get(timeout=30) == 4
    go.put(None)
    worker.stop()
    assert started.empty()


class Clock:
    now = 100.0

    def __call__(self):
        return self.now


def running(gpu_unused=False, mounting=LEVEL):
    """Ten seconds at 10 Hz."""
    clock = Clock()
    health = Health({"backend": "cpu", "backend_reason": "no nvcc"}, gpu_unused, clock)
    for index in range(100):
        clock.now += 0.1001
        health.count("received")
        health.processed({"latency": 90.0 if index == 80 else 50.0, "decode": 1.0}, mounting)
    return health, clock


def test_a_healthy_report():
    level, message, values = running()[0].report(SOURCE, 2)
    assert (level, message) == (Level.OK, "running")
    expected = {"input_rate_hz": "10.0", "output_rate_hz": "10.0", "processed": "100", "dropped": "0"}
    expected |= {"latency_ms": "50.00", "latency_max_ms": "90.00", "decode_ms": "1.00", "sensor_height_m": "1.73"}
    assert expected.items() <= values.items()


@pytest.mark.parametrize(
    ("source", "level", "words"),
    [
        (InputState("/points"), Level.WARN, "no input: nothing publishes /points"),
        (SOURCE, Level.WARN, "no input: /points has a publisher"),
        (InputState("/points", False, 1, 1), Level.WARN, "FASTRTPS_DEFAULT_PROFILES_FILE"),
        (InputState("/points", True, 1, 1), Level.ERROR, "set input_reliability to auto"),
    ],
)
def test_silence_names_its_likely_cause(source, level, words):
    health, clock = running()
    clock.now += 2.1
    report = health.report(source, 2)
    assert report.level == level
    assert words in report.message


def test_faults_come_worst_first_and_pass_but_stay_counted():
    health, clock = running()
    health.count("lost", 7)
    health.refused("no x")
    level, message, _ = health.report(SOURCE, 2)
    assert level == Level.ERROR
    assert message.startswith("cloud refused: no x; clouds go missing")
    assert "CYCLONEDDS_URI" in message
    clock.now += WINDOW + 0.1
    health.count("received")
    level, _, values = health.report(SOURCE, 2)
    assert (level, values["lost"], values["refused"]) == (Level.OK, "7", "1")


def test_an_unused_gpu_and_a_missing_ground_are_warnings():
    level, message, _ = running(True, Mounting(1.7, 0, 0, "assumed"))[0].report(SOURCE, 2)
    assert level == Level.WARN
    assert "a GPU goes unused (no nvcc)" in message
    assert "no ground found" in message


def test_the_parameter_file_lists_every_default():
    (section,) = read_yaml(CONFIG / "perception.yaml").values()
    listed = section["ros__parameters"]
    defaults = NodeOptions().model_dump(mode="json")
    assert listed.keys() == defaults.keys()
    for name, default in defaults.items():
        assert listed[name] in (("auto", "none") if default is None else (default,)), name
