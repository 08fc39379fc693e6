"""`endolens demo`."""

from pathlib import Path

import typer

from endolens.cli.scan import Out, show_scan


def demo(out: Out = Path("endolens-demo")) -> None:
    """Draw a synthetic clip with one polyp, and scan it."""
    from endolens.api.demo import demo
    from endolens.cli.terminal import progress_bar

    with progress_bar() as progress:
        result = demo(out, progress=progress)
    (frames,), fps = result.truth.polyps, result.truth.fps
    typer.echo(
        f"{typer.format_filename(result.clip)} is synthetic: it shows no patient. "
        f"Its one polyp is in view from {frames[0] / fps:.1f} s to {frames[-1] / fps:.1f} s."
    )
    show_scan(result)
