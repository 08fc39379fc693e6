"""The suite's parts for `scan` and `convert`. Each yields its rows."""

import json
from pathlib import Path

import baselines
import scan_inputs
from timers import Row, Run, apart, call, command, cost, fresh, growth, per_second, timed

from endolens.timing.decoding import decoding_seconds


def scan(path: Path, settings, *flags: str, model: str = "", out: Path | None = None) -> Run:
    out = out or fresh(settings)
    choices = ("--model", model or settings.polyp_model, "--precision", settings.precision)
    run = command("scan", path, "-o", out, "--device", settings.device, *choices, *flags)
    (result,) = out.glob("*/findings.json")
    return run._replace(frames=json.loads(result.read_bytes())["coverage"]["frames"])


def scan_in_python(path: Path, settings, like: Run, **options) -> Run:
    options = {"model": settings.polyp_model, "precision": settings.precision} | options
    return call("scan", path, fresh(settings), device=settings.device, **options)._replace(
        frames=like.frames
    )


def against(name: str, rate: float, run: Run) -> tuple[str, str]:
    ratio = run.rate / rate
    return f"{name}, {per_second(rate)}", f"{ratio:.1f} times" if ratio > 2 else f"{ratio:.0%}"


def against_decoding(path: Path, run: Run) -> tuple[str, str]:
    return against("Decoding alone", run.frames / apart(decoding_seconds, path), run)


def both_ways(work: str, path: Path, settings, baseline=None) -> Row:
    """The default scan as a command and in Python. The baseline decodes `path` or `baseline`."""
    run = scan(path, settings)
    python = scan_in_python(path, settings, run)
    return Row(work, run, python, *against_decoding(baseline or path, run))


def film(settings, piece_s: float, pieces: int = 1, form: str = "1080p") -> Path:
    return apart(scan_inputs.colonoscopy, settings.data, settings.work, piece_s, pieces, form)


def video(settings):
    sizes = settings.sizes
    path = film(settings, sizes.piece_s, sizes.pieces)
    paper = "A paper's loop", apart(baselines.segmenter_loop, path, sizes.baseline_frames)
    work, run = f"{sizes.piece_s * sizes.pieces:g} s of 1080p H.264", scan(path, settings)
    decoding = "Decoding alone", run.frames / apart(decoding_seconds, path)
    yield Row(work, run, scan_in_python(path, settings, run), *against(*paper, run))
    yield Row("The same", "", "", *against(*decoding, run))
    yield growth(run, scan(film(settings, sizes.piece_s * sizes.pieces / 10), settings))
    checked = scan(path, settings, "--check=polyp-accurate")
    alone = "Without", f"{checked.seconds / run.seconds:.2f} times the time"
    yield Row("With `--check polyp-accurate`", checked, "", *alone)
    run = scan(path, settings, "--precision=f32")
    yield Row("With `--precision f32`", run, "", *against(*paper, run))


def sd(settings):
    piece_s, pieces = settings.sizes.short_s, settings.sizes.sd_pieces
    path = film(settings, piece_s, pieces, "SD")
    yield both_ways(f"{piece_s * pieces:g} s of SD H.264", path, settings)


def uhd(settings):
    piece_s, pieces = settings.sizes.short_s, settings.sizes.uhd_pieces
    path = film(settings, piece_s, pieces, "4K")
    yield both_ways(f"{piece_s * pieces:g} s of 4K H.264", path, settings)


def dicom(settings):
    clip, frames = film(settings, settings.sizes.piece_s), settings.sizes.dicom_frames
    work = f"{settings.sizes.piece_s:g} s of 1080p H.264 in DICOM"
    yield both_ways(work, apart(scan_inputs.dicom_video, clip), settings, clip)
    path = apart(scan_inputs.dicom_jpegs, settings.data, settings.work, frames)
    run, plain = scan(path, settings), apart(timed, baselines.pydicom_loop, path)
    python = scan_in_python(path, settings, run)
    baseline = against("pydicom's decoding alone", frames / plain.seconds, run)
    yield Row(f"{frames} JPEGs of 1080p in one DICOM file", run, python, *baseline)


def masks(settings):
    path = film(settings, settings.sizes.piece_s)
    plain, masked = scan(path, settings), scan(path, settings, "--masks")
    yield Row(
        f"{settings.sizes.piece_s:g} s of 1080p with `--masks`",
        masked,
        scan_in_python(path, settings, masked, masks=True),
        f"Without, {plain}",
        f"{masked.seconds / plain.seconds:.2f} times the time",
    )


def folder(settings):
    counts = (settings.sizes.stills, settings.sizes.stills // 10)
    whole, tenth = (scan_inputs.stills(settings.data, settings.work, n) for n in counts)
    yield (row := both_ways(f"A folder of {counts[0]:,} stills", whole, settings))
    yield growth(row.command, scan(tenth, settings))


def capsule(settings):
    counts, model = (settings.sizes.capsule, settings.sizes.capsule // 10), settings.capsule_model
    whole, tenth = (scan_inputs.capsule_study(settings.data, settings.work, n) for n in counts)
    large, small = scan(whole, settings, model=model), scan(tenth, settings, model=model)
    eager = apart(baselines.classifier_loop, whole, 5 * settings.sizes.baseline_frames)
    yield Row(f"{counts[0]:,} capsule JPEGs", large, "", *against("A ResNet-50 loop", eager, large))
    yield growth(large, small)
    python = scan_in_python(tenth, settings, small, model=model)
    yield Row(f"{counts[1]:,} capsule JPEGs", small, python, *against_decoding(tenth, small))


def image(settings):
    path = apart(scan_inputs.image, settings.data, settings.work)

    def median(measure, *arguments) -> Run:
        runs = sorted(measure(*arguments) for _ in range(settings.sizes.repeats))
        return runs[len(runs) // 2]

    run, start = median(scan, path, settings), median(command, "--help")
    python = median(scan_in_python, path, settings, run)
    yield Row("One 1080p image, from a cold start", run, python, f"`endolens --help`, {start}")


def convert(settings):
    length_s = settings.sizes.piece_s * settings.sizes.pieces / 10
    path, results = film(settings, length_s), fresh(settings)
    scanned = scan(path, settings, out=results)
    for form in ("csv", "coco", "dicom", "mp4"):
        run = command("convert", results, "--to", form, "-o", fresh(settings))
        python = call("convert", results, form, fresh(settings))
        name, plain = "The scan", scanned
        if form == "mp4":
            name = "Decoding and encoding alone"
            plain = apart(timed, baselines.transcode, path, fresh(settings) / "plain.mp4")
        yield cost(f"`convert` {length_s:g} s of 1080p to {form}", run, python, name, plain.seconds)
