"""`endolens sample-size`."""

from typing import Annotated

import typer
from typer import Option


def sample_size(
    expected: Annotated[float, Option(help="The sensitivity or specificity you expect.")] = 0.95,
    target: Annotated[float, Option(help="The value that the trial must beat.")] = 0.85,
    margin: Annotated[float, Option(help="Half the width of the wanted interval.")] = 0.05,
    alpha: Annotated[float, Option(help="The two-sided significance level.")] = 0.05,
    power: Annotated[float, Option(help="The chance of beating the target.")] = 0.8,
    dropout: Annotated[float, Option(help="The share of patients who will be lost.")] = 0.2,
) -> None:
    """Work out how many patients a diagnostic trial needs."""
    from endolens.api.sample_size import sample_size as run
    from endolens.cli.terminal import print_table

    size = run(
        expected=expected, target=target, margin=margin, alpha=alpha, power=power, dropout=dropout
    )
    formulas = {
        f"Target value: {expected:g} beats {target:g}": size.target_value,
        f"Diagnostic test: {expected:g} within {margin:g}": size.diagnostic_test,
    }
    print_table(
        ["Formula", "Per arm", f"With {dropout:.0%} dropout"],
        [(name, f"{need.exact:.1f}", need.per_arm) for name, need in formulas.items()],
    )
    typer.echo(f"Enrol {size.per_arm:,} patients in each arm, {size.total:,} in total.")
