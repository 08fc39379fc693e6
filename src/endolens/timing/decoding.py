"""Decoding an input and doing nothing else, which no scan can outrun."""

import time
from collections import deque
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from functools import partial
from pathlib import Path

import av

from endolens.core.errors import MediaError
from endolens.media import containers
from endolens.media.folders import list_media
from endolens.media.images import is_dicom, read_image
from endolens.media.study import find_studies, open_study
from endolens.scanning.executors import threads_per_job


def decoding_seconds(path: Path) -> float:
    """How long every frame of a video, a DICOM file, an image or a folder takes to decode."""
    return sum(_timed(_decoder(study)) for study in find_studies(path))


def _timed(work: Callable[[], object]) -> float:
    start = time.perf_counter()
    work()
    return time.perf_counter() - start


def _decoder(path: Path) -> Callable[[], object]:
    if path.is_dir():
        return partial(_decode_stills, [path / name for name in list_media(path).stills])
    study = open_study(path)
    if study.kind == "image":
        return partial(read_image, path)
    with path.open("rb") as file:
        if is_dicom(file.read(132)):  # only our reader finds the frames inside
            return partial(deque, study.frames(), maxlen=0)
    return partial(_decode_video, path)


def _decode_stills(paths: list[Path]) -> None:
    def decode(share: list[Path]) -> None:
        for path in share:
            with suppress(MediaError):
                read_image(path)

    threads = threads_per_job(1)
    with ThreadPoolExecutor(threads) as pool:
        for start in range(0, len(paths), 256):  # in parts, so that Ctrl-C need not wait long
            list(
                pool.map(decode, [paths[start + n : start + 256 : threads] for n in range(threads)])
            )


def _decode_video(path: Path) -> None:
    with containers.open_container(path) as container, suppress(av.FFmpegError):
        for packet in container.demux(containers.video_stream(container, path)):
            with suppress(av.FFmpegError):
                packet.decode()
