"""`endolens convert`."""

from enum import StrEnum
from pathlib import Path
from typing import Annotated

import typer


class Format(StrEnum):
    CSV = "csv"
    COCO = "coco"
    MP4 = "mp4"
    DICOM = "dicom"
    MANIFEST = "manifest"


def convert(
    scans: Annotated[list[Path], typer.Argument(help="Scans' folders, or a folder of scans.")],
    to: Annotated[
        Format,
        typer.Option(case_sensitive=False, help="A manifest holds decided frames, to train on."),
    ],
    out: Annotated[
        Path | None, typer.Option("--out", "-o", help="A file or folder. By default, the scan's.")
    ] = None,
    decisions: Annotated[
        list[Path] | None,
        typer.Option(help="A file saved from the review page. Repeat it for several studies."),
    ] = None,
    source: Annotated[
        Path | None, typer.Option(help="The scanned video or folder, if it has moved.")
    ] = None,
    study_of: Annotated[
        Path | None,
        typer.Option(help="For DICOM: take the patient and the study from this DICOM file."),
    ] = None,
    overwrite: Annotated[bool, typer.Option("--overwrite", help="Replace earlier output.")] = False,
) -> None:
    """Write findings as CSV, COCO, an MP4 or DICOM, or a reader's decisions as training data."""
    from endolens.api import convert as api
    from endolens.cli.terminal import progress_bar

    with progress_bar() as progress:
        result = api.convert(
            scans,
            to.value,
            out,
            decisions=decisions or (),
            source=source,
            study_of=study_of,
            overwrite=overwrite,
            progress=progress,
        )
    for note in result.notes:
        typer.echo(note, err=True)
    typer.echo(f"Wrote {typer.format_filename(result.path)}")
    raise typer.Exit(0 if result.complete else 3)
