"""Text files that people edit by hand or export from other tools."""

from pathlib import Path

from point_perception.errors import PerceptionError


def read_lines(path: Path) -> list[tuple[int, str]]:
    """The lines that are not blank, stripped, each with its number from 1."""
    try:
        text = path.read_text(encoding="utf-8-sig")
    except OSError as error:
        raise PerceptionError(f"cannot read {path}: {error.strerror}") from error
    except UnicodeDecodeError as error:
        raise PerceptionError(f"{path} is not UTF-8 text: save it as UTF-8") from error
    if "\0" in text:
        raise PerceptionError(f"{path} is not UTF-8 text: save it as UTF-8")
    return [(number, line.strip()) for number, line in enumerate(text.split("\n"), 1) if line.strip()]
