"""What reading costs beyond the bare decoder, in CPU milliseconds a frame.

ENDOLENS_DATA=... python benchmarks/media.py --work FOLDER
"""

import argparse
import os
import time
from pathlib import Path

import av
import scan_inputs
from av.video.reformatter import VideoReformatter
from PIL import Image

from endolens.media.quality import assess
from endolens.media.study import open_study


def cost_ms(frames) -> float:
    start = time.process_time()
    count = sum(1 for _ in frames)
    return (time.process_time() - start) / count * 1000


def decoded(path: Path):
    with av.open(path) as container:
        container.streams.video[0].codec_context.thread_type = "AUTO"
        yield from container.decode(video=0)


def scaled(path: Path, side: int):
    """One reused FFmpeg scaler, with no crop, no check for damage and no quality check."""
    scaler = VideoReformatter()
    for frame in decoded(path):
        yield scaler.reformat(frame, side, side, "rgb24", interpolation="AREA").to_ndarray()


def loaded(folder: Path):
    for path in folder.iterdir():
        with Image.open(path) as image:
            yield image.load()


def ours(path: Path, side: int, *, ordered: bool = True):
    for frame in open_study(path).frames(ordered=ordered):
        yield assess(frame.picture.view(frame.field_xyxy, (side, side)))


def compare(title: str, rounds: int, **ways) -> None:
    costs = {name: min(cost_ms(way()) for _ in range(rounds)) for name, way in ways.items()}
    print(title)
    for name, cost in costs.items():
        print(f"  {name:12} {cost:6.2f} ms, {cost / costs['decoder']:.2f} times the decoder")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--work", type=Path, required=True, help="where the inputs are built")
    parser.add_argument("--piece", type=float, default=10, help="seconds of video to encode")
    parser.add_argument("--pieces", type=int, default=6, help="how often they are repeated")
    parser.add_argument("--frames", type=int, default=5000, help="in the capsule study")
    parser.add_argument("--rounds", type=int, default=3)
    settings = parser.parse_args()
    data = Path(os.environ["ENDOLENS_DATA"])
    video = scan_inputs.colonoscopy(data, settings.work, settings.piece, settings.pieces)
    compare(
        "1080p H.264 to 256 pixels",
        settings.rounds,
        decoder=lambda: decoded(video),
        swscale=lambda: scaled(video, 256),
        endolens=lambda: ours(video, 256),
    )
    folder = scan_inputs.capsule_study(data, settings.work, settings.frames)
    compare(
        "Capsule JPEGs to 224 pixels",
        settings.rounds,
        decoder=lambda: loaded(folder),
        sequence=lambda: ours(folder, 224),
        stills=lambda: ours(folder, 224, ordered=False),
    )


if __name__ == "__main__":
    main()
