"""Opening any input as a study: a stream of frames in which nothing goes missing unnoticed."""

import re
from collections.abc import Iterator
from pathlib import Path
from typing import Literal, Protocol

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Unreadable
from endolens.media.folders import VIDEO_SUFFIXES, Listing, StillsStudy, list_media
from endolens.media.images import IMAGE_SUFFIXES, is_dicom, read_image

_DEVICE = re.compile(r"(?:/dev/video)?([0-9]{1,3})")
_PICTURE_SIGNATURES = (b"\xff\xd8\xff", b"\x89PNG", b"BM", b"II*\0", b"MM\0*")


class Study(Protocol):
    """One recording, one folder of frames, or one picture."""

    @property
    def name(self) -> str: ...

    @property
    def kind(self) -> Literal["video", "folder", "image"]: ...

    @property
    def frame_count(self) -> int | None:
        """An estimate, for showing progress."""

    @property
    def duration_s(self) -> float | None: ...

    @property
    def fingerprint(self) -> str: ...

    def frames(self, start: int = 0, ordered: bool = True) -> Iterator[Frame | Unreadable]:
        """The frames from index `start` on, exactly as an unbroken read gives them.

        Indices have no holes. Ordered frames share a steady field of view; others each have their
        own. A frame stays valid after the next one is read.
        """


def open_study(path: str | Path, *, stills_only: bool = False) -> Study:
    """Open a video, a DICOM file, an image or a folder, or raise `MediaError`.

    A video in a folder is a study of its own, and counts there as not read. A caller that takes
    care of such videos, through `find_studies`, passes `stills_only`.
    """
    path = Path(path)
    if path.is_dir():
        return _open_folder(path, stills_only)
    if not path.is_file():
        raise MediaError(f"{path} {'is not a file' if path.exists() else 'does not exist'}.")
    try:
        with path.open("rb") as file:
            head = file.read(132)
    except OSError as error:
        raise MediaError(f"{path} cannot be read: {error.strerror}.") from error
    if not head:
        raise MediaError(f"{path} is empty.")
    if is_dicom(head):
        from endolens.media import dicom

        if dicom.read_header(path).is_video:
            return dicom.open_video(path)
    elif not _is_picture(path, head):
        from endolens.media.video import VideoStudy

        return VideoStudy(path)
    read_image(path)
    return StillsStudy(path.parent, Listing([path.name], []), path.stem, "image")


def find_studies(path: Path) -> list[Path]:
    """The studies that an input stands for: a folder's videos, and the folder for its stills."""
    if not path.is_dir():
        return [path]
    listing = list_media(path)
    videos = [path / name for name in listing.videos]
    return [path, *videos] if listing.stills or not videos else videos


def open_live(source: str | int | Path) -> Study:
    """Open a capture device's number, a stream's URL, or a video that plays at its own pace."""
    from endolens.media import live

    source = str(source)
    if "://" in source:
        return live.open_stream(source)
    if (device := _DEVICE.fullmatch(source)) and not Path(source).is_file():
        return live.open_device(int(device[1]))
    study = open_study(source)
    if study.kind != "video":
        raise MediaError(f"{source} is not a video, a capture device or a stream.")
    return live.LiveStudy(
        study.name, live.paced(study.frames()), study.frame_count, study.duration_s
    )


def _is_picture(path: Path, head: bytes) -> bool:
    suffix = path.suffix.lower()
    # A bare stream of JPEGs begins like a single one.
    is_signed = head.startswith(_PICTURE_SIGNATURES) and suffix not in VIDEO_SUFFIXES
    return is_signed or suffix in IMAGE_SUFFIXES


def _open_folder(folder: Path, stills_only: bool) -> Study:
    listing = list_media(folder)
    if not listing.stills:
        if len(listing.videos) == 1:
            return open_study(folder / listing.videos[0])
        if listing.videos:
            raise MediaError(f"{folder} holds {len(listing.videos)} videos. Give each as an input.")
        raise MediaError(f"{folder} holds no picture or video.")
    if stills_only:
        listing = Listing(listing.stills, [])
    return StillsStudy(folder, listing, folder.resolve().name, "folder")
