"""The clouds of a bag or of some files, one at a time, as the node would receive them."""

from collections import deque
from collections.abc import Collection, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass, replace
from typing import Any, TypeVar

import numpy as np
from numpy.typing import NDArray

from point_perception.errors import PerceptionError
from point_perception.io import pointcloud2
from point_perception.io.bags.reader import Bag, decode
from point_perception.io.bags.storage import Message, Topic
from point_perception.io.files import read_records
from point_perception.io.messages import CLOUD, TRANSFORMS, stamp_of
from point_perception.io.recordings import Source
from point_perception.io.transforms import Matrix, StaticTransforms

T = TypeVar("T")

_MOST_PROBLEMS = 5


@dataclass(frozen=True)
class Cloud:
    source: str
    records: pointcloud2.Records
    points: NDArray[np.float32]
    message: Any = None
    """The PointCloud2, for a cloud from a bag. The fields below are only a bag's too."""
    stamp: int = 0
    frame_id: str = ""
    recorded: int = 0
    base_from_sensor: Matrix | None = None


class Clouds:
    """Clouds that cannot be read or processed are passed over, and counted."""

    def __init__(self, count: int) -> None:
        self.count = count
        self.transforms = StaticTransforms()
        """As of the cloud last yielded."""
        self._causes: list[str] = []
        self._skipped = 0

    def __iter__(self) -> Iterator[Cloud]:
        raise NotImplementedError

    def skip(self, cause: str) -> None:
        self._skipped += 1
        if len(self._causes) < _MOST_PROBLEMS:
            self._causes.append(cause)

    @property
    def problems(self) -> list[str]:
        more = self._skipped - len(self._causes)
        return self._causes + [f"{more:,} more clouds were skipped"] * (more > 0)


class FileClouds(Clouds):
    def __init__(self, sources: Sequence[Source], intensity_field: str | None) -> None:
        super().__init__(len(sources))
        self._sources, self._intensity_field = sources, intensity_field

    def __iter__(self) -> Iterator[Cloud]:
        for source in self._sources:
            try:
                yield Cloud(source.name, *read_records(source.path, self._intensity_field))
            except PerceptionError as error:
                self.skip(str(error))


class BagClouds(Clouds):
    """`topic` None means the only PointCloud2 topic, not counting those in `avoid` if there is another."""

    def __init__(
        self, bag: Bag, name: str, topic: str | None, intensity_field: str | None, avoid: Collection[str] = ()
    ) -> None:
        self.bag, self._name, self._intensity_field = bag, name, intensity_field
        self.topic = find_topic(bag, topic, [CLOUD]) if topic else _only_cloud_topic(bag, avoid)
        super().__init__(bag.topics[self.topic])
        self.static_messages = self._read_static_messages()
        """/tf_static, with the time of each message."""

    def __iter__(self) -> Iterator[Cloud]:
        # A running robot has latched its transforms before any cloud comes, whatever the order in the bag.
        for _, transforms in reversed(self.static_messages):
            self.transforms.add(transforms)
        waiting = deque(self.static_messages)
        for number, cloud in enumerate(_one_ahead(map(self._cloud, self.bag.messages([self.topic.name]))), 1):
            if isinstance(cloud, PerceptionError):
                self.skip(f"{self.bag.path}, cloud {number} of {self.topic.name}: {cloud}")
                continue
            while waiting and waiting[0][0] <= cloud.recorded:
                self.transforms.add(waiting.popleft()[1])
            yield replace(cloud, base_from_sensor=self.transforms.base_from(cloud.frame_id))

    @property
    def problems(self) -> list[str]:
        return self.bag.problems + super().problems

    def _cloud(self, message: Message) -> Cloud | PerceptionError:
        try:
            cloud = decode(message._replace(topic=self.topic))
            records = pointcloud2.records(cloud)
            points = pointcloud2.points_from_records(records, self._intensity_field)
        except PerceptionError as error:
            return error
        return Cloud(self._name, records, points, cloud, stamp_of(cloud.header), cloud.header.frame_id, message.time)

    def _read_static_messages(self) -> list[tuple[int, Any]]:
        """From /tf_static, and from its namesakes in the namespaces that hold the clouds."""
        own = f"/{self.topic.name.lstrip('/')}"
        spaces = {own[: index + 1] for index, letter in enumerate(own) if letter == "/"}
        wanted = {f"{space}tf_static".lstrip("/") for space in spaces}
        names = [t.name for t in self.bag.topics if t.type == TRANSFORMS and t.name.lstrip("/") in wanted]
        found, last = [], None
        for message in self.bag.messages(names):
            if (data := bytes(message.data)) != last:  # Some bridges repeat the same message without end.
                try:
                    found.append((message.time, decode(message)))
                except PerceptionError as error:
                    self.skip(f"{self.bag.path}, {message.topic.name}: {error}")
            last = data
        return found


def _one_ahead(items: Iterator[T]) -> Iterator[T]:
    """The same items, each fetched by another thread while the one before it is in use."""
    with ThreadPoolExecutor(1) as thread:
        coming = thread.submit(lambda: next(items, None))
        while (item := coming.result()) is not None:
            coming = thread.submit(lambda: next(items, None))
            yield item


def find_topic(bag: Bag, name: str, types: Collection[str]) -> Topic:
    """The topic of that name, with or without its leading slash, which must have one of `types`."""
    fitting = [topic for topic in bag.topics if topic.type in types]
    for topic in fitting:
        if topic.name.lstrip("/") == name.lstrip("/"):
            return topic
    kinds = " or ".join(kind.rpartition("/")[2] for kind in types)
    raise PerceptionError(f"{bag.path} has no {kinds} messages on {name}; it has {bag.describe(fitting)}")


def _only_cloud_topic(bag: Bag, avoid: Collection[str]) -> Topic:
    clouds = sorted(topic for topic in bag.topics if topic.type == CLOUD)
    clouds = [t for t in clouds if t.name.lstrip("/") not in {name.lstrip("/") for name in avoid}] or clouds
    if len(clouds) == 1:
        return clouds[0]
    if clouds:
        listed = ", ".join(f"{topic.name} ({bag.topics[topic]:,} clouds)" for topic in clouds)
        raise PerceptionError(f"{bag.path} has several PointCloud2 topics: choose one with --topic: {listed}")
    if bag.problems:
        raise PerceptionError(f"{bag.path} is truncated or damaged, and holds no whole PointCloud2 message")
    if raw := [
        t for t in bag.topics if any(word in t.type for word in ("Packet", "VelodyneScan", "PandarScan", "livox"))
    ]:
        raise PerceptionError(
            f"{bag.path} holds raw sensor packets, not PointCloud2: {bag.describe(raw)}; "
            "play it through the sensor's driver and record the clouds"
        )
    raise PerceptionError(f"{bag.path} has no PointCloud2 topic; it has {bag.describe()}")
