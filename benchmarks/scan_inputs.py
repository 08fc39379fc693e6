"""Benchmark inputs made from real training frames. Each is built once and then reused."""

import csv
import math
import os
import shutil
from pathlib import Path

import av
import cv2
import numpy as np

from endolens.core.files import replacing
from endolens.media.images import read_image, write_image
from endolens.media.pictures import still

FPS = 25
BIT_RATE = 8_000_000
SCENE_FRAMES = 50
FIELD_WH = (1350, 1080)
FIELD_LEFT = 520


def training_frames(data: Path, table: str, *, normal: bool) -> list[Path]:
    with (data / table).open(newline="") as file:
        rows = [row for row in csv.DictReader(file) if row["split"] == "train"]
    return [data / row["image"] for row in rows if (row["label"] == "normal") == normal]


def colonoscopy(data: Path, work: Path, piece_s: float, pieces: int) -> Path:
    """1080p H.264 in which a third of the scenes hold a polyp: one piece, played several times."""
    piece = work / f"colonoscopy-{piece_s:g}s.mp4"
    if not piece.exists():
        with replacing(piece) as partial:
            _encode(partial, _film(data, round(piece_s * FPS)))
    whole = work / f"colonoscopy-{piece_s * pieces:g}s-of-{piece_s:g}s.mp4"
    if not whole.exists():
        with replacing(whole) as partial:
            _repeat(piece, partial, pieces)
    return whole


def image(data: Path, work: Path) -> Path:
    """One 1080p frame with a polyp."""
    path = work / "image.jpg"
    if not path.exists():
        write_image(path, next(_film(data, 1)))
    return path


def capsule_study(data: Path, work: Path, frames: int) -> Path:
    """A folder of JPEGs, in which 10 frames of every 500 show bleeding."""
    folder = work / f"capsule-{frames}"
    if not folder.exists():
        partial = folder.with_suffix(".partial")
        shutil.rmtree(partial, ignore_errors=True)
        partial.mkdir(parents=True)
        normal, bleeding = (training_frames(data, "bleeding.csv", normal=n) for n in (True, False))
        copies: dict[Path, Path] = {}
        for index in range(frames):
            episode, place = divmod(index, 500)
            pool, at = (bleeding, episode * 10 + place) if place >= 490 else (normal, index)
            source, target = pool[at % len(pool)], partial / f"{index}.jpg"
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


def _encode(path: Path, frames) -> None:
    # A faster preset would drop CABAC and B-frames, and decode faster than real recordings do.
    with av.open(str(path), "w") as container:
        stream = container.add_stream("libx264", FPS, options={"preset": "veryfast", "g": "50"})
        stream.width, stream.height, stream.bit_rate = 1920, 1080, BIT_RATE
        for rgb in frames:
            container.mux(stream.encode(av.VideoFrame.from_ndarray(rgb, "rgb24")))
        container.mux(stream.encode())


def _repeat(piece: Path, whole: Path, times: int) -> None:
    with av.open(str(whole), "w") as target:
        for turn in range(times):
            with av.open(str(piece)) as source:
                video = source.streams.video[0]
                if turn == 0:
                    stream = target.add_stream_from_template(video)
                for packet in source.demux(video):
                    if packet.dts is not None:
                        packet.pts += turn * video.duration
                        packet.dts += turn * video.duration
                        packet.stream = stream
                        target.mux(packet)
