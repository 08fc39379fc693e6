"""`endolens bench`."""

from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from endolens.cli.model_options import Device, Precision

_HEADER = ("Input", "Model", "Frames/s", "Real time", "Of decoding")


def bench(
    inputs: Annotated[
        list[Path] | None,
        typer.Argument(help="Your own studies, in place of synthetic ones.", readable=False),
    ] = None,
    out: Annotated[
        Path | None, Option("--out", "-o", help="Also write the figures to this JSON file.")
    ] = None,
    model: Annotated[
        str | None,
        Option(
            help="A model folder, or a name from `endolens models`.",
            show_default="polyp-fast, and capsule-bleeding for the synthetic capsule study",
        ),
    ] = None,
    check: Annotated[
        str | None, Option(metavar="MODEL", help="Have a second model check each finding.")
    ] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    seconds: Annotated[float, Option(help="About how long to scan each synthetic input.")] = 5,
) -> None:
    """Measure how fast this machine scans."""
    from endolens.api.bench import bench as run
    from endolens.cli.terminal import print_table, progress_bar

    with progress_bar() as progress:
        result = run(
            inputs or (),
            out,
            model=model,
            check=check,
            device=device,
            precision=precision,
            seconds=seconds,
            progress=progress,
        )
    rows = [
        (
            speed.input,
            f"{' + '.join(filter(None, (speed.model, speed.checker)))}, {speed.precision}",
            f"{speed.frames_per_s:,.{int(speed.frames_per_s < 100)}f}",
            f"{speed.times_real_time:.1f}x" if speed.times_real_time else "",
            f"{speed.share_of_decoding:.0%}",
        )
        for speed in result.speeds
    ]
    machine = result.machine
    typer.echo(f"Processor: {machine.processor}. Cores: {machine.cores}. Device: {result.device}.")
    print_table(_HEADER, rows)
    typer.echo("Each is a whole scan with its start-up, so a longer study runs somewhat faster.")
    typer.echo("The last column compares it with decoding alone, which is the limit.")
    if result.synthetic:
        typer.echo("The inputs were synthetic. To time your own, run: endolens bench FILE")
    if out:
        typer.echo(f"Wrote {typer.format_filename(out)}")
    if damaged := [speed for speed in result.speeds if speed.unreadable]:
        for speed in damaged:
            typer.echo(
                f"{speed.input}: frames not read or counted: {speed.unreadable:,}.", err=True
            )
        raise typer.Exit(3)
