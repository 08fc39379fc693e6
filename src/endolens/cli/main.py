"""The `endolens` command: it gathers the subcommands and turns errors into exit codes."""

import sys
from importlib import import_module
from importlib.util import find_spec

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
        if find_spec(f"endolens.cli.{_name}"):
            _command = getattr(import_module(f"endolens.cli.{_name}"), _name)
            app.command(rich_help_panel=_panel)(_command)


@app.callback()
def _group() -> None:
    pass


def main() -> None:
    try:
        app(prog_name="endolens")
    except (EndolensError, OSError) as error:
        typer.echo(f"error: {error}", err=True)
        sys.exit(getattr(error, "exit_code", 1))
