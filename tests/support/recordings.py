"""Small recordings whose frames carry their own number, so a test can tell which one it got."""

from fractions import Fraction

import av
import cv2
import numpy as np

SIZE_HW = (96, 128)
BITS = 8


def mucosa(size_hw=SIZE_HW, seed=0):
    """A smooth, reddish picture without symmetry."""
    coarse = np.random.default_rng(seed).normal((190, 105, 80), (18, 14, 10), (9, 12, 3))
    smooth = cv2.resize(coarse, size_hw[::-1], interpolation=cv2.INTER_CUBIC)
    return smooth.clip(0, 255).astype(np.uint8)


def numbered(number, size_hw=SIZE_HW):
    rgb = np.roll(mucosa(size_hw), 3 * number, axis=1)
    bits = [230 if number >> bit & 1 else 70 for bit in range(BITS)]
    rgb[: size_hw[0] // 3, :, 0] = np.repeat(bits, -(-size_hw[1] // BITS))[: size_hw[1]]
    return rgb


def number_of(frame):
    height, width = frame.picture.size_hw
    strip = frame.picture.view((0, 0, width, height // 4), (1, BITS))[0, :, 0]
    return sum(1 << bit for bit in range(BITS) if strip[bit] > 150)


def on_screen(rgb, size_hw, left, top, border=(8, 8, 10)):
    """The picture as a processor shows it: in an octagon, with a name printed beside it."""
    screen = np.full((*size_hw, 3), border, np.uint8)
    height, width = rgb.shape[:2]
    y, x = np.ogrid[:height, :width]
    inside = np.minimum(x, width - 1 - x) + np.minimum(y, height - 1 - y) >= height // 6
    screen[top : top + height, left : left + width][inside] = rgb[inside]
    for line, text in enumerate(("NAME", "ID 0042"), 1):
        at = (4, line * size_hw[0] // 12)
        cv2.putText(screen, text, at, cv2.FONT_HERSHEY_SIMPLEX, size_hw[0] / 700, (255,) * 3)
    return screen


def write_video(
    path, pictures, codec="libx264", *, times_ms=None, pixels="yuv420p", options=None, setup=None
):
    """Encode at 25 frames a second, or at the given times. `setup` may change the stream."""
    pictures = list(pictures)
    muxing = {"movflags": "faststart"} if path.suffix in (".mp4", ".mov") else {}
    with av.open(f"file:{path}", "w", container_options=muxing) as container:
        quality = {"crf": "12"} if codec in ("libx264", "libx265") else {"qmax": "3"}
        if codec == "libx265":
            quality["x265-params"] = "log-level=none:pools=none"
        stream = container.add_stream(codec, 25, {"g": "10", **quality, **(options or {})})
        context = stream.codec_context
        context.height, context.width = pictures[0].shape[:2]
        context.pix_fmt = "yuvj420p" if codec == "mjpeg" else pixels
        context.thread_count = 1
        context.time_base = Fraction(1, 1000 if times_ms else 25)
        if setup:
            setup(stream)
        colours = {
            "dst_colorspace": "ITU709" if context.colorspace == 1 else "ITU601",
            "dst_color_range": "JPEG" if context.color_range == 2 or codec == "mjpeg" else "MPEG",
        }
        for index, rgb in enumerate(pictures):
            frame = av.VideoFrame.from_ndarray(np.ascontiguousarray(rgb), format="rgb24")
            frame = frame.reformat(format=context.pix_fmt, **colours)
            frame.pts, frame.time_base = times_ms[index] if times_ms else index, context.time_base
            container.mux(stream.encode(frame))
        container.mux(stream.encode())
    return path


def difference(a, b):
    """The mean distance between two pictures, in grey levels."""
    assert a.shape == b.shape
    return np.abs(a.astype(int) - b).mean()
