"""From the paths that a user gives to the bags and cloud files in them."""

import os
import re
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path

from point_perception.errors import PerceptionError
from point_perception.io.bags.reader import METADATA, SUFFIXES, natural_order, storage_files
from point_perception.io.files import READERS

_KNOWN = (*SUFFIXES, ".pcd.bin", *READERS)
_PART = re.compile(r"(.*)_\d+\.(mcap|db3)(\.zstd)?")


@dataclass(frozen=True)
class Source:
    """A bag or a cloud file."""

    name: str
    """Unique in a run: the path below the folder given, without its suffix."""
    path: Path

    @property
    def is_bag(self) -> bool:
        return self.path.suffix.lower() not in READERS or self.path.is_dir()

    @property
    def files(self) -> list[Path]:
        return storage_files(self.path) if self.path.is_dir() else [self.path]


def find_sources(inputs: Sequence[Path], skip: Callable[[Path], bool] = lambda _: False) -> list[Source]:
    """Every bag and cloud file in `inputs`, once. Folders are searched, but for hidden ones and those to `skip`."""
    found: dict[Path, tuple[Path, Path]] = {}
    for given in inputs:
        path = Path(os.path.abspath(given.parent if given.name == METADATA else given))  # noqa: PTH100
        if not given.exists():
            raise PerceptionError(f"{given} does not exist")
        if not path.is_dir() and not _is_known(path):
            remedy = (
                "unpack it first" if ".tar" in path.suffixes or path.suffix == ".zip" else f"give {' '.join(_KNOWN)}"
            )
            raise PerceptionError(f"{given} is neither a bag nor a cloud file: {remedy}")
        if not (inside := list(_search(path, skip, set()))):
            raise PerceptionError(f"{given} holds no bag and no cloud file ({' '.join(_KNOWN)})")
        for each in inside:
            found.setdefault(each.resolve(), (each, path.parent if each == path else path))
    paths = [path for path, _ in found.values()]
    names = [_name(path, folder) for path, folder in found.values()]
    if len(set(names)) < len(names):
        common = Path(os.path.commonpath([path.parent for path in paths]))
        uses = Counter(names := [_name(path, common) for path in paths])
        names = [n if uses[n] == 1 else p.relative_to(common).as_posix() for n, p in zip(names, paths, strict=True)]
    return [Source(name, path) for name, path in zip(names, paths, strict=True)]


def _search(path: Path, skip: Callable[[Path], bool], seen: set[Path]) -> Iterator[Path]:
    if not path.is_dir() or _is_bag_folder(path):
        yield path
        return
    seen.add(path.resolve())
    for child in sorted(path.glob("[!.]*"), key=natural_order):
        if child.resolve() not in seen and not skip(child) and (child.is_dir() or _is_known(child)):
            yield from _search(child, skip, seen)


def _is_bag_folder(folder: Path) -> bool:
    """Without its metadata.yaml, a bag is known by files that are all numbered parts of one name."""
    if not (files := storage_files(folder)):
        return False
    if (folder / METADATA).is_file():
        return True
    parts = [_PART.fullmatch(file.name) for file in files]
    others = any(child.is_dir() or child.suffix.lower() in READERS for child in folder.glob("[!.]*"))
    return all(parts) and len({part[1] for part in parts if part}) == 1 and "_0." in files[0].name and not others


def _is_known(file: Path) -> bool:
    return file.name.lower().endswith(_KNOWN)


def _name(path: Path, folder: Path) -> str:
    name = path.relative_to(folder).as_posix()
    suffixes = [suffix for suffix in _KNOWN if path.name.lower()[1:].endswith(suffix) and not path.is_dir()]
    return name[: -len(suffixes[0])] if suffixes else name
