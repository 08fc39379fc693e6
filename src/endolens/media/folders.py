"""Image files as a study: a folder of them, or one alone."""

import os
import re
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Literal

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Pixels, Unreadable
from endolens.media.ahead import read_ahead
from endolens.media.fingerprints import folder_fingerprint
from endolens.media.images import IMAGE_SUFFIXES, is_dicom, read_image
from endolens.media.limits import check_count
from endolens.media.pictures import RgbPicture, still
from endolens.media.steady import SURVEYED, SteadyField

VIDEO_SUFFIXES = {
    ".mp4", ".m4v", ".mov", ".avi", ".mkv", ".webm", ".ts", ".mts", ".m2ts", ".wmv", ".asf",
    ".mpg", ".mpeg", ".vob", ".flv", ".mxf", ".dv", ".h264", ".hevc", ".mjpeg", ".mjpg",
    ".3gp", ".qt", ".f4v", ".divx", ".m2t", ".m2v", ".m2p", ".mpv", ".mpe", ".264", ".h265",
    ".265", ".ogv", ".rm", ".rmvb",
}  # fmt: skip
# Pictures that we cannot read are reported as such, never passed over as litter.
PICTURE_SUFFIXES = IMAGE_SUFFIXES | {".gif", ".heic", ".heif", ".avif", ".jp2", ".jxl", ".ppm"}
_DICOM_SUFFIXES = {".dcm", ".dicom"}
_LITTER_FOLDERS = {"__MACOSX", "@eaDir", "$RECYCLE.BIN", "System Volume Information"}
OURS = ".endolens"  # a folder that holds this was written by endolens, and is no input
_DIGITS = re.compile(r"(\d+)")


@dataclass(frozen=True)
class Listing:
    """A folder's media in natural order, as POSIX paths from that folder."""

    stills: list[str]
    videos: list[str]


def natural_key(name: str) -> list[list[str | int]]:
    """Sorts 2 before 10, in each part of a path."""
    return [
        [int(piece) if at % 2 else piece for at, piece in enumerate(_DIGITS.split(part))]
        for part in name.casefold().split("/")
    ]


def holds_results(names: Collection[str]) -> bool:
    """Whether a folder with these entries is a scan's. Other tools write a `findings.json` too."""
    return "findings.json" in names and "frames.csv" in names


def list_media(folder: Path) -> Listing:
    stills, videos = [], []
    dicom_order: dict[str, tuple[int, int]] = {}
    for name in _walk(folder, "", set()):
        suffix = name[name.rfind(".") :].lower()
        if suffix in PICTURE_SUFFIXES:
            stills.append(name)
        elif suffix in VIDEO_SUFFIXES:
            videos.append(name)
        elif suffix in _DICOM_SUFFIXES or _may_be_dicom(folder / name):
            from endolens.media.dicom import read_header

            try:
                header = read_header(folder / name)
            except MediaError:
                stills.append(name)
                continue
            if header.has_pixels:
                (videos if header.is_video else stills).append(name)
                dicom_order[name] = header.order
        check_count(folder, len(stills))
    stills.sort(key=lambda name: (natural_key(name), name))
    if dicom_order:  # such files are often named after identifiers, which have no order
        stills.sort(key=lambda n: (natural_key(n)[:-1], dicom_order.get(n, (0, 0))))
    return Listing(stills, sorted(videos, key=natural_key))


def _walk(folder: Path, prefix: str, seen: set[Path]) -> Iterator[str]:
    """Every file, without hidden ones and the results of earlier scans."""
    if (real := folder.resolve()) in seen:
        return
    seen.add(real)
    try:
        with os.scandir(folder) as entries:
            is_folder = {entry.name: entry.is_dir() for entry in entries}
    except OSError as error:
        raise MediaError(f"{folder} cannot be listed: {error.strerror}.") from error
    if prefix and (holds_results(is_folder) or OURS in is_folder):
        return
    for name in sorted(is_folder):
        if name.startswith(".") or name in _LITTER_FOLDERS:
            continue
        if is_folder[name]:
            yield from _walk(folder / name, f"{prefix}{name}/", seen)
        else:
            yield prefix + name


def _may_be_dicom(path: Path) -> bool:
    if not path.is_file():
        return False
    try:
        with path.open("rb") as file:
            return is_dicom(file.read(132))
    except OSError:
        return True


class StillsStudy:
    """Streams image files. Videos among them are reported as not read."""

    duration_s = None

    def __init__(
        self, folder: Path, listing: Listing, name: str, kind: Literal["folder", "image"]
    ) -> None:
        self.name, self.kind = name, kind
        self._folder, self._listing = folder, listing
        self.frame_count = len(listing.stills) + len(listing.videos)

    @cached_property
    def fingerprint(self) -> str:
        return folder_fingerprint(self._folder, self._listing.stills + self._listing.videos)

    def frames(self, start: int = 0, ordered: bool = True) -> Iterator[Frame | Unreadable]:
        stills = self._listing.stills
        steady = SteadyField(self._survey(stills)) if ordered and len(stills) > 1 else None
        for index, rgb in enumerate(read_ahead(self._read, stills[start:]), start):
            name = stills[index]
            if isinstance(rgb, str):
                yield Unreadable(index, name, None, rgb)
            elif steady:
                picture = RgbPicture(rgb)
                yield Frame(index, name, None, picture, steady.of(picture))
            else:
                yield still(rgb, index, name)
        for index, name in enumerate(self._listing.videos, len(stills)):
            if index >= start:
                yield Unreadable(index, name, None, "The file is a video. Scan it on its own.")

    def _survey(self, names: Sequence[str]) -> Iterator[RgbPicture]:
        stride = -(-len(names) // SURVEYED)
        for rgb in read_ahead(self._read, names[stride // 2 :: stride]):
            if not isinstance(rgb, str):
                yield RgbPicture(rgb)

    def _read(self, name: str) -> Pixels | str:
        """A picture, or the reason for none."""
        path = self._folder / name
        try:
            return read_image(path)
        except MediaError as error:
            return str(error).replace(str(path), "The file")
