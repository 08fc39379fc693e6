"""`endolens compare`."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option


def compare(
    evaluations: Annotated[
        list[Path], typer.Argument(help="Folders that 'evaluate' wrote, the baseline first.")
    ],
    out: Annotated[Path | None, Option("--out", "-o", help="A folder for the tables.")] = None,
    metric: Annotated[
        list[str] | None, Option(help="A metric's name in metrics.json. Repeatable.")
    ] = None,
    test: Annotated[Literal["t", "wilcoxon"], Option(help="The paired test.")] = "t",
) -> None:
    """Test whether evaluations on the same images differ from a baseline."""
    from endolens.api.compare import compare as run
    from endolens.cli.terminal import print_table

    comparison = run(evaluations, out, metrics=metric or (), test=test)

    from endolens.reports.metric_tables import comparison_table

    table = comparison_table(comparison)
    for piece in table.pieces(shutil.get_terminal_size().columns, keys=3):
        print_table(piece.header, piece.text_rows, piece.title)
    for note in table.notes:
        typer.echo(note)
