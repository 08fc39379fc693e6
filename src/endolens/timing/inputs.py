"""Synthetic inputs of any length, made cheaply by repeating a little that is drawn."""

import shutil
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

import av

from endolens.core.frames import Size
from endolens.media.images import write_image
from endolens.media.phantom import render, write_clip

_FPS = 25
_POLYP_EVERY = 10  # pieces. A finding costs more than a frame without one


@dataclass(frozen=True)
class Synthetic:
    """A video or a folder of JPEGs, which is built of pieces of `piece_frames` each."""

    name: str
    size_hw: Size
    is_video: bool = True
    piece_frames: int = _FPS

    def write(self, folder: Path, pieces: int) -> Path:
        """Write one of this length into `folder`, which keeps the drawn pieces for the next."""
        order = [self._piece(folder, polyps=int(n % _POLYP_EVERY == 1)) for n in range(pieces)]
        if self.is_video:
            join_clips(order, path := folder / f"{pieces}.mp4")
            return path
        (path := folder / str(pieces)).mkdir()
        frames = (piece / f"{n}.jpg" for piece in order for n in range(self.piece_frames))
        for index, frame in enumerate(frames):
            shutil.copyfile(frame, path / f"{index}.jpg")
        return path

    def _piece(self, folder: Path, polyps: int) -> Path:
        path, frames = folder / f"piece-{polyps}{'.mp4' * self.is_video}", self.piece_frames
        if path.exists():
            return path
        if self.is_video:
            shown = [range(frames)] * polyps
            write_clip(path, frames=frames, polyps=shown, size_hw=self.size_hw, fps=_FPS)
        else:
            for n in range(frames):
                rgb, _ = render(n / _FPS, polyps=polyps, size_hw=self.size_hw)
                write_image(path / f"{n}.jpg", rgb)
        return path


SYNTHETIC = (
    Synthetic("SD video", (576, 720)),
    Synthetic("1080p video", (1080, 1920)),
    Synthetic("4K video", (2160, 3840), piece_frames=12),
    Synthetic("Capsule JPEGs", (336, 336), is_video=False),
)


def join_clips(pieces: Sequence[Path], path: Path) -> None:
    """Play clips of the same encoding one after another, without encoding them again."""
    with av.open(f"file:{path}", "w") as target:
        stream, start = None, 0
        for piece in pieces:
            with av.open(f"file:{piece}") as source:
                video = source.streams.video[0]
                stream = stream or target.add_stream_from_template(video)
                for packet in source.demux(video):
                    if packet.pts is not None and packet.dts is not None:
                        packet.pts, packet.dts = packet.pts + start, packet.dts + start
                        packet.stream = stream
                        target.mux(packet)
                start += video.duration or 0
