"""QoS, large clouds, overload and sim time, on real rclpy."""

import timeit

import numpy as np
import pytest
from ros_rig import Inbox, boxes_in, cloud_of, transform_message, until

from point_perception.io import messages
from point_perception.simulation import Lidar


def subscribed(reliability):
    return lambda status: status.values["input_reliability"] == reliability


def counts(status):
    return {name: int(status.values[name]) for name in ("received", "processed", "dropped", "lost", "refused")}


def counts_since(node, before):
    """The change in the node's counts, once it has nothing in hand."""

    def idle(status):
        now = counts(status)
        return now["received"] == now["processed"] + now["dropped"] + now["refused"]

    return {name: count - before.get(name, 0) for name, count in counts(node.status(idle)).items()}


def test_the_subscription_follows_publishers_as_they_come_and_go(node, street):
    small = street.points[::100]
    best_effort = node.connect("labeled_cloud", reliable=False)
    assert best_effort.ask(cloud_of(small, 1))["labeled_cloud"].width == len(small)
    reliable = node.connect("labeled_cloud")
    assert reliable.ask(cloud_of(small, 2))["labeled_cloud"].width == len(small)
    assert node.status().values["input_reliability"] == "best_effort"
    node.peer.destroy(best_effort.publisher)
    node.status(subscribed("reliable"))
    reliable.settle()
    assert reliable.ask(cloud_of(small, 3))["labeled_cloud"].width == len(small)


def test_a_stated_reliability_is_kept_and_a_mismatch_is_named(node, change):
    change("input_reliability", "best_effort")
    node.connect()
    assert node.status().values["input_reliability"] == "best_effort"
    change("input_reliability", "reliable")
    node.peer.publisher(node.input, messages.CLOUD, reliable=False)
    status = node.status(lambda status: "is best effort" in status.message)
    assert (status.level, status.values["input_reliability"]) == (status.ERROR, "reliable")


@pytest.mark.parametrize("reliable", [True, False])
def test_both_kinds_of_subscriber_receive_whole_scans(node, street, reliable):
    outputs = node.connect("labeled_cloud", "markers", listen_reliably=reliable).ask(cloud_of(street.points))
    assert outputs["labeled_cloud"].width == len(street.points)
    assert len(boxes_in(outputs["markers"]))


def test_an_unconfigured_reliable_publishers_8_mb_clouds_all_arrive(node, street):
    layout = {"names": ["x", "y", "z", "intensity"], "formats": ["f4"] * 4, "offsets": [0, 4, 8, 16], "itemsize": 32}
    data = messages.serialize(cloud_of(np.resize(street.points, (2**18, 4)), layout=layout))
    assert len(data) > 8 * 2**20
    link = node.connect()
    before = counts_since(node, {})
    node.peer.stream(link.publisher, data, range(1, 21), 0.1)
    link.inboxes["markers"].stamped(20)
    change = counts_since(node, before)
    assert (change["received"], change["lost"], change["refused"]) == (20, 0, 0)


def test_clouds_lost_by_best_effort_are_counted_and_the_remedy_is_named(node, street):
    link = node.connect(reliable=False)
    before = counts_since(node, {})
    # 16 MB overruns the sender's default shared memory 30 times over. A gap shows once a later cloud arrives.
    node.peer.stream(link.publisher, messages.serialize(cloud_of(np.resize(street.points, (10**6, 4)))), range(1, 9), 0)
    link.settle()
    status = node.status(lambda status: "go missing" in status.message)
    assert counts(status)["lost"] > before["lost"]
    assert "FASTRTPS_DEFAULT_PROFILES_FILE" in status.message
    assert "CYCLONEDDS_URI" in status.message


@pytest.mark.slow
def test_three_times_too_many_clouds_for_20_seconds(node, pipeline, street):
    link, points = node.connect(), street.points[::4]
    inbox, cloud = link.inboxes["markers"], cloud_of(points)
    period = min(timeit.repeat(lambda: pipeline(points), number=1, repeat=5)) / 3  # Sets the pace; nothing is judged.
    before, sent = counts_since(node, {}), round(20 / period)
    answered = node.peer.stream(link.publisher, messages.serialize(cloud), range(1, sent + 1), period)
    until(lambda: sent in inbox.stamps(), "the last cloud's result")
    stamps, change = inbox.stamps(), counts_since(node, before)
    assert stamps == sorted(set(stamps))
    assert change["dropped"] > 0
    assert change["processed"] == len(stamps)
    assert change["received"] == change["processed"] + change["dropped"]
    # Delay, counted in results: a backlog would put ever more of them between a cloud's sending and its own.
    ahead = [position - answered[stamp - 1][inbox.number] for position, stamp in enumerate(stamps)]
    assert np.median(ahead[-len(ahead) // 4 :]) <= 2


@pytest.mark.slow
def test_a_looping_bag_under_sim_time(start_node, street):
    node = start_node("looping", use_sim_time=True, output_frame="base_footprint")
    peer, points = node.peer, street.points[::4]
    static = peer.publisher("/tf_static", messages.TRANSFORMS, latched=True)
    transform = messages.serialize(transform_message("base_footprint", "lidar", Lidar().base_from_sensor))
    clock = peer.publisher("/clock", "rosgraph_msgs/msg/Clock")
    diagnostics = Inbox(peer, "/diagnostics", "diagnostic_msgs/msg/DiagnosticArray")
    peer.publish(static, transform)
    link = node.logs("ready for clouds").connect()

    passes = []
    for _ in range(3):
        peer.publish(static, transform)
        passes.append([])
        for stamp in range(100 * 10**9, 105 * 10**9 + 1, 10**9 // 2):
            cloud = cloud_of(points, stamp)
            peer.publish(
                clock, messages.serialize(messages.bag_message("rosgraph_msgs/msg/Clock", clock=cloud.header.stamp))
            )
            markers = link.ask(cloud)["markers"]
            assert Inbox.header(markers).frame_id == "base_footprint"
            passes[-1].append(boxes_in(markers).tolist())
            if len(passes[-1]) == 1:  # Just after the jump back, and with the clock standing still, timers still run.
                diagnostics.poll().clear()
                diagnostics.stamped(stamp)
    assert passes[0] == passes[1] == passes[2]
    assert passes[0][0]


@pytest.mark.slow
def test_bench_times_the_node(ros, pipeline):
    pipeline.warm_up()
    process = ros.start("-m", "point_perception", "bench", "--only", "node", "--backend", "cpu", "--seconds", 0)
    assert process.wait() == 0, process.log()
    for row in ("Through the node, 120,000 points", "the node's own", "0 of 1 dropped"):
        assert row in process.log()
