"""`endolens live`."""

import signal
from pathlib import Path
from typing import Annotated

import typer

from endolens.cli.model_options import Device, Precision


def live(
    source: Annotated[
        str, typer.Argument(help="A capture device, a stream's URL, or a video to play.")
    ],
    out: Annotated[Path, typer.Option("--out", "-o", help="The folder for the results.")] = Path(
        "results"
    ),
    model: Annotated[
        str, typer.Option(help="A model folder, or a name from `endolens models`.")
    ] = "polyp-fast",
    sensitivity: Annotated[
        float | None,
        typer.Option(help="Use the threshold that found this share of the validation lesions."),
    ] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    duration: Annotated[
        float | None, typer.Option(min=0, metavar="SECONDS", help="Stop after this long.")
    ] = None,
    port: Annotated[
        int, typer.Option(min=0, max=65535, help="The page's port. 0 takes any that is free.")
    ] = 0,
    browser: Annotated[bool, typer.Option(help="Open the page in the default browser.")] = True,
) -> None:
    """Outline lesions as a device or a stream plays, and end with the results of a scan."""
    from endolens.api import live as api
    from endolens.cli.scan import show_scan

    # Being told to quit saves the results, as Ctrl-C does.
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    result = api.live(
        source,
        out,
        model=model,
        sensitivity=sensitivity,
        device=device,
        precision=precision,
        duration_s=duration,
        port=port,
        browser=browser,
        ready=lambda url: typer.echo(f"Watch at {url}\nPress Ctrl-C to stop and save."),
    )
    show_scan(result)
    raise typer.Exit(0 if result.status == "complete" else 3)
