"""Benchmark inputs made from real training frames. Each is built once and then reused."""

import csv
import math
import os
import shutil
from itertools import chain, cycle, islice
from pathlib import Path

import av
import cv2
import numpy as np

from endolens.core.files import replacing
from endolens.datasets.load import load_dataset
from endolens.datasets.manifest import write_manifest
from endolens.datasets.samples import Sample
from endolens.media.images import read_image, write_image
from endolens.media.pictures import still
from endolens.timing.inputs import join_clips

FPS = 25
FORMS = {  # each size, and its bits a second
    "SD": ((720, 576), 3_000_000),
    "1080p": ((1920, 1080), 8_000_000),
    "4K": ((3840, 2160), 30_000_000),
}
SCENE_FRAMES = 50
FIELD_WH = (1350, 1080)
FIELD_LEFT = 520


def training_frames(data: Path, table: str, *, normal: bool) -> list[Path]:
    with (data / table).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    return [data / row["image"] for row in rows if (row["label"] == "normal") == normal]


def colonoscopy(data: Path, work: Path, piece_s: float, pieces: int, form: str = "1080p") -> Path:
    """H.264 in which a third of the scenes hold a polyp: one piece, played several times."""
    name = "colonoscopy" if form == "1080p" else f"colonoscopy-{form}"
    piece = work / f"{name}-{piece_s:g}s.mp4"
    if not piece.exists():
        with replacing(piece) as partial:
            _encode(partial, _film(data, round(piece_s * FPS)), *FORMS[form])
    whole = work / f"{name}-{piece_s * pieces:g}s-of-{piece_s:g}s.mp4"
    if not whole.exists():
        with replacing(whole) as partial:
            join_clips([piece] * pieces, partial)
    return whole


def dicom_video(clip: Path) -> Path:
    """The same H.264, wrapped as a recorder sends it to an archive."""
    path = clip.with_suffix(".dcm")
    if not path.exists():
        with av.open(str(clip)) as container:
            frames = container.streams.video[0].frames
        _write_dicom(path, "MPEG4HP41", "YBR_PARTIAL_420", [clip.read_bytes()], frames)
    return path


def dicom_jpegs(data: Path, work: Path, frames: int) -> Path:
    """A multi-frame file with a 1080p JPEG for each frame. It repeats its first three scenes."""
    path = work / f"multiframe-{frames}.dcm"
    if not path.exists():
        film = _film(data, min(frames, 3 * SCENE_FRAMES))
        quality = (cv2.IMWRITE_JPEG_QUALITY, 90)
        bgrs = (cv2.cvtColor(rgb, cv2.COLOR_RGB2BGR) for rgb in film)
        jpegs = (cv2.imencode(".jpg", bgr, quality)[1].tobytes() for bgr in bgrs)
        fragments = list(islice(cycle(jpegs), frames))
        _write_dicom(path, "JPEGBaseline8Bit", "YBR_FULL_422", fragments, frames)
    return path


def image(data: Path, work: Path) -> Path:
    """One 1080p frame with a polyp."""
    path = work / "image.jpg"
    if not path.exists():
        write_image(path, next(_film(data, 1)))
    return path


def capsule_study(data: Path, work: Path, frames: int) -> Path:
    """A folder of JPEGs, in which 10 frames of every 500 show bleeding."""

    def sources():
        normal, bleeding = (training_frames(data, "bleeding.csv", normal=n) for n in (True, False))
        for index in range(frames):
            episode, place = divmod(index, 500)
            pool, at = (bleeding, episode * 10 + place) if place >= 490 else (normal, index)
            yield pool[at % len(pool)]

    return _folder(work / f"capsule-{frames}", sources())


def stills(data: Path, work: Path, frames: int) -> Path:
    """A folder of colonoscopy JPEGs of many sizes. As in a report's pictures, half show a polyp."""
    pools = (cycle(training_frames(data, "polypgen.csv", normal=n)) for n in (True, False))
    mixed = chain.from_iterable(zip(*pools, strict=True))
    return _folder(work / f"stills-{frames}", islice(mixed, frames))


def manifest(data: Path, work: Path, table: str, **rows: int) -> Path:
    """So many `train` and `val` rows of a table, evenly spread over it."""
    path = work / f"{Path(table).stem}-{'-'.join(f'{n}-{split}' for split, n in rows.items())}.csv"
    samples, chosen = load_dataset(data / table).samples, []
    for split, count in rows.items():
        pool = [sample for sample in samples if sample.split == split]
        chosen += [pool[at * len(pool) // count] for at in range(count)]
    write_manifest(path, chosen)
    return path


def distinct_images(data: Path, work: Path, count: int) -> tuple[Path, Path]:
    """Manifests of `count` images of 336 px, and of the first tenth of them.

    Each blends two real frames, cropped at random, under a shared border. One in a hundred is a
    flipped copy of another.
    """
    folder, side = work / f"distinct-{count}", 336
    whole, tenth = folder / "whole.csv", folder / "tenth.csv"
    if whole.exists():
        return whole, tenth
    rng = np.random.default_rng(0)
    paths = sorted((data / "kvasir-seg" / "images").glob("*.jpg"))[: min(300, count)]
    frames = list(map(read_image, paths))
    border = cv2.circle(
        np.zeros((side, side, 3), np.uint8), (side // 2,) * 2, side * 4 // 7, (255,) * 3, -1
    )

    def crop():
        frame = frames[rng.integers(len(frames))]
        size = int(min(frame.shape[:2]) * rng.uniform(0.5, 0.8))
        top, left = (rng.integers(length - size) for length in frame.shape[:2])
        return cv2.resize(frame[top : top + size, left : left + size], (side, side))

    samples, rgb = [], border
    for number in range(count):
        copy = number % 100 == 99
        rgb = cv2.flip(rgb, 1) if copy else cv2.addWeighted(crop(), 0.5, crop(), 0.5, 0) & border
        write_image(path := folder / f"{number}.jpg", rgb)
        split = "test" if number // 100 % 5 == 0 else "train"
        label = "polyp" if number // 10 % 2 else "normal"
        samples.append(Sample(path, label=label, group=f"p{number // 100}", split=split))
    write_manifest(tenth, samples[: count // 10])
    write_manifest(whole, samples)
    return whole, tenth


def _folder(folder: Path, sources) -> Path:
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        copies: dict[Path, Path] = {}
        for index, source in enumerate(sources):
            target = partial / f"{index}.jpg"
            if source in copies:
                os.link(copies[source], target)
            else:
                copies[source] = shutil.copyfile(source, target)
        partial.rename(folder)
    return folder


def _film(data: Path, frames: int):
    """A camera that drifts, turns and zooms over each scene, in an octagon beside a text panel."""
    normal, polyps = (training_frames(data, "polypgen.csv", normal=n) for n in (True, False))
    width, height = FIELD_WH
    octagon = np.zeros((height, width), np.uint8)
    top = [(0, 170), (170, 0), (width - 170, 0), (width, 170)]
    cv2.fillConvexPoly(octagon, np.array(top + [(width - x, height - y) for x, y in top]), 1)
    screen = np.zeros((1080, 1920, 3), np.uint8)
    for line, text in enumerate(("ID 000000", "NAME", "CF-000  Eh:A3")):
        cv2.putText(screen, text, (40, 100 + 70 * line), 0, 1.4, (230, 230, 230), 2)
    grain = np.random.default_rng(0).integers(0, 7, (height + 64, width, 3), np.uint8)
    for index in range(frames):
        scene, t = index // SCENE_FRAMES, index / FPS
        if index % SCENE_FRAMES == 0:
            pool = normal if scene % 3 else polyps
            frame = still(read_image(pool[scene * 37 % len(pool)]))
            mucosa = frame.picture.view(frame.field_xyxy, (height, width))
        centre = (width / 2, height / 2)
        move = cv2.getRotationMatrix2D(centre, 6 * math.sin(1.3 * t), 1.25 + 0.1 * math.sin(t))
        move[:, 2] += 70 * math.sin(2.1 * t), 50 * math.cos(1.7 * t)
        moved = cv2.warpAffine(mucosa, move, FIELD_WH, borderMode=cv2.BORDER_REFLECT)
        moved = cv2.add(moved, grain[index * 29 % 64 :][:height])
        screen[:, FIELD_LEFT : FIELD_LEFT + width] = cv2.copyTo(moved, octagon)
        yield screen


def _encode(path: Path, frames, size_wh: tuple[int, int], bit_rate: int) -> None:
    # A faster preset would drop CABAC and B-frames, and decode faster than real recordings do.
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, options={"preset": "veryfast", "g": "50"})
        codec = stream.codec_context
        codec.width, codec.height, codec.bit_rate = *size_wh, bit_rate
        for rgb in frames:  # the encoder scales each to the stream's size
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())


def _write_dicom(path: Path, syntax: str, colours: str, fragments: list[bytes], frames: int):
    from pydicom import Dataset, FileMetaDataset, uid
    from pydicom.encaps import encapsulate

    tags = Dataset()
    tags.file_meta = FileMetaDataset()
    tags.file_meta.TransferSyntaxUID = getattr(uid, syntax)
    tags.SOPClassUID, tags.SOPInstanceUID = uid.VideoEndoscopicImageStorage, uid.generate_uid()
    (tags.Columns, tags.Rows), _ = FORMS["1080p"]
    tags.NumberOfFrames, tags.FrameTime = frames, 1000 / FPS
    tags.SamplesPerPixel, tags.PhotometricInterpretation, tags.PlanarConfiguration = 3, colours, 0
    tags.BitsAllocated, tags.BitsStored, tags.HighBit, tags.PixelRepresentation = 8, 8, 7, 0
    tags.add_new("PixelData", "OB", encapsulate(fragments))
    with replacing(path) as partial:
        tags.save_as(partial, enforce_file_format=True)
