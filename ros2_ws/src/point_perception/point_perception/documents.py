"""Settings and manifests as users write them: YAML in, a validated model or one clear line out."""

import difflib
from collections.abc import Mapping
from pathlib import Path
from typing import Any, TypeVar

from pydantic import BaseModel, ConfigDict, ValidationError
from ruamel.yaml import YAML, YAMLError

from point_perception.errors import PerceptionError


class Document(BaseModel):
    """An immutable model that refuses unknown keys, so that a typo is never ignored."""

    model_config = ConfigDict(frozen=True, extra="forbid", allow_inf_nan=False)


D = TypeVar("D", bound=Document)


def read_yaml(path: Path) -> dict[str, Any]:
    """The mapping in a YAML file. A key given twice is an error."""
    try:
        content = YAML(typ="safe", pure=True).load(path.read_bytes())
    except OSError as error:
        raise PerceptionError(f"cannot read {path}: {error.strerror}") from error
    except YAMLError as error:
        raise PerceptionError(f"{path} is not valid YAML: {' '.join(str(error).split())}") from error
    if not isinstance(content, dict | None):
        raise PerceptionError(f"{path} must hold 'name: value' lines")
    return {str(key): value for key, value in (content or {}).items()}


def validated(kind: type[D], values: Mapping[str, Any], what: str) -> D:
    """`values` as a `kind`, or an error that names the first wrong key. `what` begins the message."""
    try:
        return kind.model_validate(values)
    except ValidationError as error:
        problem = error.errors()[0]
        key = ".".join(str(part) for part in problem["loc"])
        if problem["type"] == "extra_forbidden":
            close = difflib.get_close_matches(key, kind.model_fields, n=1)
            cause = f"unknown key {key!r}" + (f"; did you mean {close[0]!r}?" if close else "")
        elif problem["type"] == "missing":
            cause = f"{key} is missing"
        else:
            cause = problem["msg"].removeprefix("Value error, ")
            value = "" if isinstance(problem["input"], dict) else f" = {problem['input']!r}"
            cause = f"{key}{value}: {cause}" if key else cause
        raise PerceptionError(f"{what}: {cause}") from error
