"""One bag, whatever its storage, compression and number of files."""

import contextlib
import re
import shutil
from collections import Counter
from collections.abc import Collection, Iterator, Sequence
from functools import cache
from pathlib import Path
from tempfile import TemporaryDirectory
from types import ModuleType
from typing import Any

import zstandard
from rosbags.serde import SerdeError
from rosbags.typesys import Stores, get_types_from_msg, get_typestore
from rosbags.typesys.store import Typestore

from point_perception.documents import read_yaml
from point_perception.errors import PerceptionError
from point_perception.io.bags import mcap, ros1, sqlite
from point_perception.io.bags.storage import Damaged, Message, Topic, decompress
from point_perception.io.messages import TRANSFORMS, deserialize

SUFFIXES = (".mcap", ".db3", ".mcap.zstd", ".db3.zstd", ".bag", ".bag.active")
METADATA = "metadata.yaml"
_ZSTD_MAGIC = b"\x28\xb5\x2f\xfd"


def natural_order(path: Path) -> list[Any]:
    """A sort key that puts part 2 before part 10."""
    return [int(piece) if index % 2 else piece for index, piece in enumerate(re.split(r"([0-9]+)", str(path)))]


def storage_files(folder: Path) -> list[Path]:
    """The folder's bag files, in order. Of a compressed file and its unpacked twin, the twin."""
    files = {file for file in folder.glob("[!.]*") if file.name.lower().endswith(SUFFIXES) and file.is_file()}
    return sorted((f for f in files if f.suffix != ".zstd" or f.with_suffix("") not in files), key=natural_order)


class Bag(contextlib.AbstractContextManager["Bag"]):
    """A bag file, or a rosbag2 folder with or without its metadata.yaml. Damage is listed in `problems`."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.problems: list[str] = []
        self.topics: Counter[Topic] = Counter()
        """The number of messages of each topic that has any."""
        self._files = storage_files(path) if path.is_dir() else [path]
        self._scratch: TemporaryDirectory[str] | None = None
        if not self._files:
            raise PerceptionError(f"{path} holds no .mcap or .db3 file")
        self._note_missing_files()
        for file in self._files:
            with self._noting_damage(file):
                storage, plain = self._storage(file)
                if (index := storage.read_index(plain)) is not None:
                    self.topics += index
                else:
                    self.topics.update(message.topic for message in storage.read_messages(plain, None))

    def messages(self, names: Collection[str]) -> Iterator[Message]:
        """The messages of these topics, in the order in which they were recorded. One pass at a time."""
        for file in self._files if names else ():
            with self._noting_damage(file):
                storage, plain = self._storage(file)
                yield from storage.read_messages(plain, names)

    def describe(self, topics: Sequence[Topic] | None = None) -> str:
        """Topics with their types, for a message."""
        return ", ".join(f"{t.name} ({t.type})" for t in sorted(topics or self.topics)) or "no messages"

    def __exit__(self, *exception: object) -> None:
        self._drop_scratch()

    @contextlib.contextmanager
    def _noting_damage(self, file: Path) -> Iterator[None]:
        try:
            yield
        except Damaged:
            self._note(f"{file} is truncated or damaged: the whole messages in it were read")

    def _storage(self, file: Path) -> tuple[ModuleType, Path]:
        """The module that reads a file, by its first bytes, and the file to give it."""
        plain = self._unpacked(file) if file.suffix == ".zstd" else file
        with plain.open("rb") as opened:
            start = opened.read(16)
        for module in (mcap, sqlite, ros1):
            if start.startswith(module.MAGIC):
                return module, plain
        if len(self._files) > 1:
            raise Damaged
        raise PerceptionError(f"{file} is empty or is not a bag: it is neither MCAP, sqlite3 nor ROS 1")

    def _unpacked(self, file: Path) -> Path:
        """SQLite needs a real file. Only one part at a time is kept on disk."""
        if self._scratch and (plain := Path(self._scratch.name, file.stem)).exists():
            return plain
        self._drop_scratch()
        self._scratch = TemporaryDirectory(prefix="point_perception_")
        plain = Path(self._scratch.name, file.stem)
        # What a damaged file gives is cut short, which the storage then reports.
        with file.open("rb") as source, plain.open("wb") as target, contextlib.suppress(zstandard.ZstdError):
            shutil.copyfileobj(zstandard.ZstdDecompressor().stream_reader(source, read_across_frames=True), target)
        return plain

    def _drop_scratch(self) -> None:
        if self._scratch:
            self._scratch.cleanup()
            self._scratch = None

    def _note_missing_files(self) -> None:
        try:
            listed = read_yaml(self.path / METADATA)["rosbag2_bagfile_information"]["relative_file_paths"]
            names = [Path(name).name.removesuffix(".zstd") for name in listed]
        except (PerceptionError, KeyError, TypeError):
            return  # The files say all that is needed.
        if len(names) > len(self._files):
            missing = set(names) - {file.name.removesuffix(".zstd") for file in self._files}
            self._note(f"{self.path} is incomplete: its {METADATA} lists {', '.join(sorted(missing))}, not found")

    def _note(self, problem: str) -> None:
        if problem not in self.problems:
            self.problems.append(problem)


@cache
def _ros1_types() -> Typestore:
    store = get_typestore(Stores.ROS1_NOETIC)
    store.register(get_types_from_msg("geometry_msgs/TransformStamped[] transforms", TRANSFORMS))
    return store


def decode(message: Message) -> Any:
    """The ROS message in a bag's bytes. Its arrays share their memory."""
    topic, data = message.topic, message.data
    if topic.encoding == "cdr":
        return deserialize(decompress(data, "zstd") if data[:4] == _ZSTD_MAGIC else data, topic.type)
    if topic.encoding != "ros1" or topic.type not in _ros1_types().types:
        raise PerceptionError(f"{topic.type} in the encoding {topic.encoding!r} cannot be read: convert it to ROS 2")
    try:
        return _ros1_types().deserialize_ros1(memoryview(data), topic.type)
    except SerdeError as error:
        raise PerceptionError(f"a {topic.type} message is damaged: {error}") from error
