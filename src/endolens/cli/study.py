from pathlib import Path
from typing import Annotated, Literal

import typer

from endolens.cli.data_options import Rename, parse_rename
from endolens.cli.settings import Set, parse_settings

_NAMES = (
    "ddpvt-comparison, ddpvt-comparison-pranet, ddpvt-ablation, ddpvt-small, dudem-comparison, "
    "dudem-ablation, dudem-secondary, dudem-small, or a TOML file."
)


def study(
    study: Annotated[str, typer.Argument(help=_NAMES)],
    data: Annotated[list[Path], typer.Option(help="Manifests or folders of annotated frames.")],
    out: Annotated[Path, typer.Option("--out", "-o", help="The study's folder.")],
    more_data: Annotated[list[Path] | None, typer.Argument(hidden=True, metavar="")] = None,
    seeds: Annotated[
        int | None, typer.Option(min=1, help="How many seeds each model runs with.")
    ] = None,
    only: Annotated[
        list[str] | None, typer.Option(metavar="MODEL", help="Run this model. Repeat it for more.")
    ] = None,
    settings: Set = None,
    start_from: Annotated[
        str | None, typer.Option("--from", metavar="MODEL", help="The model to train further.")
    ] = None,
    score_on: Annotated[
        Literal["test", "val"], typer.Option(help="With val, the test rows are left alone.")
    ] = "test",
    test: Annotated[
        Literal["t", "wilcoxon"] | None, typer.Option(help="The paired test over seeds.")
    ] = None,
    rename: Rename = None,
    allow_leaks: Annotated[
        str | None,
        typer.Option(
            metavar="REASON", help="Run although the splits leak. Every table will say so."
        ),
    ] = None,
    jobs: Annotated[int, typer.Option(min=1, help="Runs at once on this machine.")] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="A Dask scheduler to send the runs to.")
    ] = None,
) -> None:
    """Run a paper's experiment and write its tables. Repeat the command to resume it."""
    from endolens.api.study import study as run
    from endolens.cli.terminal import print_table, progress_bar

    with progress_bar() as progress:
        outcome = run(
            study,
            [*data, *(more_data or ())],
            out,
            seeds=range(seeds) if seeds else None,
            only=only or (),
            settings=parse_settings(settings),
            start_from=start_from,
            score_on=score_on,
            test=test,
            rename=parse_rename(rename),
            allow_leaks=allow_leaks,
            jobs=jobs,
            scheduler=scheduler,
            progress=progress,
            tell=typer.echo,
        )
    for name, tables in outcome.tables.items():
        scores = tables["scores"]
        print_table(scores.header, scores.text_rows, name)
        typer.echo("\n".join(scores.notes))
    typer.echo(f"All tables and plots: {outcome.page}")
    for failure in outcome.failures:
        typer.echo(f"failed: {failure}", err=True)
    if outcome.failures:
        raise typer.Exit(3)
