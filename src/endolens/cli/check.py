"""`endolens check`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from endolens.cli.data_options import Data, Rename, parse_rename

_EXAMPLES = 8
_ROWS = 30


def check(
    data: Data,
    out: Annotated[Path, Option("--out", "-o", help="The folder for the report.")] = Path("check"),
    rename: Rename = None,
    second_reading: Annotated[
        bool, Option("--second-reading", help="Draw a random 20% for another reader to annotate.")
    ] = False,
    against: Annotated[
        list[Path] | None,
        Option(metavar="DATA", help="A second set of annotations: report the agreement."),
    ] = None,
    seed: Annotated[int, Option(help="Chooses the second reading's images.")] = 0,
) -> None:
    """Audit a data set: missing files, odd masks, duplicates, and leaks between splits."""
    from endolens.api.check import check as run
    from endolens.cli.terminal import print_table, progress_bar
    from endolens.reports.audit import shortener
    from endolens.reports.audit_tables import agreement_table, audit_tables

    with progress_bar() as progress:
        result = run(
            data,
            out,
            rename=parse_rename(rename),
            second_reading=second_reading,
            against=against or None,
            seed=seed,
            progress=progress,
        )
    audit, short = result.audit, shortener(result.audit)
    for path, form in audit.dataset.forms.items():
        typer.echo(f"{path}: {form}")
    typer.echo()
    tables = audit_tables(audit)
    patients = tables.pop("by_patient")
    if result.agreement:
        tables["agreement"] = agreement_table(result.agreement)
    for table in tables.values():
        if table.rows:
            print_table(table.header, table.text_rows[:_ROWS], table.title)
        hidden = len(table.rows) - _ROWS
        for note in (*table.notes, *[f"and {hidden:,} more"] * (hidden > 0)):
            typer.echo(f"  {note}\n")
    if sizes := [row[1] for row in patients.text_rows]:
        typer.echo(
            f"{len(sizes):,} named patients or videos, of {sizes[-1]} to {sizes[0]} images.\n"
        )

    for (kind, error), problems in audit.by_kind.items():
        heading = f"{'error' if error else 'warning'}: {kind} ({len(problems):,})"
        typer.secho(heading, fg="red" if error else "yellow", bold=True)
        shown = problems[: _EXAMPLES if error else _EXAMPLES // 2]
        for problem in shown:
            typer.echo(f"  {short(problem.message)}")
        if len(problems) > len(shown):
            typer.echo(f"  and {len(problems) - len(shown):,} more")
    errors = len(audit.errors)
    typer.echo(f"\nErrors: {errors:,}. Warnings: {len(audit.problems) - errors:,}.")
    typer.echo(f"Report: {result.page}")
    if result.second_reading:
        typer.echo(f"For the second reader: {result.second_reading}")
    if errors:
        raise typer.Exit(1)
