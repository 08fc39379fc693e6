"""`endolens evaluate`."""

import shutil
from pathlib import Path
from typing import Annotated, Literal

import typer
from typer import Option

from endolens.cli.data_options import Rename, parse_rename
from endolens.cli.model_options import Device, Precision


def evaluate(
    data: Annotated[
        list[Path], Option(help="The truth: a data set, or with --scans a table of lesions.")
    ],
    out: Annotated[Path, Option("--out", "-o", help="The folder for metrics.json and the report.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True)] = None,
    model: Annotated[str | None, Option(help="A shipped model's name, or a model folder.")] = None,
    predictions: Annotated[
        Path | None, Option(help="A folder of saved masks, or a table of saved scores.")
    ] = None,
    scans: Annotated[Path | None, Option(help="What 'endolens scan' wrote for videos.")] = None,
    split: Annotated[
        str | None,
        Option(help="train, val, test or all.", show_default="test if there is any, else all"),
    ] = None,
    source: Annotated[list[str] | None, Option(help="Score only this source. Repeatable.")] = None,
    by: Annotated[
        list[str] | None, Option(help="Split the figures by this column. Repeatable.")
    ] = None,
    rename: Rename = None,
    protocol: Annotated[
        Literal["pranet"] | None, Option(help="Add the scores of PraNet's protocol.")
    ] = None,
    robustness: Annotated[
        bool, Option("--robustness", help="Score mildly changed pictures too.")
    ] = False,
    threshold: Annotated[
        float | None, Option(help="Where saved predictions are cut.", show_default="0.5")
    ] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
) -> None:
    """Measure a model, saved predictions or scans, with intervals over patients."""
    from endolens.api.evaluate import evaluate as run
    from endolens.cli.terminal import print_table, progress_bar

    with progress_bar() as progress:
        metrics = run(
            [*data, *(more_data or ())],
            out,
            model=model,
            predictions=predictions,
            scans=scans,
            split=split,
            sources=source or (),
            by=by or (),
            rename=parse_rename(rename),
            protocol=protocol,
            robustness=robustness,
            threshold=threshold,
            device=device,
            precision=precision,
            progress=progress,
        ).metrics

    from endolens.reports.evaluation import REPORT
    from endolens.reports.metric_tables import evaluation_tables

    tables = evaluation_tables(metrics)
    for name, table in tables.items():
        if name not in ("by_class", "confusion") or len(metrics.classes) <= 6:
            for piece in table.pieces(shutil.get_terminal_size().columns):
                print_table(piece.header, piece.text_rows, piece.title)
    for note in (*tables["overall"].notes, *metrics.notes, f"Report: {out / REPORT}"):
        typer.echo(note)
    if metrics.status == "incomplete":
        raise typer.Exit(3)
