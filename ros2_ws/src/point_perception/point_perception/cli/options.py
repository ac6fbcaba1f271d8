"""The options that every command shares, made from the settings model."""

import functools
import inspect
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer

from point_perception.pipeline.settings import Settings, make_settings, read_settings


def _option(name: str, kind: Any, description: str | None, metavar: str) -> inspect.Parameter:
    annotation = Annotated[kind, typer.Option(help=description, metavar=metavar, show_default=False)]
    return inspect.Parameter(name, inspect.Parameter.KEYWORD_ONLY, default=None, annotation=annotation)


def _setting_options() -> list[inspect.Parameter]:
    """Values stay text here, so that the settings model alone judges them."""
    options = [_option("config", Path | None, "A YAML file of these settings. Options override it.", "FILE")]
    for name, field in Settings.model_fields.items():
        default = "" if field.default is None else f" Default: {field.default}."
        metavar = "X,Y,Z,X,Y,Z" if name == "body_box" else "VALUE"
        options.append(_option(name, str | None, f"{field.description}{default}", metavar))
    return options


def with_settings(command: Callable[..., None]) -> Callable[..., None]:
    """Replace a command's parameter `settings` by --config and an option for each setting."""

    @functools.wraps(command)
    def run(config: Path | None, **arguments: Any) -> None:
        given = {name: value for name in Settings.model_fields if (value := arguments.pop(name)) is not None}
        if "body_box" in given:
            given["body_box"] = given["body_box"].split(",")
        stored = read_settings(config).model_dump(exclude_unset=True) if config else {}
        command(settings=make_settings(**stored | given), **arguments)

    own = [p for p in inspect.signature(command, eval_str=True).parameters.values() if p.name != "settings"]
    parameters = own + _setting_options()
    run.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    run.__annotations__ = {p.name: p.annotation for p in parameters}
    return run
