"""The `endolens` command: it gathers the subcommands and turns errors into exit codes."""

import atexit
import gc
import sys
from importlib import import_module

import typer

from endolens.core.errors import EndolensError

# Each is a module here with a function of the same name, which imports its work when it is called.
_COMMANDS = {
    "Read studies": ("scan", "demo", "live", "convert", "models"),
    "Train on your data": ("check", "split", "train", "export"),
    "Measure": ("evaluate", "compare", "study", "sample_size", "bench"),
}

app = typer.Typer(
    help="Find and outline lesions in gastrointestinal endoscopy, offline.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
)
for _panel, _names in _COMMANDS.items():
    for _name in _names:
        _command = getattr(import_module(f"endolens.cli.{_name}"), _name)
        app.command(rich_help_panel=_panel)(_command)


def _show_version(asked: bool) -> None:
    if asked:
        typer.echo(import_module("importlib.metadata").version("endolens"))
        raise typer.Exit


@app.callback()
def _options(
    version: bool = typer.Option(
        False, "--version", callback=_show_version, help="Show the version."
    ),
) -> None:
    """The options that come before a command."""


def main() -> None:
    atexit.register(gc.freeze)  # or else leaving searches every library's objects for cycles
    try:
        app(prog_name="endolens")
    except (EndolensError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
