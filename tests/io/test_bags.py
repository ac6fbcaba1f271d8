"""Bags written by rosbags and by the mcap library, whole and damaged."""

import shutil
import sqlite3
from contextlib import closing

import numpy as np
import pytest
from mcap.writer import CompressionType, IndexType
from mcap.writer import Writer as McapWriter
from rosbags import rosbag1, rosbag2
from rosbags.rosbag2 import CompressionFormat, CompressionMode, StoragePlugin

from point_perception.errors import PerceptionError
from point_perception.io import messages
from point_perception.io.bags.reader import Bag
from point_perception.io.bags.writer import BagWriter
from point_perception.io.clouds import BagClouds
from point_perception.io.messages import CLOUD, bag_message
from point_perception.io.recordings import find_sources

COUNT = 12
STORE = messages.typestore()


def points(index):
    return np.random.default_rng(index).uniform(0, 50, (9000, 4)).astype(np.float32)


def stamp(index):
    return 1_700_000_000_123_456_789 + index * 10**8


def cloud(index):
    records = points(index).view([(name, "<f4") for name in ("x", "y", "z", "intensity")]).ravel()
    return messages.cloud_message(records, messages.make_header(stamp(index), "lidar"))


def ros2(path, storage, mode=CompressionMode.NONE, indices=range(COUNT)):
    writer = rosbag2.Writer(path, version=9, storage_plugin=storage)
    writer.set_compression(mode, CompressionFormat.ZSTD)
    with writer:
        connection = writer.add_connection("/points", CLOUD, typestore=STORE)
        other = writer.add_connection("/chatter", "std_msgs/msg/String", typestore=STORE)
        for index in indices:
            writer.write(other, stamp(index), messages.serialize(bag_message("std_msgs/msg/String")))
            writer.write(connection, stamp(index), messages.serialize(cloud(index)))
    return next(file for file in path.iterdir() if file.name != "metadata.yaml")


def ros1_bytes(index):
    """The same fields, after ROS 1's sequence number."""
    return bytes(4) + bytes(STORE.serialize_ros1(cloud(index), CLOUD))


def ros1(path, compression=None):
    path.mkdir()
    writer = rosbag1.Writer(path / "drive.bag")
    writer.chunk_threshold = 300_000
    if compression:
        writer.set_compression(rosbag1.Writer.CompressionFormat[compression])
    with writer:
        connection = writer.add_connection("/points", CLOUD, typestore=STORE)
        for index in range(COUNT):
            writer.write(connection, stamp(index), ros1_bytes(index))
    return path / "drive.bag"


def foreign_mcap(path, encoding="cdr", **options):
    path.mkdir()
    with (path / "drive.mcap").open("wb") as file:
        writer = McapWriter(file, chunk_size=300_000, **options)
        writer.start()
        schema = writer.register_schema(CLOUD if encoding == "cdr" else "sensor_msgs/PointCloud2", "", b"")
        channel = writer.register_channel("/points", encoding, schema)
        for index in range(COUNT):
            data = bytes(messages.serialize(cloud(index))) if encoding == "cdr" else ros1_bytes(index)
            writer.add_message(channel, stamp(index), data, stamp(index))
        writer.finish()
    return path / "drive.mcap"


BARE = {"use_statistics": False, "index_types": IndexType.NONE, "repeat_channels": False, "repeat_schemas": False}
MAKERS = {
    "mcap": lambda path: ros2(path, StoragePlugin.MCAP),
    "mcap zstd chunks": lambda path: ros2(path, StoragePlugin.MCAP, CompressionMode.STORAGE),
    "mcap zstd file": lambda path: ros2(path, StoragePlugin.MCAP, CompressionMode.FILE),
    "sqlite": lambda path: ros2(path, StoragePlugin.SQLITE3),
    "sqlite zstd file": lambda path: ros2(path, StoragePlugin.SQLITE3, CompressionMode.FILE),
    "sqlite zstd messages": lambda path: ros2(path, StoragePlugin.SQLITE3, CompressionMode.MESSAGE),
    "ros1": ros1,
    "ros1 bz2": lambda path: ros1(path, "BZ2"),
    "ros1 lz4": lambda path: ros1(path, "LZ4"),
    "foreign lz4": lambda path: foreign_mcap(path, compression=CompressionType.LZ4),
    "foreign unchunked": lambda path: foreign_mcap(path, use_chunking=False),
    "foreign without summary": lambda path: foreign_mcap(path, **BARE),
    "foreign ros1 profile": lambda path: foreign_mcap(path, "ros1"),
}


def read(path, topic=None):
    """The indices of the clouds that were read, each checked, and the problems."""
    (source,) = find_sources([path])
    with Bag(source.path) as bag:
        clouds, indices = BagClouds(bag, source.name, topic, None), []
        for each in clouds:
            indices.append((each.stamp - stamp(0)) // 10**8)
            assert (each.stamp, each.frame_id) == (stamp(indices[-1]), "lidar")
            np.testing.assert_array_equal(each.points, points(indices[-1]))
        assert clouds.problems or clouds.count == len(indices)
        return indices, clouds.problems


@pytest.mark.parametrize("kind", MAKERS)
def test_whole_bag_by_folder_by_file_and_without_metadata(tmp_path, kind):
    made = MAKERS[kind](tmp_path / "bag")
    file = made.parent.rename(tmp_path / "odd name?#%20") / made.name
    before = sorted(file.parent.iterdir())
    assert read(file.parent) == read(file) == (list(range(COUNT)), [])
    assert sorted(file.parent.iterdir()) == before
    (file.parent / "metadata.yaml").unlink(missing_ok=True)
    assert read(file.parent) == (list(range(COUNT)), [])


@pytest.mark.parametrize("kind", MAKERS)
def test_bag_cut_short_gives_what_it_holds_and_says_so(tmp_path, kind):
    """The cut is in the middle of the eighth cloud. Compressed blocks that it runs through are lost."""
    file = MAKERS[kind](tmp_path / "bag")
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * 7.5 / COUNT)])
    indices, problems = read(file.parent)
    assert indices == list(range(len(indices)))
    assert len(indices) in ((6, 7) if any(word in kind for word in ("bz2", "file", "chunks", "foreign")) else (7,))
    assert len(problems) == 1 and f"{file} is truncated" in problems[0]


@pytest.mark.parametrize("kind", ["mcap", "sqlite", "ros1", "ros1 lz4", "foreign without summary"])
def test_no_cut_crashes_or_passes_for_whole(tmp_path, kind):
    file = MAKERS[kind](tmp_path / "bag")
    whole = file.read_bytes()
    for size in [0, 5, 20, 100, 4200, *np.random.default_rng(0).integers(len(whole), size=8), len(whole) - 30]:
        file.write_bytes(whole[:size])
        try:
            indices, problems = read(file)
        except PerceptionError as error:
            assert size < 1_000_000 and ("truncated" in str(error) or "not a bag" in str(error))
        else:
            assert problems or len(indices) == COUNT


def test_sqlite_bag_cut_before_the_top_of_its_tree(tmp_path):
    """In so long a table, SQLite itself finds no row at all once the end is gone."""
    file = ros2(tmp_path / "bag", StoragePlugin.SQLITE3, indices=range(1))
    with closing(sqlite3.connect(file)) as recorder:
        for index in range(1, COUNT):
            recorder.executemany("INSERT INTO messages VALUES (NULL, 2, 0, ?)", [(bytes(3000),)] * 70)
            recorder.execute("INSERT INTO messages VALUES (NULL, 1, 1, ?)", (messages.serialize(cloud(index)),))
        recorder.commit()
    file.write_bytes(file.read_bytes()[: int(file.stat().st_size * 4.5 / COUNT)])
    indices, problems = read(file)
    assert indices == [0, 1, 2, 3] and "truncated" in problems[0]


def test_damaged_chunk_costs_only_its_own_clouds(tmp_path):
    file = foreign_mcap(tmp_path / "bag", compression=CompressionType.NONE)
    data = bytearray(file.read_bytes())
    data[len(data) * 3 // 8] ^= 0xFF
    file.write_bytes(data)
    indices, problems = read(file)
    assert indices == [0, 1, 2, *range(6, COUNT)] and "damaged" in problems[0]


def test_messages_still_in_the_write_ahead_log_are_read(tmp_path):
    file = ros2(tmp_path / "bag", StoragePlugin.SQLITE3, indices=range(2))
    with closing(sqlite3.connect(file)) as recorder:
        recorder.execute("PRAGMA journal_mode = WAL")
        recorder.execute("INSERT INTO messages VALUES (99, 1, ?, ?)", (stamp(2), messages.serialize(cloud(2))))
        recorder.commit()
        shutil.copytree(file.parent, tmp_path / "crashed")
    assert read(tmp_path / "crashed") == ([0, 1, 2], [])


@pytest.mark.parametrize("storage", [StoragePlugin.MCAP, StoragePlugin.SQLITE3])
def test_split_bag(tmp_path, storage):
    (bag := tmp_path / "renamed").mkdir()
    for index in range(COUNT):
        part = ros2(tmp_path / f"drive_{index}", storage, indices=[index])
        part = part.rename(bag / part.name)
    assert read(bag) == (list(range(COUNT)), [])
    names = sorted(file.name for file in bag.iterdir())
    (bag / "metadata.yaml").write_text(f"rosbag2_bagfile_information:\n  relative_file_paths: {names}\n")
    part.unlink()
    indices, problems = read(bag / "metadata.yaml")
    assert indices == list(range(COUNT - 1)) and part.name in problems[0]


def test_several_topics_are_listed_and_one_can_be_chosen(tmp_path):
    with BagWriter(tmp_path / "bag") as bag:
        for index, topic in enumerate(["/front", "/rear", "/rear"]):
            bag.write(topic, stamp(index), cloud(index))
    with pytest.raises(PerceptionError, match=r"--topic: /front \(1 clouds\), /rear \(2 clouds\)"):
        read(tmp_path / "bag")
    with pytest.raises(PerceptionError, match=r"no PointCloud2 messages on /raer.*/rear"):
        read(tmp_path / "bag", "/raer")
    assert read(tmp_path / "bag", "rear") == ([1, 2], [])


def test_malformed_cloud_is_reported_and_the_rest_are_read(tmp_path):
    short = cloud(1)
    short.data = short.data[:100]
    with BagWriter(tmp_path / "bag") as bag:
        for index, message in enumerate([cloud(0), short, cloud(2)]):
            bag.write("/points", stamp(index), message)
    indices, (problem,) = read(tmp_path / "bag")
    assert indices == [0, 2] and "cloud 2 of /points" in problem


def test_static_transforms_hold_from_the_first_cloud_until_they_change(tmp_path):
    def mounted(height):
        translation = bag_message("geometry_msgs/msg/Vector3", z=height)
        stamped = bag_message(
            "geometry_msgs/msg/TransformStamped",
            header=messages.make_header(0, "base_link"),
            child_frame_id="lidar",
            transform=bag_message("geometry_msgs/msg/Transform", translation=translation),
        )
        return bag_message(messages.TRANSFORMS, transforms=[stamped])

    with BagWriter(tmp_path / "bag") as bag:
        for index, item in enumerate([cloud(0), mounted(1.5), cloud(1), mounted(2.5), cloud(2)]):
            bag.write("/points" if index % 2 == 0 else "/tf_static", index, item)
    with Bag(tmp_path / "bag") as bag:
        assert [each.base_from_sensor[2, 3] for each in BagClouds(bag, "bag", None, None)] == [1.5, 1.5, 2.5]


def test_sources_are_found_once_and_named_apart(tmp_path):
    for name in ("a/1.bin", "a/1.pcd", "a/10.bin", "a/2.bin", "a/notes.txt", "a/.hidden.bin", "b/2.bin", "b/x.mcap"):
        (tmp_path / name).parent.mkdir(exist_ok=True)
        (tmp_path / name).touch()
    (tmp_path / "b" / "loop").symlink_to(tmp_path / "b")
    assert [source.name for source in find_sources([tmp_path / "b"])] == ["2", "x"]
    sources = find_sources([tmp_path / "a", tmp_path / "b", tmp_path / "b" / "2.bin"])
    assert [source.name for source in sources] == ["a/1.bin", "a/1.pcd", "a/2", "a/10", "b/2", "b/x"]
