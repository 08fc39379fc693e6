"""DICOM stills, multi-frame files and video. No tag that names a patient is read."""

import io
import warnings
from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass
from functools import cached_property, partial
from itertools import accumulate, chain, islice, repeat
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

import cv2
import numpy as np
import pydicom
from numpy.typing import NDArray
from PIL.JpegImagePlugin import JpegImageFile
from pydicom import uid
from pydicom.encaps import encapsulate, generate_frames, parse_basic_offsets, parse_fragments
from pydicom.pixels.decoders.base import get_decoder
from pydicom.pixels.processing import apply_color_lut, convert_color_space
from pydicom.pixels.utils import as_pixel_options

from endolens.core.errors import MediaError
from endolens.core.frames import Frame, Pixels, Unreadable
from endolens.media.ahead import read_ahead
from endolens.media.colour import rgb_matrix
from endolens.media.fingerprints import file_fingerprint
from endolens.media.limits import check_count, check_size
from endolens.media.pictures import RgbPicture, still
from endolens.media.splicing import open_spans
from endolens.media.steady import SURVEYED, SteadyField

if TYPE_CHECKING:
    from endolens.media.video import VideoStudy

# Odd tags are common, and pydicom's warnings about them quote their values.
warnings.filterwarnings("ignore", module="pydicom")

_ITEM_HEADER = 8  # bytes: a tag and a length
_LOSSY_JPEG = (uid.JPEGBaseline8Bit, uid.JPEGExtended12Bit)

Decode = Callable[[], tuple[NDArray[Any], dict[str, Any]]]
"""Gives a frame's samples, and pydicom's description of them."""


@dataclass(frozen=True)
class Header:
    """The tags of a file, up to its pixels."""

    tags: pydicom.Dataset
    syntax: uid.UID
    pixels_at: int  # where their value starts
    frames: int
    order: tuple[int, int]  # series and instance
    steps_s: list[float]  # the time from each frame to the next; one value if they are even

    @property
    def has_pixels(self) -> bool:
        return "Rows" in self.tags

    @property
    def is_mpeg(self) -> bool:
        return self.syntax in uid.MPEGTransferSyntaxes

    @property
    def is_video(self) -> bool:
        return self.is_mpeg or self.frames > 1


def read_header(path: Path) -> Header:
    try:
        with path.open("rb") as file:
            tags = pydicom.dcmread(file, stop_before_pixels=True)
            # Some writers leave out the value's type, whatever the transfer syntax says.
            typed = file.read(6)[4:] in (b"OB", b"OW", b"UN")
            pixels_at = file.tell() + (6 if typed else 2)
        order = (_number(tags, "SeriesNumber"), _number(tags, "InstanceNumber"))
        frames = _number(tags, "NumberOfFrames") or 1
        syntax = tags.file_meta.TransferSyntaxUID
        header = Header(tags, syntax, pixels_at, frames, order, _steps_s(tags, frames))
        kind = tags.file_meta.get("MediaStorageSOPClassUID", uid.UID("")).name
    except Exception as error:  # pydicom raises errors of many types on damaged files
        raise MediaError(f"{path} is not a DICOM file, or its header is damaged.") from error
    if "Image" in kind and not header.has_pixels:
        raise MediaError(f"{path} is cut off before its picture.")
    return header


def _number(tags: pydicom.Dataset, keyword: str) -> int:
    return int(tags.get(keyword) or 0)


def _steps_s(tags: pydicom.Dataset, frames: int) -> list[float]:
    vector = np.atleast_1d(tags.get("FrameTimeVector") or [])
    if len(vector) == frames > 1:
        return [float(step) / 1000 for step in vector[1:]]
    if tags.get("FrameTime"):
        return [float(tags.FrameTime) / 1000]
    return [1 / rate] if (rate := _number(tags, "CineRate")) else []


def read_still(path: Path) -> Pixels:
    header = read_header(path)
    if header.is_video:
        raise MediaError(f"{path} holds a video, where one picture is needed.")
    _check_pixels(path, header)
    if (rgb := next(_pictures(path, header))) is None:
        raise MediaError(f"{path} has damaged or incomplete pixel data.")
    return rgb


def open_video(path: Path) -> "VideoStudy | MultiFrameStudy":
    header = read_header(path)
    if not header.is_mpeg:
        return MultiFrameStudy(path, header)
    from endolens.media.promises import Promise
    from endolens.media.video import VideoStudy

    spans, is_cut_off = _fragments(path, header)
    frame_s = header.steps_s[0] if header.steps_s else None
    content = partial(open_spans, path, spans)
    return VideoStudy(path, content, Promise(is_cut_off, header.frames, frame_s))


class MultiFrameStudy:
    """Streams a file in which each frame is stored on its own."""

    kind: Literal["video"] = "video"

    def __init__(self, path: Path, header: Header) -> None:
        _check_pixels(path, header)
        check_count(path, header.frames)
        self._path, self._header = path, header
        self.name, self.frame_count = path.stem, header.frames
        steps = header.steps_s
        self._times_s = list(accumulate(steps, initial=0.0))
        self.duration_s = self._time_s(header.frames)

    @cached_property
    def fingerprint(self) -> str:
        return file_fingerprint(self._path)

    def frames(self, start: int = 0, ordered: bool = True) -> Iterator[Frame | Unreadable]:
        stride = -(-self.frame_count // SURVEYED)
        survey = _pictures(self._path, self._header, stride // 2, stride)
        steady = SteadyField(RgbPicture(rgb) for rgb in survey if rgb is not None)
        pictures = _pictures(self._path, self._header, start)
        for index, rgb in enumerate(pictures, start):
            if rgb is None:
                yield Unreadable(index, "", self._time_s(index), "damaged or missing pixel data")
                continue
            picture = RgbPicture(rgb)
            box = steady.of(picture) if ordered else still(rgb).field_xyxy
            yield Frame(index, "", self._time_s(index), picture, box)

    def _time_s(self, index: int) -> float | None:
        steps = self._header.steps_s
        if not steps:
            return None
        known = min(index, len(steps))
        return round(self._times_s[known] + (index - known) * steps[-1], 6)


def _check_pixels(path: Path, header: Header) -> None:
    if not header.has_pixels:
        raise MediaError(f"{path} is a DICOM file without a picture.")
    check_size(path, (_number(header.tags, "Rows"), _number(header.tags, "Columns")))
    try:
        decoder = get_decoder(header.syntax)
    except NotImplementedError:
        raise MediaError(
            f"{path} is stored as {header.syntax.name}, which cannot be decoded. "
            "Export it uncompressed."
        ) from None
    if not decoder.is_available:
        raise MediaError(
            f"{path} is stored as {header.syntax.name}, which needs a codec. "
            "Run: pip install python-gdcm"
        )


def _pictures(
    path: Path, header: Header, start: int = 0, stride: int = 1
) -> Iterator[Pixels | None]:
    """The frames in RGB, with None for each that is damaged or missing."""

    def decoders() -> Iterator[Decode | None]:
        for index, decode in enumerate(chain(_stored(path, header), repeat(None))):
            if decode is None and index >= header.frames:
                return
            yield decode

    def read(decode: Decode | None) -> Pixels | None:
        with suppress(Exception):  # each codec has its own errors
            return _to_rgb(*decode(), header.tags) if decode else None
        return None

    return read_ahead(read, islice(decoders(), start, None, stride))


def _stored(path: Path, header: Header) -> Iterator[Decode]:
    """A way to decode each frame that the file holds, so that one bad frame costs no other."""
    with suppress(Exception), path.open("rb") as file:
        decode: Callable[..., Any] = get_decoder(header.syntax).as_array
        options = as_pixel_options(header.tags, pixel_keyword="PixelData", as_rgb=False)
        options.pop("extended_offsets", None)

        def unpack(frame: bytes) -> Any:
            if header.syntax in _LOSSY_JPEG and (jpeg := _subsampled(frame)):
                if jpeg.size != (header.tags.Columns, header.tags.Rows):
                    raise ValueError("The frame has another size than the header gives.")
                return np.array(jpeg), {"photometric_interpretation": "RGB"}
            return decode(encapsulate([frame]), **options | {"number_of_frames": 1})

        def read(index: int) -> Any:
            with path.open("rb") as own:
                own.seek(header.pixels_at - _ITEM_HEADER)
                vr = "OW" if own.read(_ITEM_HEADER).startswith(b"OW") else "OB"  # for big-endian
                return decode(own, index=index, pixel_vr=vr, **options)

        if header.syntax.is_encapsulated:
            file.seek(header.pixels_at)
            held = min(header.frames, len(_fragments(path, header)[0]))
            for frame in generate_frames(file, number_of_frames=held):
                yield partial(unpack, frame)
        elif header.syntax.is_deflated:
            whole = pydicom.dcmread(path)
            yield from (
                partial(decode, whole, index=index, as_rgb=False) for index in range(header.frames)
            )
        else:
            yield from (partial(read, index) for index in range(header.frames))


def _subsampled(data: bytes) -> JpegImageFile | None:
    """Such a JPEG is in YBR, though converters often leave the file's tag at RGB."""
    with suppress(OSError, SyntaxError):  # Pillow does not open 12-bit JPEG
        jpeg = JpegImageFile(io.BytesIO(data))
        if jpeg.mode == "RGB" and len({layer[1:3] for layer in jpeg.layer}) > 1:
            return jpeg
    return None


def _to_rgb(samples: NDArray[Any], decoded: dict[str, Any], tags: pydicom.Dataset) -> Pixels:
    if (colours := decoded["photometric_interpretation"]) in ("YBR_FULL", "YBR_FULL_422"):
        samples = (  # pydicom's conversion takes longer than decoding a JPEG
            cv2.transform(np.ascontiguousarray(samples), rgb_matrix(is_full=True))
            if samples.dtype == np.uint8
            else convert_color_space(samples, colours, "RGB")
        )
    white = 2 ** int(tags.BitsStored) - 1
    if tags.PhotometricInterpretation == "PALETTE COLOR":
        samples = apply_color_lut(samples, tags)[..., :3]
        white = 65535 if samples.max() > 255 else 255  # 16-bit tables often hold 8-bit values
    if samples.dtype != np.uint8 or white != 255:
        samples = np.clip(samples * (255 / white) + 0.5, 0, 255).astype(np.uint8)
    if tags.PhotometricInterpretation == "MONOCHROME1":
        samples = 255 - samples
    return np.dstack([samples] * 3) if samples.ndim == 2 else np.ascontiguousarray(samples)


def _fragments(path: Path, header: Header) -> tuple[list[range], bool]:
    """Where the pieces of a wrapped video lie, and whether the file ends within them."""
    size = path.stat().st_size
    try:
        with path.open("rb") as file:
            file.seek(header.pixels_at)
            parse_basic_offsets(file)
            spans = []
            for offset in parse_fragments(file)[1]:
                file.seek(offset + 4)
                start = offset + _ITEM_HEADER
                spans.append(range(start, start + int.from_bytes(file.read(4), "little")))
        is_cut_off = spans[-1].stop + _ITEM_HEADER > size
    except Exception as error:
        raise MediaError(f"{path} has damaged or incomplete pixel data.") from error
    return [range(span.start, min(span.stop, size)) for span in spans], is_cut_off
