from pathlib import Path
from typing import Annotated

import typer

from endolens.cli.data_options import Rename, parse_rename
from endolens.cli.settings import Set, parse_settings


def train(
    recipe: Annotated[str, typer.Argument(help="A name such as polyp-fast, or a TOML file.")],
    data: Annotated[list[Path], typer.Option(help="Manifests or folders of annotated frames.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The run's folder.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="A model to fine-tune.")
    ] = None,
    teacher: Annotated[
        str | None,
        typer.Option(metavar="MODEL", help="A model to distil. It labels rows that lack labels."),
    ] = None,
    footage: Annotated[
        list[Path] | None, typer.Option(help="Raw video for the teacher to label. Repeatable.")
    ] = None,
    device: Annotated[str, typer.Option(help="cpu, cuda, or auto for a GPU if any.")] = "auto",
    settings: Set = None,
    rename: Rename = None,
    allow_leaks: Annotated[
        str | None,
        typer.Option(
            metavar="REASON",
            help="Train although a patient or picture is in two splits. Every table will say so.",
        ),
    ] = None,
) -> None:
    """Train or fine-tune a model. Repeat the command to resume it."""
    from endolens.api.train import train
    from endolens.cli.models import show_card
    from endolens.cli.terminal import progress_bar

    with progress_bar() as progress:
        run = train(
            recipe,
            [*data, *(more_data or ())],
            out,
            start_from=start_from,
            teacher=teacher,
            footage=footage or (),
            device=device,
            settings=parse_settings(settings),
            rename=parse_rename(rename),
            allow_leaks=allow_leaks,
            progress=progress,
            tell=typer.echo,
        )
    show_card(run.model)
