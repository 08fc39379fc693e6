"""`endolens scan`."""

from enum import StrEnum
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

import typer

from endolens.cli.model_options import Device, Precision

if TYPE_CHECKING:
    from endolens.scanning.results import Scan

_LISTED = 10

Out = Annotated[Path, typer.Option("--out", "-o", help="The folder for the results.")]


class Arrangement(StrEnum):
    STILLS = "stills"
    SEQUENCE = "sequence"


def scan(
    inputs: Annotated[
        list[Path],
        typer.Argument(help="Videos, DICOM files, images or folders of frames.", readable=False),
    ],
    out: Out = Path("results"),
    model: Annotated[
        str, typer.Option(help="A model folder, or a name from `endolens models`.")
    ] = "polyp-fast",
    check: Annotated[
        str | None,
        typer.Option(
            metavar="MODEL",
            help="Have a second model, such as polyp-accurate, check and outline each finding. "
            "Those that it doubts are ranked lower, and never hidden.",
        ),
    ] = None,
    masks: Annotated[bool, typer.Option("--masks", help="Write a mask for every frame.")] = False,
    top: Annotated[
        int | None,
        typer.Option(min=1, metavar="N", help="List the N most suspicious places, flagged or not."),
    ] = None,
    sensitivity: Annotated[
        float | None,
        typer.Option(help="Use the threshold that found this share of the validation lesions."),
    ] = None,
    treat_as: Annotated[
        Arrangement | None,
        typer.Option(
            "--as",
            help="How a folder's images relate. By default they are stills to a polyp model and "
            "a sequence to a capsule model.",
        ),
    ] = None,
    device: Device = "cpu",
    precision: Precision = "auto",
    jobs: Annotated[
        int, typer.Option("--jobs", "-j", min=1, help="Scan this many inputs at once.")
    ] = 1,
    scheduler: Annotated[
        str | None, typer.Option(metavar="ADDRESS", help="Scan on this Dask cluster.")
    ] = None,
) -> None:
    """Find lesions in videos, images or capsule studies, and write a page to review them."""
    from endolens.cli.terminal import progress_bar
    from endolens.core.errors import InputError

    try:
        from endolens.api.scan import scan_many

        with progress_bar() as progress:
            batch = scan_many(
                inputs,
                out,
                model=model,
                check=check,
                masks=masks,
                top=top,
                sensitivity=sensitivity,
                treat_as=treat_as.value if treat_as else None,
                device=device,
                precision=precision,
                jobs=jobs,
                scheduler=scheduler,
                progress=progress,
            )
    except KeyboardInterrupt:
        typer.echo("Stopped. Run the same command to go on from here.", err=True)
        raise typer.Exit(130) from None
    if len(batch.scans) == 1 and not batch.failures:
        show_scan(*batch.scans.values())
        raise typer.Exit(0 if batch.complete else 3)
    for path, result in batch.scans.items():
        typer.echo(f"{typer.format_filename(path)} -> {_headline(result)}")
    for path, error in batch.failures.items():
        named = str(error) if path.name in str(error) else f"{path}: {error}"
        typer.echo(f"error: {named}", err=True)
    if not batch.scans:
        unusable = all(isinstance(error, InputError) for error in batch.failures.values())
        raise typer.Exit(2 if unusable else 1)
    typer.echo(f"Open {typer.format_filename(batch.index)}")
    raise typer.Exit(0 if batch.complete else 3)


def show_scan(result: "Scan") -> None:
    """Print what was read, the first findings, and where the page is."""
    from endolens.scanning.results import REVIEW

    typer.echo(_headline(result))
    for finding in result.findings[:_LISTED]:
        place = finding.name or f"frame {finding.best_frame}"
        if finding.best_s is not None:
            minutes, tenths = divmod(int(finding.best_s * 10), 600)
            place = f"{minutes}:{tenths / 10:04.1f} ({place})"
        note = "" if finding.flagged else ", not flagged"
        note += ", doubted" if finding.doubted else ""
        typer.echo(f"  {finding.id:<4}{finding.label}  {finding.score:.2f}  at {place}{note}")
    if len(result.findings) > _LISTED:
        typer.echo(f"  and {len(result.findings) - _LISTED:,} more")
    typer.echo(f"Open {typer.format_filename(result.folder / REVIEW)}")


def _headline(result: "Scan") -> str:
    from endolens.scanning.earlier import earlier_scans

    coverage = result.coverage
    flagged = sum(finding.flagged for finding in result.findings) + result.report.omitted
    text = f"{_count(flagged, 'finding')} in {_count(coverage.frames, 'frame')}"
    if result.report.omitted:
        text += f", {result.report.omitted:,} left out by --top"
    if result.report.checker and (doubted := sum(one.doubted for one in result.findings)):
        text += f"; {result.report.checker.name} doubts {doubted:,}"
    if coverage.not_assessable:
        text += f"; {_count(coverage.not_assessable, 'frame')} not assessable"
    if unread := [gap for gap in coverage.gaps if gap.state == "unreadable"]:
        text += f"; {_count(coverage.unreadable, 'frame')} not read (first: {unread[0].reason})"
    if kept := earlier_scans(result):
        text += f". An earlier scan and its decisions are kept in {kept[-1].folder.name}"
    return f"{result.folder.name}: {'INCOMPLETE. ' * (result.status != 'complete')}{text}."


def _count(number: int, noun: str) -> str:
    return f"{number:,} {noun}{'s' * (number != 1)}"
