"""The `point-perception` command: finds the commands, and turns bad input into one line and exit status 1."""

import pkgutil
import sys
from importlib import import_module

import typer

from point_perception.allocator import reuse_freed_memory
from point_perception.cli import commands
from point_perception.errors import PerceptionError


def make_app() -> typer.Typer:
    """The application, with a command for each file in `commands`."""
    app = typer.Typer(
        help="LiDAR perception: boxes and a label per point.",
        no_args_is_help=True,
        add_completion=False,
        pretty_exceptions_enable=False,
        rich_markup_mode=None,
    )
    app.callback()(lambda: None)
    for module in pkgutil.iter_modules(commands.__path__):
        app.command()(getattr(import_module(f"{commands.__name__}.{module.name}"), module.name))
    return app


def main(arguments: list[str] | None = None) -> None:
    """Run one command. Always ends in SystemExit."""
    reuse_freed_memory()
    try:
        make_app()(arguments, prog_name="point-perception")
    except (PerceptionError, OSError) as error:
        print(f"error: {error}", file=sys.stderr)
        sys.exit(1)
