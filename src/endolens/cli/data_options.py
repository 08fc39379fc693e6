"""Options that every command which reads a data set shares."""

from pathlib import Path
from typing import Annotated

import typer

Data = Annotated[
    list[Path], typer.Argument(help="Manifests, annotation files or folders, read as one data set.")
]
Rename = Annotated[
    list[str] | None,
    typer.Option(
        "--rename",
        metavar="OLD=NEW",
        help="Rename a class. Repeat it to merge several classes into one.",
    ),
]


def parse_rename(pairs: list[str] | None) -> dict[str, str]:
    """Turn the values of `--rename` into the `rename` argument of the Python functions."""
    names: dict[str, str] = {}
    for pair in pairs or ():
        old, _, new = (part.strip() for part in pair.rpartition("="))
        if not old or not new:
            raise typer.BadParameter(f"{pair!r} is not OLD=NEW.", param_hint="--rename")
        if names.setdefault(old, new) != new:
            raise typer.BadParameter(f"{old!r} is given two new names.", param_hint="--rename")
    return names
