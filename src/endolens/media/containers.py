"""Opening video files and choosing their stream."""

import os
from pathlib import Path
from typing import Any, BinaryIO, cast

import av
from av.container import InputContainer
from av.stream import Disposition
from av.video.stream import VideoStream

from endolens.core.errors import MediaError
from endolens.media.limits import MAX_PIXELS, check_size

# No playlists, which could name other files or addresses.
_FORMATS = "mov,avi,matroska,mpegts,asf,mpeg,mpegvideo,h264,hevc,m4v,flv,mxf,dv"
# A decoding thread gets its next packet only when the caller asks for a frame. The spare ones keep
# the cores busy while the caller works. Each holds a frame in memory.
_THREADS = min((os.cpu_count() or 1) + 2, 8)

# Before version 19, PyAV refuses a file whose tags are not UTF-8 unless it is told otherwise.
ANY_TAGS: dict[str, Any] = (
    {"metadata_errors": "ignore"} if int(av.__version__.partition(".")[0]) < 19 else {}
)


def open_container(path: Path, content: BinaryIO | None = None) -> InputContainer:
    """Open a video file, or the video that `content` holds on its behalf."""
    try:
        container: InputContainer = av.open(
            content or f"file:{path}",
            "r",
            container_options={"protocol_whitelist": "file", "format_whitelist": _FORMATS},
            options={"max_pixels": str(MAX_PIXELS)},
            **ANY_TAGS,
        )
    except (av.FFmpegError, EOFError) as error:
        with path.open("rb") as file:
            is_mp4 = file.read(8).endswith(b"ftyp")
        cause = (
            "is an MP4 or MOV file that lacks its index: the recording or the copy did not finish"
            if is_mp4
            else "is damaged, or is not a video, a picture or a DICOM file"
        )
        raise MediaError(f"{path} {cause}.") from error
    return container


def video_stream(container: InputContainer, source: object) -> VideoStream:
    """The largest moving picture in the container, ready to decode."""
    streams = [s for s in container.streams.video if not s.disposition & Disposition.attached_pic]
    if not streams:
        raise MediaError(f"{source} holds no video.")
    if not (known := [stream for stream in streams if stream.codec_context is not None]):
        raise MediaError(f"{source} has a codec that FFmpeg lacks. Export it as H.264.")
    stream = max(known, key=lambda stream: stream.codec_context.width * stream.codec_context.height)
    decoder = stream.codec_context
    check_size(source, (decoder.height, decoder.width))
    if decoder.name == "mjpeg":  # or it passes off half a picture as whole
        decoder.options["err_detect"] = "explode"
    decoder.thread_type = "AUTO"
    decoder.thread_count = _THREADS
    return stream


def container_of(stream: VideoStream) -> InputContainer:
    return cast("InputContainer", stream.container)


def format_of(container: InputContainer) -> str:
    return container.format.name.partition(",")[0]


def frame_seconds(stream: VideoStream) -> float:
    """The usual time from one frame to the next."""
    rates = (stream.average_rate, stream.guessed_rate)
    return 1 / next((float(rate) for rate in rates if rate and rate <= 300), 25)


def start_seconds(container: InputContainer) -> float:
    """The timestamp that a player shows as 0."""
    return (container.start_time or 0) / av.time_base


def promised_seconds(container: InputContainer) -> float | None:
    """The length according to the header."""
    if not container.duration:
        return None
    start_s = start_seconds(container) if format_of(container) == "matroska" else 0
    return container.duration / av.time_base - start_s
