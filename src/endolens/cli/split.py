"""`endolens split`."""

import re
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from endolens.cli.data_options import Data, Rename, parse_rename


def split(
    data: Data,
    out: Annotated[
        Path, Option("--out", "-o", help="The folder for the manifests, or one CSV file.")
    ] = Path("splits"),
    ratios: Annotated[
        str | None, Option(metavar="TRAIN,VAL,TEST", help="The shares.", show_default="70,15,15")
    ] = None,
    folds: Annotated[int | None, Option(help="Cross-validate with this many folds.")] = None,
    leave_out: Annotated[
        str | None,
        Option(metavar="COLUMN", help="Test on each value of this column in turn, such as source."),
    ] = None,
    val_share: Annotated[
        float | None,
        Option(help="In a fold, the share of untested images that validate.", show_default="0.15"),
    ] = None,
    rename: Rename = None,
    seed: Annotated[int, Option(help="The same seed gives the same split.")] = 0,
) -> None:
    """Split a data set by patient, with classes in proportion and duplicates kept together."""
    from endolens.api.split import split as run
    from endolens.cli.terminal import print_table, progress_bar
    from endolens.datasets.audit import class_gaps, patient_gaps
    from endolens.datasets.samples import class_of
    from endolens.reports.audit_tables import counts_by

    try:
        shares = None if ratios is None else [float(n) for n in re.split("[,:/]", ratios)]
    except ValueError:
        raise typer.BadParameter("write three numbers: 70,15,15", param_hint="--ratios") from None
    with progress_bar() as progress:
        result = run(
            data,
            out,
            ratios=shares,
            folds=folds,
            leave_out=leave_out,
            val_share=val_share,
            rename=parse_rename(rename),
            seed=seed,
            progress=progress,
        )
    dataset = result.dataset
    for path, form in dataset.forms.items():
        typer.echo(f"{path}: {form}")
    for path, samples in result.manifests.items():
        classes = [s.label or ("(from mask)" if s.mask else class_of(s, None)) for s in samples]
        table = counts_by("Class", classes, samples)
        typer.echo(f"\nWrote {path}")
        print_table(table.header, table.text_rows)
        for problem in class_gaps(samples, classes):
            typer.echo(f"warning: {problem.message}")
        if dropped := len(dataset.samples) - len(samples):
            typer.echo(
                f"{dropped:,} images are left out: they share a patient or picture with test."
            )
    for problem in (*dataset.problems, *patient_gaps(dataset.samples)):
        typer.echo(f"warning: {problem.message}")
    if any(sample.split for sample in dataset.samples):
        typer.echo("The data's earlier split was replaced: do not test older models on this one.")
