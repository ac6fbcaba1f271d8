"""Text files that people edit by hand or export from other tools."""

from collections.abc import Iterator
from pathlib import Path

from point_perception.errors import PerceptionError


def read_lines(path: Path) -> Iterator[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    try:
        with path.open(encoding="utf-8-sig") as file:
            for number, line in enumerate(file, 1):
                if "\0" in line:
                    raise UnicodeError
                if stripped := line.strip():
                    yield number, stripped
    except OSError as error:
        raise PerceptionError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeError as error:
        raise PerceptionError(f"{path} is not UTF-8 text: save it as UTF-8") from error
