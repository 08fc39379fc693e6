from pathlib import Path
from typing import Annotated

import typer

from endolens.cli.model_options import Device


def export(
    model: Annotated[str, typer.Argument(help="A model folder or a shipped name.")],
    data: Annotated[
        list[Path] | None,
        typer.Option(help="Make the graph, and check each precision on these validation rows."),
    ] = None,
    onnx: Annotated[
        Path | None, typer.Option(metavar="FILE", help="Write one ONNX file for other runtimes.")
    ] = None,
    int8: Annotated[
        bool, typer.Option("--int8", help="Also calibrate an int8 graph, and keep it if it passes.")
    ] = False,
    device: Device = "cpu",
) -> None:
    """Check a model's precisions on this machine, or write it for other runtimes."""
    from endolens.api.export import export
    from endolens.cli.terminal import print_table, progress_bar

    with progress_bar() as progress:
        card = export(
            model, data=data or (), onnx=onnx, int8=int8, device=device, progress=progress
        )
    rows = (
        (
            name,
            parity.frames,
            f"{parity.same_decision:.1%}",
            "" if parity.dice_difference is None else f"{parity.dice_difference:+.4f}",
            "passed" if parity.passed else "not used",
            "" if parity.speedup is None else f"{parity.speedup:.2f}x",
        )
        for name, parity in card.precisions.items()
    )
    print_table(("Precision", "Frames", "Same decision", "Dice change", "Parity", "Speed"), rows)
    if onnx:
        typer.echo(f"Wrote {onnx}")
